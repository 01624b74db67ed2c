// The first view: where photos come in, and the list of their answers.

import { isCurrent, remove } from "./answers.js";
import { classes, classLink, nameOf } from "./classes.js";
import { byId, counted, element, percent } from "./common/parts.js";
import { address } from "./router.js";
import { session } from "./session.js";
import { downloadTable } from "./table.js";

const rows = new WeakMap(); // Each photo keeps its row, so that an answer arriving never takes the focus away.

function newRow(photo) {
  const picture = element("img", { alt: "", loading: "lazy", width: 72, height: 72 });
  const [title, detail] = [element("b", {}), element("span", { className: "muted" })];
  const text = element("span", {}, title, detail, element("span", { className: "muted" }, photo.name));
  const link = element("a", { href: address("photo", photo.number) }, picture, text);
  const ariaLabel = `Remove ${photo.name}`;
  const button = element("button", { type: "button", className: "quiet", ariaLabel, onclick: () => remove([photo]) }, "×");
  rows.set(photo, { item: element("li", {}, link, button), picture, title, detail });
}

function inBrief({ answer, error, name, isStalled }) {
  if (error) return ["Could not be used", error.replace(`${name}: `, "It ")];
  if (!answer) return [isStalled ? "Not answered yet" : "Looking…", ""];
  const { headline, predictions: [first, second], ask } = answer;
  if (answer.unknown) return [headline.kind === "excluded" ? "None of those ticked" : "Unknown", ""];
  if (!second) return [`Could be ${nameOf(first.class)}`, "The only class ticked"];
  const title = (headline.kind === "sure" ? "" : "Perhaps ") + nameOf(first.class);
  return [title, percent(first.probability) + (ask.length ? " · has a question" : "")];
}

function drawRow(photo) {
  if (!rows.has(photo)) newRow(photo);
  const { item, picture, title, detail } = rows.get(photo);
  const { answer, error, key } = photo;
  if (key && !picture.src.endsWith(key)) picture.src = `api/photos/${key}`;
  item.className = error ? "failed" : (answer?.headline.kind ?? "");
  item.ariaBusy = !error && !isCurrent(photo);
  [title.textContent, detail.textContent] = inBrief(photo);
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
  byId("known").hidden = photos.length > 0;
  byId("drop").classList.toggle("compact", photos.length > 0);
}

export function introduceModel() {
  const names = [...classes.keys()];
  const examples = new Set([1, 3, 5].map((sixths) => names[Math.floor((sixths * names.length) / 6)]));
  const links = [...examples].flatMap((name, place) => [place ? (place + 1 < examples.size ? ", " : " and ") : "", classLink(name)]);
  const lead = `This model knows ${counted(names.length, "class")}${names.length > examples.size ? ", such as" : ":"} `;
  byId("known").replaceChildren(lead, ...links, ".");
}

byId("download").onclick = () => downloadTable(session.photos);
byId("clear").onclick = () => remove(session.photos);

export const homeView = { ids: ["home", "narrow"], tab: "to-home", draw };
