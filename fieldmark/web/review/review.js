// A round's proposals stay as they are while it is shown, so that a key never confirms what has just changed.

import { ask, byId, element, percent, report } from "./common/parts.js";

let round = { cards: [], examples: {}, classes: [], labelled: 0, left: 0 };
let current = null;
let isBusy = false;

const post = (route, body = {}) =>
  ask(`api/${route}`, { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) });
const picture = (photo, alt) => element("img", { src: `photo/${photo}`, alt });
const examplesOf = (name) => (Object.hasOwn(round.examples, name) ? round.examples[name] : []);

function heading(card) {
  if (card.filed_as) return `Trained as ${card.filed_as}, but looks like ${card.choices[0].class}`;
  return card.unknown ? "Like no known class" : card.choices[0].class;
}

function caption(card) {
  if (card.result !== undefined) return card.result === null ? "Skipped" : `✓ ${card.result}`;
  return card.filed_as || card.unknown ? card.name : `${percent(card.choices[0].probability)} · ${card.name}`;
}

function group(title, cards) {
  const [first] = cards;
  const shown = first.unknown ? [] : examplesOf(first.choices[0].class);
  const examples = shown.length ? ["Examples", ...shown.map((photo) => picture(photo, "An example"))] : [];
  for (const card of cards) {
    const button = { type: "button", className: "picked", tabIndex: -1, onclick: () => select(card) };
    card.view = element("button", button, picture(card.photo, card.name), element("span", {}));
  }
  const beside = examples.length ? [element("div", { className: "examples muted" }, ...examples)] : [];
  const members = element("div", { className: "members" }, ...beside, ...cards.map((card) => card.view));
  return element("section", { className: first.filed_as ? "doubted" : "" }, element("h2", {}, title), members);
}

function draw() {
  const groups = Map.groupBy(round.cards, heading);
  round.cards = [...groups.values()].flat();
  byId("groups").replaceChildren(...[...groups].map(([title, cards]) => group(title, cards)));
}

function select(card) {
  current = card ?? null;
  for (const each of round.cards) {
    each.view.ariaCurrent = each === current;
    each.view.classList.toggle("done", each.result !== undefined);
    each.view.lastChild.textContent = caption(each);
  }
  current?.view.focus();
  byId("choices").replaceChildren(...(current?.choices ?? []).map(choiceButton));
  for (const id of ["other", "skip", "zoom"]) byId(id).disabled = !current;
  const left = round.cards.length ? `${round.left} left.` : "There is nothing left to label.";
  byId("status").textContent = `${round.labelled} labelled and saved. ${left}`;
}

function choiceButton(choice, place) {
  const key = element("kbd", {}, place || current.unknown ? `${place + 1}` : "Enter");
  const example = examplesOf(choice.class).slice(0, 1).map((photo) => picture(photo, ""));
  return element("button", { type: "button", onclick: () => act(() => label(choice.class)) }, key, ...example, choice.class);
}

async function nextRound() {
  byId("status").textContent = "Learning from your labels…";
  round = await post("round");
  draw();
  scrollTo(0, 0);
  select(round.cards[0]);
}

function count(card, step) {
  round.labelled += card.result ? step : 0;
  round.left -= card.result !== undefined && !card.filed_as ? step : 0;
}

async function label(name) {
  const card = current;
  const saved = await post("label", { photo: card.photo, name });
  count(card, -1);
  card.result = saved.name;
  count(card, 1);
  if (saved.name && !round.classes.includes(saved.name)) round.classes.push(saved.name);
  const place = round.cards.indexOf(card);
  const next = [...round.cards.slice(place), ...round.cards].find((each) => each.result === undefined);
  select(next ?? card);
  if (!next) await nextRound();
}

async function undo() {
  const { cards: [card], examples, labelled, left } = await post("undo");
  if (!card) return;
  let shown = round.cards.find((each) => each.photo === card.photo);
  if (!shown) {
    round.examples = { ...examples, ...round.examples };
    round.cards.unshift((shown = card));
    draw();
  }
  shown.result = card.label ?? undefined;
  Object.assign(round, { labelled, left });
  select(shown);
}

// A key that is pressed while the last one is still being saved would be meant for a photo not yet shown.
async function act(work) {
  if (isBusy) return;
  isBusy = true;
  byId("problem").textContent = "";
  await work().catch(report);
  isBusy = false;
}

function askForName() {
  byId("classes").replaceChildren(...round.classes.map((value) => element("option", { value })));
  byId("name").value = byId("meaning").textContent = "";
  byId("naming").showModal();
}

// What is typed means a class if it is that name, or a part of that name alone. A final full stop makes it new.
function meaning(typed) {
  const key = (name) => name.toLowerCase().replace(/[^\p{L}\p{N}]+/gu, " ").trim();
  const exact = round.classes.find((name) => key(name) === key(typed));
  const partial = typed.endsWith(".") ? [] : round.classes.filter((name) => key(name).includes(key(typed)));
  return exact ?? (partial.length === 1 ? partial[0] : typed.replace(/\.$/, ""));
}

function enlarge() {
  byId("large").firstChild.src = `photo/${current.photo}?large=true`;
  byId("large").showModal();
}

function move(step) {
  select(round.cards.at((round.cards.indexOf(current) + step) % round.cards.length));
}

const press = (selector) => () => document.querySelector(selector)?.click();
const KEYS = {
  enter: () => current?.unknown || press("#choices button")(),
  ...Object.fromEntries([1, 2, 3].map((place) => [place, press(`#choices button:nth-child(${place})`)])),
  c: press("#other"),
  s: press("#skip"),
  u: press("#undo"),
  z: press("#zoom"),
  arrowleft: () => move(-1),
  arrowright: () => move(1),
};

document.onkeydown = (event) => {
  const key = event.key.toLowerCase();
  if (byId("large").open && key === "z") return byId("large").close();
  const isForAButton = key === "enter" && event.target.closest("footer");
  if (!KEYS[key] || isForAButton || event.ctrlKey || event.metaKey || event.altKey || document.querySelector("[open]")) return;
  event.preventDefault();
  if (!event.repeat || key.startsWith("arrow")) KEYS[key]();
};
byId("other").onclick = askForName;
byId("skip").onclick = () => act(() => label(null));
byId("undo").onclick = () => act(undo);
byId("zoom").onclick = enlarge;
byId("large").onclick = () => byId("large").close();
byId("name").oninput = ({ target: { value } }) => {
  const name = meaning(value.trim());
  const hint = name === value.trim() ? "" : " To make a new class instead, end with a full stop.";
  byId("meaning").textContent = round.classes.includes(name) ? `Enter saves it as ${name}.${hint}` : `Enter makes a new class, ${name}.`;
};
byId("naming").onsubmit = () => act(() => label(meaning(byId("name").value.trim())));

act(nextRound);
