/** Measurements against predictions: what each point compares, whether it is a miss, and how it is drawn. */

import { colour } from "../../lib/dom.js";
import { figure, percent } from "../../lib/format.js";
import { faded, plainText } from "../../lib/plot.js";

/** @import { Drawing, Trace } from "../../lib/plot.js" */
/** @import { Json } from "../../lib/types.js" */

/**
 * @typedef {object} Point
 * @property {Json} run
 * @property {number} x
 * @property {number} y
 * @property {string} measured In words.
 * @property {string} predicted
 * @property {boolean} miss
 * @property {number} error For sorting.
 */

/** @param {Json} run @param {number} x @param {number} y @param {number} factor @returns {Point} */
function compared(run, x, y, factor) {
  const error = Math.abs(Math.log(y / x));
  // The factors are stored to four digits, and the case that sets one lies on its edge.
  const miss = error > Math.log(factor) + 1e-3;
  return { run, x, y, error, miss, measured: figure(x), predicted: y < Infinity ? figure(y) : "never" };
}

/** @param {Json[]} cases @param {string} field @param {string} scheme @param {number} factor */
export const partPoints = (cases, field, scheme, factor) =>
  cases
    .filter((run) => run.measured[field] && !run.ratios_only)
    .map((run) => compared(run, run.measured[field], run[scheme][field], factor));

/** @param {Json[]} cases @param {string} scheme @param {number} factor */
export const gapPoints = (cases, scheme, factor) =>
  cases.flatMap((run) => {
    const { logprob_gap: gap, kl } = run[scheme];
    const observed = run.measured.logprob_gap ?? (run.measured.kl && gap * Math.sqrt(run.measured.kl / kl));
    return observed ? [compared(run, observed, gap, factor)] : [];
  });

/** @param {Json[]} cases @param {string} scheme @param {number} factor */
export const collapseStepPoints = (cases, scheme, factor) =>
  cases
    .filter((run) => run.measured.collapse_step)
    .map((run) => compared(run, run.measured.collapse_step, run[scheme].collapse_step ?? Infinity, factor));

/** @param {Json[]} cases @param {string} scheme @returns {Point[]} */
export const collapsePoints = (cases, scheme) =>
  cases
    .filter((run) => run.measured.collapsed !== undefined)
    .map((run, index) => {
      const [risk, collapsed] = [run[scheme].collapse_risk, Number(run.measured.collapsed)];
      return {
        run,
        x: risk,
        y: collapsed + ((index % 9) - 4) / 12, // Spread out, so that each can be clicked.
        miss: Number(risk >= 0.5) !== collapsed,
        error: Math.abs(risk - collapsed),
        measured: collapsed ? "collapsed" : "held",
        predicted: `${percent(risk)} risk`,
      };
    });

/** @param {number[]} x @param {number[]} y @returns {Trace} */
export const guide = (x, y) => ({
  x,
  y,
  mode: "lines",
  hoverinfo: "skip",
  showlegend: false,
  line: { color: colour("muted"), width: 1, dash: "dash" },
});

/** @param {Point[]} points @param {string[]} names Of the hits and the misses. @returns {Trace[]} */
function dots(points, names, top = Infinity) {
  return [false, true].flatMap((miss) => {
    const own = points.filter((point) => point.miss === miss);
    const words = own.map(({ run, measured, predicted }) => [
      run.id,
      `measured: ${measured}`,
      `predicted: ${predicted}`,
    ]);
    const trace = {
      name: `${names[Number(miss)]} (${own.length})`,
      x: own.map(({ x }) => x),
      y: own.map(({ y }) => Math.min(y, top)),
      customdata: own.map(({ run }) => run.id),
      text: words.map((lines) => lines.map(plainText).join("<br>")),
      hovertemplate: "%{text}<extra></extra>",
      mode: "markers",
      marker: { size: 7, symbol: miss ? "x" : "circle", color: faded(colour(miss ? "risk" : "sampling"), 0.75) },
    };
    return own.length ? [trace] : [];
  });
}

/** @param {Point[]} points @param {string} axis @param {number} factor Of the band, or 1 for none. @returns {Drawing} */
export function scatter(points, axis, factor) {
  const values = points.flatMap(({ x, y }) => [x, y]).filter(Number.isFinite);
  const ends = [Math.min(...values) / 1.4, Math.max(...values) * 1.4];
  const edge = (/** @type {number} */ scale) => ({
    ...guide(
      ends,
      ends.map((end) => end * scale),
    ),
    line: { width: 0 },
  });
  const band = [edge(1 / factor), { ...edge(factor), fill: "tonexty", fillcolor: faded(colour("muted"), 0.12) }];
  const scale = { type: "log", range: ends.map(Math.log10), tickvals: ticks(ends), tickformat: ",~g" };
  return [
    [...band, guide(ends, ends), ...dots(points, [factor > 1 ? "in the band" : "cases", "outside"], ends[1] / 1.1)],
    {
      showlegend: true,
      legend: { traceorder: "normal" },
      hovermode: "closest",
      xaxis: { ...scale, title: `measured ${axis}` },
      yaxis: { ...scale, title: `predicted ${axis}` },
    },
  ];
}

/** @param {number[]} ends */
function ticks([low, high]) {
  const multiples = high / low > 1000 ? [1] : high / low > 100 ? [1, 3] : [1, 2, 5];
  const first = Math.floor(Math.log10(low));
  const decades = Array.from({ length: Math.ceil(Math.log10(high)) - first }, (_, at) => 10 ** (first + at));
  return decades.flatMap((decade) => multiples.map((multiple) => multiple * decade));
}

const SHARE = { range: [-0.02, 1.02], tickformat: ".0%" };

/** @param {Point[]} points @returns {Drawing} */
export function strip(points) {
  const yaxis = { range: [-0.5, 1.5], tickvals: [0, 1], ticktext: ["held", "collapsed"], showgrid: false };
  return [
    [guide([0.5, 0.5], yaxis.range), ...dots(points, ["hits", "misses"])],
    { showlegend: true, hovermode: "closest", xaxis: { ...SHARE, title: "predicted risk" }, yaxis, margin: { l: 64 } },
  ];
}

/** @param {{predicted: number, observed: number, count: number}[]} bins @returns {Drawing} */
export function reliability(bins) {
  const trace = {
    name: "runs",
    x: bins.map(({ predicted }) => predicted),
    y: bins.map(({ observed }) => observed),
    text: bins.map(({ count }) => String(count)),
    mode: "lines+markers+text",
    textposition: "top center",
    cliponaxis: false,
    line: { color: colour("risk"), width: 2 },
    hovertemplate: "%{text} runs were given %{x:.0%}, and %{y:.0%} collapsed<extra></extra>",
  };
  const axes = { xaxis: { ...SHARE, title: "mean risk given" }, yaxis: { ...SHARE, title: "collapsed" } };
  return [[guide([0, 1], [0, 1]), trace], { ...axes, margin: { t: 20 } }];
}
