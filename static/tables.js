/** Numbers as a table, in a view or in a dialog. */

import { byId, element } from "./dom.js";
import { download, fileName, toCsv } from "./download.js";
import { figure } from "./format.js";

/**
 * A table that scrolls sideways when it must. Columns that hold numbers align right.
 * @param {string} label For screen readers.
 * @param {(string|number|Node|null)[][]} rows The header first.
 * @param {{numeric?: number[]}} [options] Further columns to align right, such as figures with units.
 */
export function table(label, [header, ...rows], { numeric = [] } = {}) {
  const isNumeric = header.map(
    (_, index) => numeric.includes(index) || rows.some((row) => typeof row[index] === "number"),
  );
  const line = (tag, cells) =>
    element(
      "tr",
      {},
      ...cells.map((value, index) => element(tag, isNumeric[index] ? { class: "number" } : {}, cell(value))),
    );
  const body = element("tbody");
  for (const row of rows) body.append(line("td", row));
  const whole = element("table", {}, element("thead", {}, line("th", header)), body);
  return element("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": label }, whole);
}

function cell(value) {
  if (typeof value !== "number") return value ?? "–";
  return Number.isInteger(value) ? value.toLocaleString("en-US") : figure(value);
}

/** @param {string} title @param {(string|number|null)[][]} rows The header first. */
export function openTable(title, rows) {
  const dialog = byId("table-dialog");
  byId("table-title").textContent = title;
  byId("table-csv").onclick = () => download(fileName(title, "csv"), toCsv(rows), "text/csv");
  byId("table-body").replaceChildren(table(title, rows));
  dialog.showModal();
}
