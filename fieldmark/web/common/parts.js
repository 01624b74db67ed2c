export const byId = (id) => document.getElementById(id);

// Strings among the children become text nodes, so a name is never read as markup.
export function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

export function percent(share) {
  return share > 0.999 ? "over 99.9%" : share < 0.001 ? "under 0.1%" : `${(100 * share).toFixed(1)}%`;
}

export async function ask(path, options) {
  const response = await fetch(path, options).catch(() => {
    throw new Error("The server did not answer. Check that it is running, and that any photo is not too large.");
  });
  const body = await response.json().catch(() => ({ detail: `The server failed (${response.status}).` }));
  if (!response.ok) throw new Error(body.detail);
  return body;
}

export function report(error) {
  byId("problem").textContent = error.message;
}
