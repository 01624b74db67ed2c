// Names reach the page as text nodes only. The one piece of HTML, the explanation, is escaped by the server.

import { ask, byId, element, percent, report } from "./common/parts.js";

let photo = null;
let latest = null;

function row(heading, ...cells) {
  return element("tr", {}, element("th", { scope: "row" }, heading), ...cells);
}

function classButton(name) {
  return element("button", { type: "button", className: "name", onclick: () => showClass(name) }, name);
}

function ticked() {
  return [...byId("class-list").querySelectorAll("input:checked")].map((box) => box.value);
}

async function identify({ moveFocus }) {
  byId("narrowed").textContent = ticked().length ? `(${ticked().length} ticked)` : "";
  if (!photo) return;
  latest?.abort();
  const { signal } = (latest = new AbortController());
  const body = new FormData();
  body.append("photo", photo);
  body.append("among", ticked().join("\n"));
  byId("problem").textContent = "";
  byId("status").textContent = "Looking…";
  byId("result").hidden = true;
  try {
    const [answer] = await ask("api/query", { method: "POST", body, signal });
    if (answer.error) throw new Error(`${answer.image}: ${answer.error}`);
    const { html } = await ask("api/explain", { method: "POST", body, signal });
    showAnswer(answer, html);
    if (moveFocus) byId("verdict").focus();
  } catch (error) {
    if (signal.aborted) return;
    report(error);
  }
  byId("status").textContent = "";
}

function showAnswer({ predictions, unknown }, html) {
  byId("verdict").textContent = unknown ? "Unknown: it looks like none of these" : predictions[0].class;
  byId("predictions").replaceChildren(
    ...predictions.map(({ class: name, probability }) =>
      row(
        classButton(name),
        element("td", { className: "number" }, percent(probability)),
        element("td", {}, element("progress", { value: probability, ariaHidden: "true" })),
      ),
    ),
  );
  byId("explanation").innerHTML = html;
  byId("result").hidden = false;
}

async function showClass(name) {
  const about = await ask(`api/class?${new URLSearchParams({ name })}`).catch(report);
  if (!about) return;
  byId("about-name").textContent = about.class;
  byId("about-photos").textContent = about.photos ? `Training photos: ${about.photos}` : "No training photos";
  byId("facts").replaceChildren(
    ...Object.entries(about.facts).map(([relation, text]) => row(relation, element("td", {}, text))),
  );
  byId("neighbours").replaceChildren(
    ...Object.entries(about.neighbours)
      .filter(([, nearest]) => nearest.length)
      .map(([space, nearest]) => row(space, element("td", {}, ...nearest.map((item) => classButton(item.class))))),
  );
  if (!byId("about").open) byId("about").showModal();
  byId("about-name").focus();
}

function take(files) {
  if (!files.length) return;
  photo = files[0];
  identify({ moveFocus: true });
}

for (const [button, input] of [["choose", "file"], ["take", "camera"]]) {
  byId(button).onclick = () => byId(input).click();
  byId(input).onchange = ({ target }) => {
    take(target.files);
    target.value = ""; // Or choosing the same file again would do nothing.
  };
}
document.addEventListener("paste", (event) => take(event.clipboardData.files));
for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    byId("drop").classList.toggle("over", type === "dragover");
    if (type === "drop") take(event.dataTransfer.files);
  });
}

byId("class-list").onchange = () => identify({ moveFocus: false });
byId("clear").onclick = () => {
  for (const box of byId("class-list").querySelectorAll("input")) box.checked = false;
  identify({ moveFocus: false });
};
byId("find").oninput = ({ target }) => {
  const plain = (text) => text.toLowerCase().replace(/[\s_-]+/g, " ");
  for (const item of byId("class-list").children) item.hidden = !plain(item.textContent).includes(plain(target.value));
};

const classes = (await ask("api/classes").catch(report)) ?? [];
byId("class-list").replaceChildren(
  ...classes.map(({ class: name }) =>
    element("li", {}, element("input", { type: "checkbox", value: name, ariaLabel: name }), classButton(name)),
  ),
);
