// The model's classes: their readable names, their links, and a list of them that can be searched.

import { ask, element } from "./common/parts.js";
import { address } from "./router.js";

export const classes = new Map();

export async function loadClasses() {
  const listed = await ask("api/classes");
  const order = new Intl.Collator(undefined, { numeric: true });
  for (const each of listed.sort((a, b) => order.compare(a.name, b.name))) classes.set(each.class, each);
}

export const nameOf = (name) => classes.get(name)?.name ?? name;

export const classLink = (name) => element("a", { href: address("class", name) }, nameOf(name));

export function compareLink(name, other) {
  const ariaLabel = `Compare ${nameOf(name)} with ${nameOf(other)}`;
  return element("a", { href: address("compare", name, other), className: "compare", ariaLabel }, "Compare");
}

// Case, accents, punctuation and the order of the words make no difference.
function wordsOf(text) {
  return text.normalize("NFKD").replace(/[\p{M}'’]/gu, "").toLowerCase().split(/[^\p{L}\p{N}]+/u);
}

// Fill `list` with an item for each class, under its section, and show only those that match what is typed in `input`.
export function searchableList(list, input, itemOf) {
  const entries = [...classes.values()].map((each) => ({
    section: each.section,
    text: wordsOf([each.class, ...Object.values(each.groups)].join(" ")).join(" "),
    item: element("li", {}, ...itemOf(each)),
  }));
  const titles = [...new Set(entries.map(({ section }) => section))].sort((a, b) => !a - !b || a.localeCompare(b));
  const sections = titles.map((title) => {
    const items = entries.filter(({ section }) => section === title).map(({ item }) => item);
    const heading = titles.length > 1 ? [element("h2", {}, title || "Others")] : [];
    return element("section", {}, ...heading, element("ul", {}, ...items));
  });
  const nothing = element("p", { className: "muted", role: "status" });
  list.className = titles.length > 1 ? "classes sectioned" : "classes";
  list.replaceChildren(nothing, ...sections);
  input.oninput = () => {
    const sought = wordsOf(input.value);
    for (const { text, item } of entries) item.hidden = !sought.every((word) => text.includes(word));
    for (const section of sections) section.hidden = !section.querySelector("li:not([hidden])");
    nothing.textContent = sections.every(({ hidden }) => hidden) ? `No class matches “${input.value.trim()}”.` : "";
  };
}
