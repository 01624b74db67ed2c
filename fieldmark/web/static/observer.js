// What the visitor knows beyond the photo: a question to tap, a form for any other fact, and what they have said.

import { askAgain } from "./answers.js";
import { ask, byId, element } from "./common/parts.js";
import { session } from "./session.js";

const NOT_SURE = "?"; // The server takes it as a fact that is not to be asked about again.
let facts = [];
let photo = null;
let drawn = null;

export async function loadFacts() {
  facts = await ask("api/facts");
  byId("fact").replaceChildren(...facts.map(({ fact }) => new Option(fact, fact)));
  if (facts.length) offerValues();
}

export function drawObserver(shown) {
  photo = shown;
  byId("observer").hidden = !facts.length || (photo.answer.unknown && !photo.answer.ask.length && !photo.given.length);
  byId("tell-all").hidden = session.photos.length < 2;
  if (drawn === photo.answer) return;
  drawn = photo.answer;
  const [question] = drawn.ask;
  const hadFocus = document.activeElement.closest("#replies, #given");
  byId("question").textContent = question ? `Can you tell its ${question.fact}?` : "What you know";
  byId("replies").replaceChildren(...(question ? [...question.values, NOT_SURE] : []).map((v) => reply(question.fact, v)));
  byId("given").replaceChildren(...drawn.asked.given.map(said));
  if (hadFocus) byId("question").focus({ preventScroll: true });
}

function state(photos, fact, value) {
  for (const each of photos) each.given = [...each.given.filter((old) => old.fact !== fact), { fact, value }];
  askAgain();
}

function reply(fact, value) {
  const isSkip = value === NOT_SURE;
  const onclick = () => state([photo], fact, value);
  return element("button", { type: "button", className: isSkip ? "quiet" : "", onclick }, isSkip ? "Not sure" : value);
}

function said({ fact, value }) {
  const text = `${fact}: ${value === NOT_SURE ? "not sure" : value}`;
  const onclick = () => {
    photo.given = photo.given.filter((each) => each.fact !== fact);
    askAgain();
  };
  return element("li", {}, element("button", { type: "button", ariaLabel: `Take back ${text}`, onclick }, `${text} ×`));
}

function offerValues() {
  const { values, is_measurement: isMeasurement } = facts[byId("fact").selectedIndex];
  byId(isMeasurement ? "sizes" : "picked").replaceChildren(...values.map((value) => new Option(value, value)));
  byId("picked-row").hidden = isMeasurement;
  byId("typed-row").hidden = !isMeasurement;
  Object.assign(byId("typed"), { value: "", required: isMeasurement, placeholder: `such as ${values[1]}` });
}

byId("fact").onchange = offerValues;
byId("tell").onsubmit = (event) => {
  event.preventDefault();
  const photos = event.submitter === byId("tell-all") ? session.photos : [photo];
  state(photos, byId("fact").value, byId(byId("typed").required ? "typed" : "picked").value);
};
