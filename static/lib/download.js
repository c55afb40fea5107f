/** Saving files. */

const FORMULA = /^\s*[=+\-@]|^[\t\r]/;

/** @param {string} name @param {string | Blob} content */
export function download(name, content, type = "text/plain") {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} title @param {string} extension */
export function fileName(title, extension) {
  return `${["halfbyte", ...(title.toLowerCase().match(/[a-z0-9]+/g) ?? [])].join("-")}.${extension}`;
}

/** @param {string} title @param {unknown} data */
export const saveJson = (title, data) => download(fileName(title, "json"), JSON.stringify(data), "application/json");

/** @param {string} title @param {unknown[][]} rows The header first. */
export const saveCsv = (title, rows) => download(fileName(title, "csv"), toCsv(rows), "text/csv");

/** @param {unknown[][]} rows */
export const toCsv = (rows) => rows.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");

/** A spreadsheet runs text that starts like a formula, unless an apostrophe leads it. @param {unknown} value */
function csvCell(value) {
  if (typeof value === "number") return String(value);
  const text = typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
  const inert = FORMULA.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
