// The first view: where photos come in, and the list of their answers.

import { isCurrent, remove } from "./answers.js";
import { byId, counted, element, percent } from "./common/parts.js";
import { address } from "./router.js";
import { session } from "./session.js";
import { downloadTable } from "./table.js";

const rows = new WeakMap(); // Each photo keeps its row, so that an answer arriving never takes the focus away.

function newRow(photo) {
  const picture = element("img", { alt: "", loading: "lazy", width: 72, height: 72 });
  const [sentence, detail] = [element("b", {}), element("span", { className: "muted" })];
  const link = element("a", { href: address("photo", photo.number) }, picture, element("span", {}, sentence, detail));
  const ariaLabel = `Remove ${photo.name}`;
  const button = element("button", { type: "button", className: "quiet", ariaLabel, onclick: () => remove([photo]) }, "×");
  rows.set(photo, { item: element("li", {}, link, button), picture, sentence, detail });
}

function drawRow(photo) {
  if (!rows.has(photo)) newRow(photo);
  const { item, picture, sentence, detail } = rows.get(photo);
  const { answer, error, key, name, isStalled } = photo;
  if (key && !picture.src.endsWith(key)) picture.src = `api/photos/${key}`;
  // A lone ticked class always has all of the probability.
  const hasFigure = answer && !answer.unknown && answer.predictions.length > 1;
  const figure = hasFigure ? `${percent(answer.predictions[0].probability)} · ` : "";
  item.className = error ? "failed" : (answer?.headline.kind ?? "");
  item.ariaBusy = !error && !isCurrent(photo);
  sentence.textContent = error ?? answer?.headline.sentence ?? (isStalled ? "Not answered yet." : "Looking…");
  detail.textContent = figure + name;
  return item;
}

function draw() {
  const { photos, ticked } = session;
  const items = photos.map(drawRow);
  const kept = new Set(items);
  for (const item of [...byId("photos").children]) if (!kept.has(item)) item.remove();
  byId("photos").append(...items.filter((item) => !item.isConnected));

  const done = photos.filter((photo) => photo.error || isCurrent(photo)).length;
  const among = ticked.length ? `, among ${ticked.length} ticked` : "";
  byId("progress").textContent = done < photos.length ? `${done} of ${photos.length} done` : counted(done, "photo") + among;
  byId("download").disabled = photos.some((photo) => photo.isBusy);
  byId("batch").hidden = !photos.length;
  byId("drop").classList.toggle("compact", photos.length > 0);
}

byId("download").onclick = () => downloadTable(session.photos);
byId("clear").onclick = () => remove(session.photos);

export const homeView = { ids: ["home", "narrow"], tab: "to-home", draw };
