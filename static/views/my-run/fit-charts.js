/** The log's curves over the simulated ones. The simulated ones follow the knobs, so they answer "what if". */

import { colour, element } from "../../lib/dom.js";
import { chart, faded } from "../../lib/plot.js";
import { detail } from "../../lib/sections.js";

/** @import { Json, Result } from "../../lib/types.js" */
/** @typedef {{x: number[], y: (number | null)[]}} Curve */
/** @typedef {{title: string, unit: string, lines: string[][], unfitted?: boolean, note?: string}} Spec */

const HEIGHT_PX = 184;
const MAX_REACH_STEPS = 20;
const MAX_PLAIN_STEPS = 60; // Past this, long and short steps would blur into a block, so lines are smoothed.
const KEY =
  "Dots and thin lines are the log, broad lines the simulation with the present knobs, and dashed ones the unfitted model. " +
  "A long log's lines are smoothed.";

/** Each line is a field, its colour, and its name where a chart has several. @type {Spec[]} */
const CHARTS = [
  { title: "Step time", unit: "s", lines: [["step_time_s", "text"]], unfitted: true },
  {
    title: "Parts of a step",
    unit: "s",
    lines: [
      ["generation_s", "sampling", "sampling"],
      ["train_s", "training", "training"],
      ["sync_s", "push", "weight sync"],
      ["waiting_s", "floor", "trainer's wait"],
    ],
  },
  { title: "KL", unit: "per token", lines: [["kl", "risk"]], unfitted: true },
  { title: "Log-probability gap", unit: "per token", lines: [["logprob_gap", "risk"]], unfitted: true },
  {
    title: "Reward",
    unit: "reward",
    lines: [["reward", "training"]],
    note: "Not fitted: the simulated curve is a typical run's.",
  },
  { title: "Response length", unit: "tokens", lines: [["mean_response_tokens", "sampling"]] },
  { title: "Staleness", unit: "steps", lines: [["mean_staleness", "warning"]] },
  { title: "Entropy", unit: "nats", lines: [["entropy", "text"]] },
  { title: "Gradient norm", unit: "norm", lines: [["gradient_norm", "text"]] },
];

export function fitCharts() {
  const figures = CHARTS.map((spec) => {
    const legend = element("ul", { class: "legend detail" });
    const note = element("div", {}, legend, detail(spec.note ?? ""));
    return { spec, legend, ...chart(spec.title, { height: HEIGHT_PX, note }) };
  });
  const grid = element("div", { class: "curves" }, ...figures.map(({ node }) => node));
  return {
    node: element("div", { class: "stack" }, grid, detail(KEY)),
    /** @param {Json} report @param {Result} result */
    draw(report, result) {
      for (const { spec, legend, node, draw } of figures) {
        const lines = spec.lines.filter(([field]) => field in report.series);
        node.hidden = lines.length === 0;
        if (node.hidden) continue;
        const alarm = report.alarms.find((/** @type {Json} */ { signal }) => signal === lines[0][0]);
        node.style.order = alarm ? "-1" : "";
        legend.replaceChildren(...lines.filter(([, , name]) => name).map(([, hue, name]) => swatch(hue, name)));
        draw(
          lines.flatMap((line) => tracesOf(spec, line, report, result)),
          layoutOf(spec, alarm),
        );
      }
    },
  };
}

/** @param {string} hue @param {string} name */
function swatch(hue, name) {
  const square = element("i");
  square.style.background = colour(hue);
  return element("li", {}, square, name);
}

/** @param {Spec} spec @param {string[]} line @param {Json} report @param {Result} result @returns {Json[]} */
function tracesOf(spec, [field, hue, part], report, result) {
  const steps = report.series.step;
  const named = (/** @type {string} */ kind) => ({ name: part ? `${part}, ${kind}` : kind, mode: "lines" });
  const model = simulated(field, steps, result);
  const unfitted = spec.unfitted && level(steps, report.unfitted[field]);
  const logged = { x: steps, y: report.series[field], ...named("logged") };
  const [line, pale] = [{ color: colour(hue), width: 1.25 }, faded(colour(hue), 0.35)];
  const isLong = steps.length > MAX_PLAIN_STEPS;
  return [
    unfitted && { ...unfitted, ...named("unfitted"), line: { color: colour("muted"), width: 1, dash: "dash" } },
    model && { ...(isLong ? smoothed(model) : model), ...named("simulated"), line: { color: pale, width: 4 } },
    isLong && { ...logged, mode: "markers", marker: { color: pale, size: 3 } },
    isLong && { ...smoothed(logged), ...named("logged, smoothed"), line, hoverinfo: "skip" },
    !isLong && { ...logged, mode: "lines+markers", connectgaps: true, line, marker: { size: 5 } },
  ].filter(Boolean);
}

/**
 * The simulation's own curve where it covers the log's steps, and otherwise its steady level.
 * @param {string} field
 * @param {number[]} steps
 * @param {Result} result
 */
function simulated(field, steps, { series, summary }) {
  const [first, last] = [Math.max(steps[0], 1), steps[steps.length - 1]];
  if (series[field] && first < last && last <= series.step.length)
    return { x: series.step.slice(first - 1, last), y: series[field].slice(first - 1, last) };
  return level(steps, summary[field] ?? series[field]?.at(-1));
}

/** Weighted by a triangle, which lets less of a schedule's rhythm through than a plain mean. @param {Curve} curve */
function smoothed({ x, y }) {
  const reach = Math.min(Math.ceil(y.length / 25), MAX_REACH_STEPS);
  const meanAround = (/** @type {number} */ centre) => {
    let [sum, weights] = [0, 0];
    for (let at = Math.max(0, centre - reach); at <= Math.min(y.length - 1, centre + reach); at++) {
      const weight = y[at] === null ? 0 : reach + 1 - Math.abs(at - centre);
      [sum, weights] = [sum + weight * (y[at] ?? 0), weights + weight];
    }
    return weights ? sum / weights : null;
  };
  return { x, y: y.length > 2 ? [...y.keys()].map(meanAround) : y };
}

/** @param {number[]} steps @param {number | undefined} value */
const level = (steps, value) =>
  value !== undefined && { x: [steps[0] - 0.5, steps[steps.length - 1] + 0.5], y: [value, value] };

/** @param {Spec} spec @param {Json} alarm */
function layoutOf({ unit }, alarm) {
  const isLog = ["kl", "logprob_gap"].includes(alarm?.signal);
  const at = { x0: alarm?.since_step, x1: alarm?.since_step, yref: "paper", y0: 0, y1: 1 };
  const place = { textposition: "end", textangle: 0, xanchor: "right", yanchor: "top" };
  const label = { text: "it begins ", ...place, font: { color: colour("text") } };
  const scale = isLog ? { type: "log", tickformat: ".2~g", nticks: 4 } : { rangemode: "tozero" };
  return {
    hovermode: "x unified",
    xaxis: { title: "step" },
    yaxis: { title: unit, hoverformat: ".3~g", exponentformat: "none", automargin: true, ...scale },
    shapes: alarm ? [{ type: "line", ...at, label, line: { color: colour("risk"), width: 1.5, dash: "dot" } }] : [],
  };
}
