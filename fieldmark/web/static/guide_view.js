// The guide's index: every class, under its group.

import { classes, classLink, searchableList } from "./classes.js";
import { byId, counted } from "./common/parts.js";

export function listGuide() {
  byId("guide-size").textContent = `This model knows ${counted(classes.size, "class")}. Open one to read about it, or to set it beside another.`;
  searchableList(byId("index"), byId("find"), (each) => [classLink(each.class)]);
}

export const guideView = { ids: ["guide"], tab: "to-guide" };
