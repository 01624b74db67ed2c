// Takes in photos that are chosen, taken, dropped or pasted.

import { byId } from "./common/parts.js";
import { address } from "./router.js";
import { addPhotos, changed } from "./session.js";

function take(files) {
  if (!files.length) return;
  const added = addPhotos([...files]);
  const target = added.length > 1 ? address() : address("photo", added[0].number);
  if ((location.hash || address()) !== target) return location.assign(target);
  changed();
  scrollTo(0, 0);
}

export function listenForPhotos() {
  for (const button of document.querySelectorAll("[data-opens]")) {
    button.onclick = () => byId(button.dataset.opens).click();
  }
  for (const input of document.querySelectorAll("input[type=file]")) {
    input.onchange = () => {
      take(input.files);
      input.value = ""; // Or choosing the same file again would do nothing.
    };
  }
  document.addEventListener("paste", (event) => take(event.clipboardData.files));
  for (const type of ["dragover", "dragleave", "drop"]) {
    document.addEventListener(type, (event) => {
      if (!event.dataTransfer.types.includes("Files")) return;
      event.preventDefault();
      document.body.classList.toggle("dropping", type === "dragover");
      if (type === "drop") take(event.dataTransfer.files);
    });
  }
}
