// The visitor's photos and ticks. The tab remembers them, so that a reload loses nothing.

const STORED = "fieldmark-session-1";
// A file cannot be stored, an explanation is large, and the rest describe requests that a reload ends.
const NOT_STORED = new Set(["file", "html", "isBusy", "isStalled"]);
const listeners = [];

function restored() {
  try {
    return JSON.parse(sessionStorage.getItem(STORED));
  } catch {
    return null; // The browser forbids storage.
  }
}

// A photo has a `number`, its file's `name` and the facts `given`. It gains the server's `key`, and then an `error`
// or an `answer`, which notes the `among` and `given` that it was `asked` with.
export const session = restored() ?? { photos: [], ticked: [], numbered: 0 };

export const onChange = (listener) => listeners.push(listener);

export function changed() {
  try {
    sessionStorage.setItem(STORED, JSON.stringify(session, (key, value) => (NOT_STORED.has(key) ? undefined : value)));
  } catch {
    // Storage is full or forbidden. All still works until a reload.
  }
  for (const listener of listeners) listener();
}

export function addPhotos(files) {
  const added = files.map((file) => ({ number: ++session.numbered, name: file.name, file, given: [] }));
  session.photos.push(...added);
  return added;
}
