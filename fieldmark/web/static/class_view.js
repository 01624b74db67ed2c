// One class's entry in the guide.

import { articleView, card, comparisonForm, entryOf, factTable, introduction, percentagesNote } from "./article.js";
import { classLink, compareLink } from "./classes.js";
import { element } from "./common/parts.js";

function lookAlikes(entry) {
  const rows = entry.look_alikes.map((other) =>
    element("tr", {}, element("th", { scope: "row" }, classLink(other)), element("td", {}, compareLink(entry.class, other))),
  );
  const table = element("table", { className: "links" }, element("tbody", { id: "look-alikes" }, ...rows));
  return card("Most like it", table, comparisonForm("Or any other", entry.class));
}

function technical({ class: name, neighbours, spaces }) {
  const links = (nearest) => nearest.flatMap((each, place) => [place ? ", " : "", classLink(each.class)]);
  const rows = Object.entries(neighbours)
    .filter(([, nearest]) => nearest.length)
    .map(([space, nearest]) => [spaces[space], element("span", {}, ...links(nearest))]);
  return element(
    "details",
    { className: "card" },
    element("summary", {}, "Technical detail"),
    element("p", { className: "muted" }, "Filed as ", element("code", {}, name), "."),
    ...(rows.length ? [element("h3", {}, "Its nearest classes, by each kind of knowledge"), factTable(rows)] : []),
  );
}

export const classView = articleView(async (name = "") => {
  const entry = await entryOf(name);
  const rows = Object.entries(entry.facts);
  const facts = rows.length ? card("Facts", percentagesNote(rows), factTable(rows)) : "";
  const columns = element("div", { className: "entry" }, lookAlikes(entry), facts, technical(entry));
  return [entry.name, ...introduction(entry), columns];
});
