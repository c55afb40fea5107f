/** The Evidence view's points: what each compares, whether it is a miss, and how it is drawn. */

import { figure, percent } from "../format.js";
import { faded, plainText } from "../plot.js";

/**
 * @typedef {object} Point
 * @property {object} run The case.
 * @property {number} index Its place among the cases.
 * @property {string} quantity
 * @property {number} x
 * @property {number} y
 * @property {string} measured In words.
 * @property {string} predicted
 * @property {boolean} miss
 * @property {number} error For sorting.
 */

const STEP_FACTOR = 2; // Repeated runs of one recipe differ by about this.
const LOWEST_MARGIN = -1.5;
const TICKS = [0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 20, 50, 100, 200, 500, 1000, 2000];

function compared(x, y, factor, unit = "") {
  const error = Math.abs(Math.log(y / x));
  // The factors are stored to four digits, and the case that sets one lies on its edge.
  return { x, y, error, miss: error > Math.log(factor) + 1e-3, measured: figure(x) + unit, predicted: figure(y) + unit };
}

export const PLOTS = [
  {
    title: "Step time",
    note: "The band is the 80% range that results carry. Runs known only by their ratios are not drawn.",
    axis: "step time, s",
    factor: (factors) => factors.time,
    point: ({ measured, ratios_only: ratiosOnly }, predicted, factor) =>
      measured.step_time_s && !ratiosOnly && compared(measured.step_time_s, predicted.step_time_s, factor, " s"),
  },
  {
    title: "Log-probability gap",
    note: "Where a source gives only KL, it is drawn as the gap that goes with it.",
    axis: "gap",
    factor: (factors) => factors.gap,
    point({ measured }, { logprob_gap: gap, kl }, factor) {
      const observed = measured.logprob_gap ?? (measured.kl && gap * Math.sqrt(measured.kl / kl));
      return observed && compared(observed, gap, factor);
    },
  },
  {
    title: "Collapsed or not",
    note: `Left of the line, the model says that the run collapses. Margins under ${percent(LOWEST_MARGIN)} are drawn there.`,
    point({ measured }, { stability_margin: margin, collapse_step: step }, _, index) {
      if (measured.collapsed === undefined) return null;
      const words = (collapsed) => (collapsed ? "collapses" : "holds");
      return {
        x: Math.max(margin, LOWEST_MARGIN),
        y: measured.collapsed + ((index % 7) - 3) / 12, // Spread out, so that each can be clicked.
        miss: measured.collapsed !== (step !== null),
        error: Math.abs(margin) * (measured.collapsed !== (step !== null)),
        measured: words(measured.collapsed),
        predicted: `${words(step !== null)}, margin ${percent(margin)}`,
      };
    },
  },
  {
    title: "Collapse step",
    note: "The band is a factor of two. A collapse that the model doesn't see is drawn at the top.",
    axis: "step",
    factor: () => STEP_FACTOR,
    point({ measured }, { collapse_step: step }, factor) {
      if (!measured.collapse_step) return null;
      if (step) return compared(measured.collapse_step, step, factor);
      return { ...compared(measured.collapse_step, Infinity, factor), predicted: "never" };
    },
  },
];

/** @returns {Point[]} */
export function pointsOf(plot, { cases, range_factors: factors }, scheme) {
  return cases.flatMap((run, index) => {
    const point = plot.point(run, run[scheme], plot.factor?.(factors), index);
    return point ? [{ ...point, run, index, quantity: plot.title }] : [];
  });
}

/** @param {Point[]} points */
export function drawPoints(chart, plot, points, { range_factors: factors }, colour) {
  const { guides, layout, top } = plot.axis ? diagonal(plot, points, plot.factor(factors), colour) : threshold(colour);
  const traces = [false, true].map((miss) => {
    const own = points.filter((point) => point.miss === miss);
    return {
      name: `${miss ? "misses" : "hits"} (${own.length})`,
      x: own.map(({ x }) => x),
      y: own.map(({ y }) => Math.min(y, top)),
      customdata: own.map(({ index }) => index),
      text: own.map(({ run, measured, predicted }) => [run.id, `measured: ${measured}`, `predicted: ${predicted}`].map(plainText).join("<br>")),
      hovertemplate: "%{text}<extra></extra>",
      mode: "markers",
      marker: { size: 9, symbol: miss ? "x" : "circle", color: faded(colour(miss ? "risk" : "sampling"), 0.8) },
    };
  });
  const quiet = guides.map((guide) => ({ mode: "lines", hoverinfo: "skip", showlegend: false, ...guide }));
  return chart.draw([...quiet, ...traces], { showlegend: true, hovermode: "closest", ...layout });
}

function diagonal({ axis }, points, factor, colour) {
  const values = points.flatMap(({ x, y }) => [x, y]).filter(Number.isFinite);
  const ends = [Math.min(...values) / 1.4, Math.max(...values) * 1.4];
  const edge = (scale) => ({ x: ends, y: ends.map((end) => end * scale), line: { width: 0 } });
  const scale = { type: "log", range: ends.map(Math.log10), tickvals: TICKS, tickformat: "~g" };
  return {
    guides: [
      edge(1 / factor),
      { ...edge(factor), fill: "tonexty", fillcolor: faded(colour("muted"), 0.12) },
      { ...edge(1), line: { color: colour("muted"), width: 1, dash: "dash" } },
    ],
    layout: { xaxis: { ...scale, title: `measured ${axis}` }, yaxis: { ...scale, title: `predicted ${axis}` } },
    top: ends[1] / 1.1,
  };
}

function threshold(colour) {
  return {
    guides: [{ x: [0, 0], y: [-0.5, 1.5], line: { color: colour("muted"), width: 1, dash: "dash" } }],
    layout: {
      xaxis: { title: "predicted stability margin", range: [LOWEST_MARGIN - 0.1, 1.1], tickformat: ".0%" },
      yaxis: { range: [-0.5, 1.5], tickvals: [0, 1], ticktext: ["held", "collapsed"], showgrid: false },
      margin: { l: 64 },
    },
    top: Infinity,
  };
}
