// Keeps the part of the page that the visitor is using under their finger, while what is above it changes.

let anchor = null;

for (const type of ["pointerdown", "keydown"]) {
  addEventListener(type, ({ target }) => (anchor = target.closest?.("[data-steady]")), { capture: true });
}
addEventListener("hashchange", () => {
  anchor = null;
  document.body.style.minHeight = "";
});

export function steadily(change) {
  const before = anchor?.getBoundingClientRect();
  if (!before?.height || before.bottom < 0 || before.top > innerHeight) return change();
  // A page that grew shorter could not stay scrolled this far.
  document.body.style.minHeight = `${scrollY + innerHeight}px`;
  change();
  if (!anchor.offsetHeight) return;
  const target = anchor.getBoundingClientRect().top - before.top + scrollY;
  document.body.style.minHeight = `${target + innerHeight}px`;
  scrollTo(scrollX, target);
}
