// The parts of a class's entry in the guide, which its own view and the comparison share.

import { classes } from "./classes.js";
import { ask, byId, counted, element } from "./common/parts.js";
import { address } from "./router.js";

export const entryOf = (name) => ask(`api/class?${new URLSearchParams({ name })}`);

// Make a view from a function that gives a title and a body.
export function articleView(write) {
  const missing = (error) => {
    if (error.status !== 404) throw error;
    return ["There is no such class.", element("p", {}, element("a", { href: address("guide") }, "Look in the guide"))];
  };
  async function open(...names) {
    const [title, ...body] = await write(...names).catch(missing);
    return () => byId("article").replaceChildren(element("h1", { tabIndex: -1 }, title), ...body);
  }
  return { ids: ["article"], tab: "to-guide", open };
}

export function card(title, ...children) {
  return element("section", { className: "card" }, element("h2", {}, title), ...children);
}

export function introduction({ name, groups, photos, description, patches }) {
  const source = photos ? `Learned from ${counted(photos, "photo")}` : "Known only from what is written about it";
  const closeUps = patches.map((src) => element("img", { src, alt: `A detail of ${name}`, width: 64, height: 64 }));
  return [
    element("p", { className: "muted" }, Object.values(groups).join(" › ")),
    element("p", { className: "patches" }, ...closeUps),
    element("blockquote", {}, description && `${description}…`),
    element("p", { className: "muted" }, `${source}.`),
  ].filter((part) => part.textContent || part.children.length);
}

// Each row is a heading and then its cells.
export function factTable(rows, columns = []) {
  const cells = (tag, items, properties) => items.map((item) => element(tag, properties, item));
  const head = element("thead", {}, element("tr", {}, element("td", {}), ...cells("th", columns, { scope: "col" })));
  const body = rows.map(([heading, ...rest]) => element("tr", {}, ...cells("th", [heading], { scope: "row" }), ...cells("td", rest, {})));
  const className = columns.length ? "facts pair" : "facts";
  return element("table", { className }, columns.length ? head : "", element("tbody", {}, ...body));
}

export function percentagesNote(rows) {
  const text = "A percentage says how strongly the guide states a value.";
  return rows.flat().some((cell) => /\(\d+%\)/.test(cell)) ? element("p", { className: "muted" }, text) : "";
}

// A select alone would leave the view at each arrow key, so a button confirms it.
export function comparisonForm(label, name) {
  const others = [...classes.values()].filter((each) => each.class !== name);
  const select = element("select", { required: true }, new Option("Choose a class", ""));
  select.append(...others.map((each) => new Option(each.name, each.class)));
  const onsubmit = (event) => {
    event.preventDefault();
    location.assign(address("compare", name, select.value));
  };
  return element("form", { className: "search", onsubmit }, element("label", {}, label, select), element("button", {}, "Compare"));
}
