/** Reward, mismatch and drift. Their vertical ranges move in coarse steps, so that a drag moves only the curves. */

import { element } from "../dom.js";
import { percent, roundUp, timeUnit } from "../format.js";
import { faded } from "../plot.js";

export const CAUSES = [
  { key: "mismatch_floor", label: "engine floor", colour: "floor" },
  { key: "mismatch_weights", label: "weights", colour: "push" },
  { key: "mismatch_activations", label: "activations", colour: "sampling" },
  { key: "mismatch_gradient", label: "gradient", colour: "training" },
  { key: "mismatch_step_size", label: "step size", colour: "risk" },
  { key: "mismatch_staleness", label: "staleness", colour: "warning" },
];

const MAX_POINTS = 200; // More than a chart this wide can show.

/** Each chart is Plotly's traces and layout. @param {"step"|"time"} rewardAxis */
export function rewardChart(series, summary, rewardAxis, colour) {
  const unit = timeUnit(series.time_s.at(-1));
  const byTime = rewardAxis === "time";
  const x = byTime ? series.time_s.map((seconds) => seconds / unit.seconds) : series.step;
  const collapse = series.step.findIndex((step) => step >= (summary.collapse_step ?? Infinity));
  const side = collapse > 0.8 * x.length ? "left" : "right";
  const at = collapse < 0 ? [] : [x[collapse], x[collapse]];
  return framed({
    traces: [
      ...banded(x, series, "reward", colour("training")),
      rule(at, [0.95, 0], " collapse ", `bottom ${side}`, colour),
    ],
    x: across(x, byTime ? `wall time, ${unit.name}` : "step"),
    y: { title: "reward", range: [0, 1], hoverformat: ".3f" },
  });
}

export function mismatchChart(series, summary, colour) {
  const total = series.step.map((_, index) => CAUSES.reduce((sum, { key }) => sum + series[key][index], 0));
  const highest = Math.max(...total);
  // A threshold far above would flatten the stack, so it is then named at the top edge instead.
  const far = summary.critical_mismatch > 12 * highest;
  const level = far ? 12 * highest : summary.critical_mismatch;
  const label = far
    ? ` critical is at ${summary.critical_mismatch.toPrecision(2)}, off the chart`
    : " critical: half of the runs collapse";
  const traces = CAUSES.map((cause) => ({
    x: series.step,
    y: series[cause.key],
    name: cause.label,
    stackgroup: "mismatch",
    mode: "none",
    fillcolor: faded(colour(cause.colour), 0.7),
  }));
  const line = rule([0, series.step.at(-1)], [level, level], label, "top right", colour);
  return framed({
    traces: [...traces, far ? { ...line, mode: "text" } : line],
    x: across(series.step, "step"),
    y: {
      title: "harm-weighted KL",
      range: [0, roundUp(1.12 * Math.max(highest, level), [1, 1.5, 2, 3, 5, 7])],
      hoverformat: ".3~g",
    },
  });
}

export function driftChart(series, colour) {
  const top = Math.max(...series.drift_high) > 1.5 ? 8 : 1.5;
  const tippingPoint = rule([0, series.step.at(-1)], [1, 1], " tipping point", "top right", colour);
  return framed({
    traces: [...banded(series.step, series, "drift", colour("risk")), tippingPoint],
    x: across(series.step, "step"),
    y: { title: "drift", range: [0, top], hoverformat: ".3~g" },
  });
}

const across = (x, title) => ({ title, range: [0, x.at(-1)], hoverformat: ".4~g" });

function framed({ traces, x, y }) {
  // A known type, a fixed angle and free overflow spare Plotly from measuring each label.
  const quick = { type: "linear", tickangle: 0, ticklabeloverflow: "allow" };
  return [traces, { hovermode: "x unified", xaxis: { ...quick, ...x }, yaxis: { ...quick, ...y } }];
}

function banded(x, series, name, colour) {
  const edge = { x, mode: "lines", line: { width: 0, color: colour } };
  return [
    { ...edge, y: series[`${name}_low`], name: "10th percentile" },
    { ...edge, y: series[`${name}_high`], name: "90th percentile", fill: "tonexty", fillcolor: faded(colour, 0.18) },
    { x, y: series[name], name: "median", mode: x.length > 1 ? "lines" : "markers", line: { color: colour, width: 2 } },
  ];
}

/** A dashed line, labelled at its first point. As a trace it redraws faster than a shape and an annotation. */
function rule(x, y, label, textposition, colour) {
  const line = { color: colour("risk"), width: 1.5, dash: "dash" };
  return {
    x,
    y,
    text: [label, ""],
    textposition,
    textfont: { color: colour("text") },
    mode: "lines+text",
    line,
    hoverinfo: "skip",
  };
}

/** Averages runs of steps, since picking single ones would alias the sawtooth of rare pushes. */
export function thin(series) {
  const stride = Math.ceil(series.step.length / MAX_POINTS);
  const thinned = Object.entries(series).map(([name, values]) => {
    const points = [];
    for (let start = 0; start < values.length; start += stride) {
      const run = values.slice(start, start + stride);
      points.push(name.startsWith("mismatch") ? run.reduce((sum, value) => sum + value) / run.length : run.at(-1));
    }
    return [name, points];
  });
  return Object.fromEntries(thinned);
}

export function causeLegend(series, colour) {
  const sums = CAUSES.map(({ key }) => series[key].reduce((sum, value) => sum + value));
  const total = sums.reduce((sum, value) => sum + value);
  return CAUSES.map((cause, index) => {
    const swatch = element("i");
    swatch.style.background = faded(colour(cause.colour), 0.7);
    return element("li", {}, swatch, `${cause.label} ${percent(sums[index] / total)}`);
  });
}
