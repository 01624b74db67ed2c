// Says what went wrong, in a bar that is in view wherever the page is scrolled to.

import { byId } from "./common/parts.js";

export function showProblem(message, retry) {
  byId("problem").textContent = message;
  byId("retry").hidden = !retry;
  byId("retry").onclick = () => {
    hideProblem();
    retry();
  };
}

export function hideProblem() {
  byId("problem").textContent = "";
}

byId("dismiss").onclick = hideProblem;
