// The list in which the visitor ticks the classes that a photo could be.

import { askAgain } from "./answers.js";
import { searchableList } from "./classes.js";
import { byId, element } from "./common/parts.js";
import { session } from "./session.js";

const boxes = () => [...byId("ticks").querySelectorAll("input")];

function tick(names) {
  session.ticked = names;
  askAgain();
}

export function listTicks() {
  searchableList(byId("ticks"), byId("find-ticks"), (each) => [
    element("label", {}, element("input", { type: "checkbox", value: each.class }), each.name),
  ]);
  byId("ticks").onchange = () => tick(boxes().filter((box) => box.checked).map((box) => box.value));
  byId("untick").onclick = byId("try-all").onclick = () => tick([]);
}

export function drawTicks() {
  const ticked = new Set(session.ticked);
  for (const box of boxes()) box.checked = ticked.has(box.value);
  byId("narrowed").textContent = ticked.size ? `${ticked.size} ticked` : "";
}
