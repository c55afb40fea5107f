/** Saving files. */

const FORMULA = /^\s*[=+\-@]|^[\t\r]/;

/** @param {string} name @param {string|Blob} content @param {string} [type] */
export function download(name, content, type = "text/plain") {
  const href = URL.createObjectURL(new Blob([content], { type }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}

/** @param {string} title @param {string} extension */
export function fileName(title, extension) {
  return `${["halfbyte", ...(title.toLowerCase().match(/[a-z0-9]+/g) ?? [])].join("-")}.${extension}`;
}

/** @param {any[][]|object[]} rows Lists of cells, the header first; or objects, whose keys become the header. */
export function toCsv(rows) {
  const header = rows.some(Array.isArray) ? null : [...new Set(rows.flatMap(Object.keys))];
  const lines = header ? [header, ...rows.map((row) => header.map((key) => row[key]))] : rows;
  return lines.map((cells) => `${cells.map(csvCell).join(",")}\r\n`).join("");
}

/** A spreadsheet runs text that starts like a formula, unless an apostrophe leads it. */
function csvCell(value) {
  if (typeof value === "number") return String(value);
  const text = typeof value === "object" && value !== null ? JSON.stringify(value) : String(value ?? "");
  const inert = FORMULA.test(text) ? `'${text}` : text;
  return /[",;\t\r\n]/.test(inert) ? `"${inert.replaceAll('"', '""')}"` : inert;
}
