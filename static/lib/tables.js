/** Numbers as a table, in a place or in a dialog. */

import { element } from "./dom.js";
import { saveCsv } from "./download.js";
import { figure, whole } from "./format.js";

/** @typedef {(string | number | Node | null)[][]} Rows The header first. */

/**
 * A table that scrolls sideways when it must. Columns that hold numbers align right.
 * @param {string} label For screen readers.
 * @param {Rows} rows
 * @param {object} [options]
 * @param {number[]} [options.numeric] Further columns to align right, such as figures with units.
 * @param {boolean} [options.stacked] On a phone, each row takes two lines.
 */
export function table(label, [header, ...rows], { numeric = [], stacked = false } = {}) {
  const isNumeric = header.map((_, at) => numeric.includes(at) || rows.some((row) => typeof row[at] === "number"));
  /** @param {"th" | "td"} tag @param {Rows[0]} cells */
  const line = (tag, cells) =>
    element("tr", {}, ...cells.map((value, at) => element(tag, isNumeric[at] ? { class: "number" } : {}, cell(value))));
  const body = element("tbody");
  for (const row of rows) body.append(line("td", row));
  const node = element("table", stacked ? { class: "stacked" } : {}, element("thead", {}, line("th", header)), body);
  return element("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, node);
}

/** @param {Rows[0][0]} value */
function cell(value) {
  if (typeof value !== "number") return value ?? "–";
  return Number.isInteger(value) ? whole(value) : figure(value);
}

/** @param {string} title @param {Rows} rows */
export function openTable(title, rows) {
  const bar = element(
    "form",
    { method: "dialog" },
    element("h2", {}, title),
    element("button", { type: "button", onclick: () => saveCsv(title, rows) }, "CSV"),
    element("button", { autofocus: "" }, "Close"),
  );
  const dialog = element("dialog", { "aria-label": title, onclose: () => dialog.remove() }, bar, table(title, rows));
  document.body.appendChild(dialog).showModal();
}
