// One photo: its answer, its marks, the other classes that it could be, and the reasons.

import { isCurrent, watch } from "./answers.js";
import { classLink, compareLink } from "./classes.js";
import { byId, element, percent } from "./common/parts.js";
import { drawObserver } from "./observer.js";
import { address } from "./router.js";
import { session } from "./session.js";

const GONE = { name: "", error: "Photos stay only in the tab in which they were chosen. Choose it again." };
const LEAST_LISTED = 0.001;
let photo = null;
let drawn = null; // An answer is drawn only once, since drawing it again would lose the focus.

function open(number) {
  return () => {
    photo = session.photos.find((each) => `${each.number}` === number) ?? GONE;
    watch(photo);
  };
}

function draw() {
  const { answer, error, html, isStalled } = photo;
  // All that lies below the marks waits for them, so that nothing is pushed down.
  const isReady = Boolean(answer && (html || isStalled));
  drawHeadline();
  drawToolbar();
  byId("excluded").hidden = answer?.headline.kind !== "excluded";
  byId("asking").hidden = !answer?.ask.length;
  byId("toolbar").hidden = !(answer || error || isStalled);
  byId("waiting").hidden = Boolean(isReady || error || isStalled);
  byId("beside").hidden = byId("marks").hidden = byId("narrow").hidden = !isReady;
  if (!isReady) return;
  if (drawn !== answer) {
    drawCandidates(answer);
    drawExplanation(html ?? { marks: "", reasons: "" });
    drawn = answer;
  }
  drawObserver(photo);
}

function drawHeadline() {
  const { answer, error, isStalled } = photo;
  const failed = photo === GONE ? "This photo is no longer here." : "This file could not be used.";
  const waiting = { sentence: error ? failed : isStalled ? "Not answered yet." : "Looking…", note: "", kind: "" };
  const { sentence, note, kind } = answer?.headline ?? waiting;
  byId("headline").className = `verdict ${kind}`;
  byId("headline").ariaBusy = !error && !isStalled && !isCurrent(photo);
  for (const [id, text] of Object.entries({ verdict: sentence, note, unreadable: error ?? "" })) {
    if (byId(id).textContent !== text) byId(id).textContent = text; // Or a screen reader would say it again.
  }
  document.title = `${sentence} · fieldmark`;
}

function drawToolbar() {
  const { photos } = session;
  const place = photos.indexOf(photo);
  const isOneOfSeveral = place >= 0 && photos.length > 1;
  byId("file-name").textContent = (isOneOfSeveral ? `${place + 1} of ${photos.length} · ` : "") + photo.name;
  for (const [id, step] of Object.entries({ previous: -1, next: 1 })) {
    byId(id).hidden = !isOneOfSeveral;
    if (isOneOfSeveral) byId(id).href = address("photo", photos.at((place + step) % photos.length).number);
  }
}

function drawCandidates({ predictions, unknown }) {
  const hasFigures = !unknown && predictions.length > 1;
  const listed = predictions.filter(({ probability }, place) => place < 2 || probability >= LEAST_LISTED);
  byId("candidates-title").textContent = unknown ? "The nearest classes" : "What it could be";
  byId("predictions").replaceChildren(
    ...listed.map(({ class: name, probability }, place) => {
      const bar = hasFigures ? [element("progress", { value: probability, ariaHidden: true })] : [];
      return element(
        "tr",
        {},
        element("th", { scope: "row" }, classLink(name), ...bar),
        element("td", { className: "number" }, hasFigures ? percent(probability) : ""),
        element("td", {}, place ? compareLink(listed[0].class, name) : ""),
      );
    }),
  );
}

function drawExplanation({ marks, reasons }) {
  const opened = [...byId("reasons").querySelectorAll("details[open]")].map(({ id }) => id);
  byId("marks").innerHTML = marks;
  byId("reasons").innerHTML = reasons;
  for (const id of opened) byId(id)?.setAttribute("open", "");
}

byId("to-question").onclick = () => {
  byId("observer").scrollIntoView();
  byId("question").focus({ preventScroll: true });
};

export const photoView = { ids: ["photo", "narrow"], tab: "to-home", open, draw, close: () => watch(null) };
