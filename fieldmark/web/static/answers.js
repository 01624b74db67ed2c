// Keeps every photo's answer up to date. A photo is uploaded once, and after that the server is sent only its key.

import { ask } from "./common/parts.js";
import { hideProblem, showProblem } from "./problems.js";
import { changed, session } from "./session.js";

const AT_ONCE = 2;
let running = 0;
let watched = null;

const wanted = (photo) => ({ among: [...session.ticked], given: [...photo.given] });

export const isCurrent = (photo) => JSON.stringify(photo.answer?.asked) === JSON.stringify(wanted(photo));

// Only the photo on show is explained, since that costs more than its answer.
export function watch(photo) {
  watched = photo;
}

export function catchUp() {
  const isDue = (photo) =>
    photo && !photo.error && !photo.isBusy && !photo.isStalled && (!isCurrent(photo) || (photo === watched && !photo.html));
  for (const photo of [watched, ...session.photos]) {
    if (running < AT_ONCE && isDue(photo)) update(photo);
  }
}

// Call this after any change to the ticks or the facts given. It also gives stalled photos another try.
export function askAgain() {
  hideProblem();
  for (const photo of session.photos) photo.isStalled = false;
  changed();
}

export function remove(photos) {
  session.photos = session.photos.filter((photo) => !photos.includes(photo));
  photos.forEach(release);
  changed();
}

function release({ key }) {
  if (key) fetch(`api/photos/${key}`, { method: "DELETE" }).catch(() => {}); // It would be forgotten in time anyway.
}

async function update(photo) {
  running += 1;
  photo.isBusy = true;
  const asked = wanted(photo);
  try {
    photo.key ??= await upload(photo);
    const { html, ...answer } = await post(`api/photos/${photo.key}/answer`, {
      among: asked.among.join("\n"),
      given: asked.given.map(({ fact, value }) => `${fact}=${value}`).join("\n"),
      explained: photo === watched,
    });
    Object.assign(photo, { html, answer: { ...answer, asked } });
  } catch (error) {
    await recover(photo, error);
  }
  if (!session.photos.includes(photo)) release(photo);
  running -= 1;
  photo.isBusy = false;
  changed();
}

async function upload({ file }) {
  if (!file) throw Object.assign(new Error("The server no longer holds this photo. Choose it again."), { status: 410 });
  // Uploading a folder, or a file that has since been moved, would fail as if the server were down.
  await file.slice(0, 1).arrayBuffer().catch(() => {
    throw Object.assign(new Error("This cannot be read. If it is a folder, choose the photos in it."), { status: 400 });
  });
  return (await post("api/photos", { photo: file })).key;
}

function post(path, fields) {
  const body = new FormData();
  for (const [name, value] of Object.entries(fields)) body.append(name, value);
  return ask(path, { method: "POST", body });
}

async function recover(photo, { status, message }) {
  const accepted = photo.answer?.asked.given ?? [];
  if (status === 503) {
    await new Promise((resume) => setTimeout(resume, 1000));
  } else if (status === 404 && photo.key) {
    photo.key = null; // The server has forgotten it, so it is sent again.
  } else if (status === 410 && photo.answer) {
    photo.isStalled = true;
    if (photo === watched) showProblem(message);
  } else if (!photo.key && [400, 410, 413].includes(status)) {
    photo.error = message;
  } else if (status === 400 && photo.given.some((each) => !accepted.includes(each))) {
    photo.given = [...accepted];
    showProblem(message.replace(/^given .*?=.*?: /, "That was not added: "));
  } else {
    photo.isStalled = true;
    showProblem(photo.answer && !isCurrent(photo) ? `${message} The answer is from before your last change.` : message, askAgain);
  }
}
