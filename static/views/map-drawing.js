/** A map's grid as Plotly's traces, as words and as a table. Cells stand at whole coordinates. */

import { palette } from "../dom.js";
import { figure, percent } from "../format.js";
import { faded } from "../plot.js";

const AXES_PX = 190; // What the labels and the colour bar take of the width.
const NUMBERED_CELL_PX = 56;
const HOVER_CHARACTERS = 48;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

const isRun = (cell) => cell?.tokens_per_s !== undefined;
const fits = (cell) => isRun(cell) && cell.trainer_fits;
const collapses = (cell) => cell.stability_margin <= 0;

/**
 * @param {import("./map.js").Grid} grid
 * @param {import("./map.js").Place|null} present
 * @param {import("./map.js").Place|null} cursor
 * @param {number} widthPx
 */
export function drawing(grid, present, cursor, widthPx) {
  const colour = palette();
  const cells = grid.cells.flat();
  const runs = cells.filter(isRun);
  const fitting = runs.filter(fits);
  const hasNumbers = (widthPx - AXES_PX) / grid.x.ticks.length >= NUMBERED_CELL_PX;
  const marks = (name, places, style, [right, up] = [0, 0]) => ({
    name,
    x: places.map(({ column }) => column + right),
    y: places.map(({ row }) => row + up),
    mode: "markers",
    hoverinfo: "skip",
    showlegend: Boolean(name),
    ...style,
  });
  const aside = (side) => [hasNumbers ? 0.37 * side : 0, 0];
  const warning = (symbol) => ({ marker: { symbol, size: 8, color: colour("risk") } });
  const numbers = { mode: "text", text: fitting.map((cell) => compact.format(cell.tokens_per_s).replace("K", "k")), textfont: { color: colour("text") } };
  const dot = { size: 11, color: colour("text"), line: { color: colour("page"), width: 2 } };
  const line = (style) => ({ mode: "lines", hoverinfo: "skip", line: style });

  const traces = [
    heatmap(grid, colour, widthPx),
    marks("", hasNumbers ? fitting : [], numbers),
    marks("present setting", present ? [present] : [], { marker: dot, zorder: 1 }, aside(-1)),
    { name: "critical mismatch", ...boundary(grid), ...line({ color: colour("risk"), width: 3 }), showlegend: true },
    marks("most runs collapse", runs.filter(collapses), warning("triangle-up"), aside(1)),
    marks("adds risk", runs.filter((cell) => !collapses(cell) && cell.at_risk), warning("triangle-up-open"), aside(1)),
    marks("trainer out of memory", runs.filter((cell) => !fits(cell)), { marker: { symbol: "square-open", size: 16, color: colour("muted") } }),
    marks("refused", cells.filter((cell) => cell.refusal), { marker: { symbol: "x-thin-open", size: 9, color: colour("muted") } }),
    { ...outline(cursor), ...line({ color: colour("text"), width: 2 }), showlegend: false },
  ];
  const layout = { xaxis: axisLayout(grid.x), yaxis: axisLayout(grid.y), showlegend: true, hovermode: "closest", margin: { t: 28, r: 0 } };
  return { traces, layout, remarks: remarksOn(grid, runs) };
}

function heatmap(grid, colour, widthPx) {
  const each = (read) => grid.y.ticks.map((_, row) => grid.x.ticks.map((_, column) => read({ column, row })));
  const wrapped = (text) => text.replace(new RegExp(`(.{${HOVER_CHARACTERS},}?) `, "g"), "$1<br>");
  return {
    type: "heatmap",
    z: each(({ column, row }) => (fits(grid.cells[row][column]) ? grid.cells[row][column].tokens_per_s : null)),
    text: each((place) => describeCell(grid, place).map(wrapped).join("<br>")),
    hoverinfo: "text",
    colorscale: [[0, faded(colour("sampling"), 0.04)], [1, faded(colour("sampling"), 0.62)]],
    colorbar: { title: { text: widthPx > 500 ? "tokens/s" : "" }, thickness: 10, outlinewidth: 0, xpad: 4 },
    xgap: 1,
    ygap: 1,
  };
}

function axisLayout({ label, ticks }) {
  const tickvals = ticks.map((_, index) => index);
  const range = [-0.5, ticks.length - 0.5];
  return { title: { text: label, standoff: 12 }, tickvals, ticktext: ticks.map((tick) => tick.label), range, showgrid: false, showline: false, automargin: true };
}

/** Along the edges between cells, since nothing lies between two formats to interpolate over. */
function boundary({ cells }) {
  const [x, y] = [[], []];
  for (const cell of cells.flat().filter(isRun)) {
    const { column, row } = cell;
    for (const [right, up] of [[1, 0], [0, 1]]) {
      const other = cells[row + up]?.[column + right];
      if (!isRun(other) || collapses(other) === collapses(cell)) continue;
      x.push(column + 0.5 - up, column + 0.5, null);
      y.push(row + 0.5 - right, row + 0.5, null);
    }
  }
  return { x, y };
}

function outline(place) {
  const corners = place ? [[-1, -1], [1, -1], [1, 1], [-1, 1], [-1, -1]] : [];
  return { x: corners.map(([right]) => place.column + 0.47 * right), y: corners.map(([, up]) => place.row + 0.45 * up) };
}

function remarksOn({ x, y, cells }, runs) {
  const isWhole = cells.flat().length === x.ticks.length * y.ticks.length;
  const remarks = {
    "No cell is past the critical mismatch.": isWhole && runs.length && !runs.some(collapses),
    "* This GPU lacks the format, so it is emulated.": [...x.ticks, ...y.ticks].some(({ label }) => label.endsWith("*")),
    "Large runs are timed on a short window, so their figures may be off by a few percent.": runs.some((cell) => !cell.in_full),
    "Cells whose trainer is out of memory have no colour: give it more GPUs.": runs.some((cell) => !cell.trainer_fits),
  };
  return Object.keys(remarks).filter((text) => remarks[text]);
}

/** @param {import("./map.js").Grid} grid @param {import("./map.js").Place} place @returns {string[]} */
export function describeCell({ x, y, cells }, { column, row }) {
  const cell = cells[row][column];
  const where = [[x, column], [y, row]].map(([{ label, ticks }, at]) => `${label.split(",")[0]} ${ticks[at].label}`).join(", ");
  if (!isRun(cell)) return [where, cell ? `Refused: ${cell.refusal}` : "Not run yet"];
  const figures = `${figure(cell.tokens_per_s)} tokens/s, margin ${percent(cell.stability_margin)}, risk ${percent(cell.collapse_risk)}`;
  return [where, figures, ...(cell.trainer_fits ? [] : ["The trainer is out of memory"])];
}

/** @param {import("./map.js").Grid} grid */
export function rowsOf({ x, y, cells }) {
  const columns = ["tokens_per_s", "step_time_s", "stability_margin", "collapse_risk", "final_reward", "trainer_fits", "refusal"];
  const knobs = (cell) => ({ ...x.ticks[cell.column].knobs, ...y.ticks[cell.row].knobs });
  const plain = (value) => (typeof value === "boolean" ? String(value) : (value ?? null));
  const rows = cells.flat().map((cell) => [...Object.values(knobs(cell)), ...columns.map((name) => cell[name])].map(plain));
  return [[...Object.keys(knobs({ column: 0, row: 0 })), ...columns], ...rows];
}
