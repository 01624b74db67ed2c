// Any two classes, side by side.

import { articleView, card, comparisonForm, entryOf, factTable, introduction, percentagesNote } from "./article.js";
import { classLink } from "./classes.js";
import { ask, element } from "./common/parts.js";

function everyFact(entries) {
  const known = entries.map(({ facts }) => new Map(Object.entries(facts)));
  const relations = [...new Set(known.flatMap((facts) => [...facts.keys()]))].sort();
  return relations.map((relation) => [relation, ...known.map((facts) => facts.get(relation) ?? "not stated")]);
}

export const compareView = articleView(async (name = "", other = "") => {
  const [differences, ...entries] = await Promise.all([
    ask(`api/differences?${new URLSearchParams({ name, other })}`),
    entryOf(name),
    entryOf(other),
  ]);
  const names = entries.map((entry) => entry.name);
  const telling = differences.map(({ relation, own, other }) => [relation, own, other]);
  const all = everyFact(entries);
  return [
    names.join(" or "),
    element("div", { className: "side-by-side" }, ...entries.map((entry) => card(classLink(entry.class), ...introduction(entry)))),
    telling.length ? card("How to tell them apart", percentagesNote(telling), factTable(telling, names)) : "",
    all.length ? card("Every fact", factTable(all, names)) : "",
    comparisonForm(`Set ${names[0]} beside another`, entries[0].class),
  ];
});
