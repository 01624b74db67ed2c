export const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so a name is never read as markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function counted(count, noun) {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

export function percent(share) {
  return share > 0.999 ? "over 99.9%" : share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(1)}%`;
}

// A failure has the response's `status`, or none if the server never answered.
export async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server did not answer. Check that it is running.");
  });
  const body = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  if (!response.ok) throw Object.assign(new Error(body.detail), { status: response.status });
  return body;
}

export function report(error) {
  byId("problem").textContent = error.message;
}
