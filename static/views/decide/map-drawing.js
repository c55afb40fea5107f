/** A map's grid as Plotly's traces, as words and as a table. Cells stand at whole coordinates. */

import { colour } from "../../lib/dom.js";
import { figure, percent } from "../../lib/format.js";
import { faded, plainText } from "../../lib/plot.js";
import { chance } from "./words.js";

/** @import { Trace } from "../../lib/plot.js" */
/** @import { Rows } from "../../lib/tables.js" */
/** @import { Json, Knobs } from "../../lib/types.js" */

/**
 * @typedef {{name: string, label: string, ticks: {label: string, knobs: Knobs}[]}} Axis
 * @typedef {{x: Axis, y: Axis, notes: string[], cells: Json[][]}} Grid By row and column, with holes until it is whole.
 * @typedef {{column: number, row: number}} Spot
 */

const AXES_PX = 190; // What the labels and the colour bar take of the width.
const NARROW_PX = 500; // Below this, the titles at its sides give way to the cells.
const NUMBERED_CELL_PX = 56;
const HOVER_LINE = /(.{48,}?) /g;
const compact = new Intl.NumberFormat("en-US", { notation: "compact", maximumSignificantDigits: 3 });

const isRun = (/** @type {Json} */ cell) => cell?.tokens_per_s !== undefined;
const fits = (/** @type {Json} */ cell) => isRun(cell) && cell.trainer_fits;
const collapses = (/** @type {Json} */ cell) => cell.stability_margin <= 0;

/** @param {Grid} grid @param {Spot} spot */
export const knobsAt = ({ x, y }, { column, row }) => ({ ...x.ticks[column].knobs, ...y.ticks[row].knobs });

/** @param {Grid} grid @param {Spot | null} present @param {Spot | null} cursor @param {number} widthPx */
export function drawing(grid, present, cursor, widthPx) {
  const cells = grid.cells.flat();
  const runs = cells.filter(isRun);
  const hasNumbers = (widthPx - AXES_PX) / grid.x.ticks.length >= NUMBERED_CELL_PX;
  const numbered = hasNumbers ? runs.filter(fits) : [];
  /** @param {string} name @param {Spot[]} spots @param {Trace} marker @param {number} side Of the cell's number. */
  const marks = (name, spots, marker, side = 0) => ({
    name,
    x: spots.map(({ column }) => column + (hasNumbers ? 0.37 * side : 0)),
    y: spots.map(({ row }) => row),
    mode: "markers",
    marker,
    hoverinfo: "skip",
    showlegend: Boolean(name),
  });
  const [warning, muted] = [{ size: 8, color: colour("risk") }, { color: colour("muted") }];
  const dot = { size: 11, color: colour("text"), line: { color: colour("page"), width: 2 } };
  /** @param {string} name @param {number} width */
  const line = (name, width) => ({ mode: "lines", hoverinfo: "skip", line: { color: colour(name), width } });
  const [atRisk, short] = [runs.filter((cell) => cell.at_risk && !collapses(cell)), runs.filter((cell) => !fits(cell))];
  const refused = cells.filter((cell) => cell.refusal);

  const traces = [
    heatmap(grid, widthPx),
    {
      ...marks("", numbered, {}),
      mode: "text",
      text: numbered.map((cell) => compact.format(cell.tokens_per_s).replace("K", "k")),
      textfont: { color: colour("text") },
    },
    { ...marks("this setting", present ? [present] : [], dot, -1), zorder: 1 },
    { name: "critical mismatch", ...boundary(grid), ...line("risk", 3), showlegend: true },
    marks("most runs collapse", runs.filter(collapses), { ...warning, symbol: "triangle-up" }, 1),
    marks("adds risk", atRisk, { ...warning, symbol: "triangle-up-open" }, 1),
    marks("trainer out of memory", short, { ...muted, symbol: "square-open", size: 16 }),
    marks("refused", refused, { ...muted, symbol: "x-thin-open", size: 9 }),
    { ...outline(cursor), ...line("text", 2), showlegend: false },
  ];
  const axes = {
    xaxis: axisLayout(grid.x),
    yaxis: { ...axisLayout(grid.y), ...(widthPx < NARROW_PX && { title: "" }) },
  };
  const layout = { ...axes, showlegend: true, hovermode: "closest", margin: { t: 28, r: 0 } };
  return { traces, layout, remarks: remarksOn(grid, runs) };
}

/** @param {Grid} grid @param {number} widthPx */
function heatmap(grid, widthPx) {
  /** @param {(spot: Spot) => unknown} read */
  const each = (read) => grid.y.ticks.map((_, row) => grid.x.ticks.map((_, column) => read({ column, row })));
  const wrapped = (/** @type {string} */ text) => plainText(text.replace(HOVER_LINE, "$1\n"));
  const hasColour = grid.cells.flat().some(fits);
  const blank = hasColour ? null : 0; // Plotly drops a heatmap with no number, and its clicks with it.
  return {
    type: "heatmap",
    z: each(({ column, row }) => (fits(grid.cells[row][column]) ? grid.cells[row][column].tokens_per_s : blank)),
    text: each((spot) => describeCell(grid, spot).map(wrapped).join("\n").replaceAll("\n", "<br>")),
    hoverinfo: "text",
    colorscale: [0.04, 0.62].map((opacity, end) => [end, faded(colour("sampling"), opacity)]),
    colorbar: { title: { text: widthPx < NARROW_PX ? "" : "tokens/s" }, thickness: 10, outlinewidth: 0, xpad: 4 },
    showscale: hasColour,
    opacity: Number(hasColour),
    xgap: 1,
    ygap: 1,
  };
}

/** @param {Axis} axis */
function axisLayout({ label, ticks }) {
  return {
    title: { text: label, standoff: 12 },
    tickvals: [...ticks.keys()],
    ticktext: ticks.map((tick) => plainText(tick.label)),
    range: [-0.5, ticks.length - 0.5],
    showgrid: false,
    showline: false,
    automargin: true,
  };
}

/** Along the edges between cells, since nothing lies between two formats to interpolate over. @param {Grid} grid */
function boundary({ cells }) {
  const [x, y] = /** @type {(number | null)[][]} */ ([[], []]);
  for (const cell of cells.flat().filter(isRun)) {
    const { column, row } = cell;
    for (const up of [0, 1]) {
      const right = 1 - up;
      const other = cells[row + up]?.[column + right];
      if (!isRun(other) || collapses(other) === collapses(cell)) continue;
      x.push(column + 0.5 - up, column + 0.5, null);
      y.push(row + 0.5 - right, row + 0.5, null);
    }
  }
  return { x, y };
}

/** @param {Spot | null} spot */
function outline(spot) {
  if (!spot) return { x: [], y: [] };
  return {
    x: [-1, 1, 1, -1, -1].map((side) => spot.column + 0.47 * side),
    y: [-1, -1, 1, 1, -1].map((side) => spot.row + 0.45 * side),
  };
}

/** @param {Grid} grid @param {Json[]} runs */
function remarksOn({ x, y, cells }, runs) {
  const isWhole = cells.flat().length === x.ticks.length * y.ticks.length;
  const isEmulated = [...x.ticks, ...y.ticks].some(({ label }) => label.endsWith("*"));
  return [
    isWhole && !runs.length && "Every cell is refused: click one for the reason.",
    isWhole && runs.length && !runs.some(collapses) && "No cell is past the critical mismatch.",
    isEmulated && "*\u00a0This GPU lacks the format, so it is emulated.",
    runs.some((cell) => !cell.in_full) && "Large runs are timed on a short window, and may be off by a few percent.",
    !runs.every(fits) && "Cells whose trainer is out of memory have no colour: give it more GPUs.",
  ].filter(Boolean);
}

/** In sentences. @param {Grid} grid @param {Spot} spot @returns {string[]} */
export function describeCell({ x, y, cells }, { column, row }) {
  const cell = cells[row][column];
  /** @param {Axis} axis @param {number} at */
  const tick = ({ label, ticks }, at) => `${label.split(",")[0]} ${ticks[at].label}`;
  const where = `${tick(x, column)}, ${tick(y, row)}.`;
  if (!isRun(cell)) return [where, cell ? `Refused: ${cell.refusal}` : "Not run yet."];
  return [
    where,
    `${figure(cell.tokens_per_s)} tokens/s, margin ${percent(cell.stability_margin)}, risk ${chance(cell.collapse_risk)}.`,
    cell.difference && `Throughput against where the map started: ${cell.difference.words}.`,
    !cell.trainer_fits && "The trainer is out of memory.",
  ].filter(Boolean);
}

/** @param {Grid} grid @returns {Rows} */
export function rowsOf(grid) {
  const names = ["tokens_per_s", "step_time_s", "stability_margin", "collapse_risk", "final_reward", "trainer_fits"];
  const plain = (/** @type {Json} */ value) => (typeof value === "boolean" ? String(value) : (value ?? null));
  const rowOf = (/** @type {Json} */ cell) =>
    [
      ...Object.values(knobsAt(grid, cell)),
      ...names.map((name) => cell[name]),
      cell.difference?.words,
      cell.refusal,
    ].map(plain);
  const header = [...Object.keys(knobsAt(grid, { column: 0, row: 0 })), ...names, "gain", "refusal"];
  return [header, ...grid.cells.flat().map(rowOf)];
}
