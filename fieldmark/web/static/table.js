// The photos' answers as a CSV file.

import { nameOf } from "./classes.js";
import { element } from "./common/parts.js";

const COLUMNS = {
  image: ({ name }) => name,
  class: ({ answer }) => answer?.predictions[0].class,
  name: ({ answer }) => answer && nameOf(answer.predictions[0].class),
  probability: ({ answer }) => answer?.predictions[0].probability,
  unknown: ({ answer }) => answer?.unknown,
  answer: ({ answer }) => answer?.answer?.name,
  answer_rank: ({ answer }) => answer?.answer?.rank,
  answer_probability: ({ answer }) => answer?.answer?.probability,
  given: ({ answer }) => answer?.asked.given.map(({ fact, value }) => `${fact}=${value}`).join(" | "),
  among: ({ answer }) => answer?.asked.among.join(" | "),
  error: ({ answer, error }) => error ?? (answer ? "" : "Not answered."),
};

// A spreadsheet would run text that starts like a formula, unless an apostrophe comes first.
function cell(value = "") {
  if (typeof value !== "string") return String(value);
  return `"${value.replace(/^(?= *[=+\-@\t\r])/, "'").replaceAll('"', '""')}"`;
}

export function downloadTable(photos) {
  const rows = photos.map((photo) => Object.values(COLUMNS).map((read) => cell(read(photo))));
  const text = [Object.keys(COLUMNS), ...rows].map((row) => `${row.join(",")}\r\n`).join("");
  // Without a byte-order mark, Excel garbles any accent.
  const href = URL.createObjectURL(new Blob(["\ufeff", text], { type: "text/csv" }));
  element("a", { href, download: "fieldmark-answers.csv" }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
