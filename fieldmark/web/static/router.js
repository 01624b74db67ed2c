// Gives every view an address after the `#`, so that links, Back and reload work behind any proxy.
//
// A view has the `ids` of its elements and the id of its `tab`. `open` takes the rest of the address, and may wait for
// the server. It gives a function that is called if the visitor is still there. `draw` shows the session as it now is,
// and `close` is called on leaving. Those three functions are optional.

import { byId } from "./common/parts.js";
import { hideProblem, showProblem } from "./problems.js";
import { changed } from "./session.js";

const scrolled = new Map(); // By entry in the history.
let views = null;
let shown = null;
let entry = null;

export const address = (...parts) => `#/${parts.map(encodeURIComponent).join("/")}`;

export const redraw = () => shown?.draw?.();

export function startRouter(byName) {
  views = new Map(Object.entries(byName));
  history.scrollRestoration = "manual";
  addEventListener("hashchange", () => show({ moveFocus: true }));
  show({ moveFocus: false });
}

function parts() {
  try {
    return location.hash.slice(2).split("/").map(decodeURIComponent);
  } catch {
    return [""]; // A mangled link.
  }
}

async function show({ moveFocus }) {
  const [name, ...rest] = parts();
  const [view, asked] = [views.get(name) ?? views.get(""), location.hash];
  hideProblem();
  let commit;
  try {
    commit = await view.open?.(...rest);
  } catch (error) {
    return showProblem(error.message, () => show({ moveFocus }));
  }
  if (location.hash !== asked) return;
  scrolled.set(entry, scrollY);
  if (!history.state) history.replaceState(Math.random(), "");
  entry = history.state;
  shown?.close?.();
  shown = view;
  commit?.();
  for (const each of document.querySelectorAll("main > *")) each.hidden = !view.ids.includes(each.id);
  for (const tab of document.querySelectorAll("nav a")) tab.ariaCurrent = tab.id === view.tab ? "page" : null;
  const heading = byId(view.ids[0]).querySelector("h1");
  changed();
  document.title = `${heading.textContent} · fieldmark`;
  scrollTo(0, scrolled.get(entry) ?? 0);
  if (moveFocus) heading.focus({ preventScroll: true });
}
