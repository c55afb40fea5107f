/** Reward, mismatch and drift, with Plotly. No text from a user reaches it. */

import { byId, element, fontFamily, palette } from "./dom.js";
import { percent, timeUnit } from "./format.js";

export const CAUSES = [
  { key: "mismatch_floor", label: "engine floor", colour: "floor" },
  { key: "mismatch_weights", label: "weights", colour: "push" },
  { key: "mismatch_activations", label: "activations", colour: "sampling" },
  { key: "mismatch_gradient", label: "gradient", colour: "training" },
  { key: "mismatch_staleness", label: "staleness", colour: "warning" },
];

const MAX_POINTS = 200; // More than a chart this wide can show.
const OPTIONS = { displayModeBar: false, showSendToCloud: false, showTips: false };

/** @param {object} result @param {"step"|"time"} rewardAxis */
export function drawCharts(result, rewardAxis) {
  const colour = palette();
  const series = thin(result.series);
  const charts = {
    reward: rewardChart(series, result.summary, rewardAxis, colour),
    mismatch: mismatchChart(series, result.summary, colour),
    drift: driftChart(series, colour),
  };
  const font = { family: fontFamily(), size: 11, color: colour("muted") };
  for (const [name, { traces, x, y, notes = [] }] of Object.entries(charts)) {
    const node = byId(`${name}-chart`);
    const axis = { gridcolor: colour("line"), zeroline: false, type: "linear" };
    const layout = {
      width: node.clientWidth,
      height: node.clientHeight,
      margin: { l: 56, r: 12, t: 8, b: 36 },
      font,
      paper_bgcolor: colour("page"),
      plot_bgcolor: colour("page"),
      showlegend: false,
      hovermode: "x unified",
      hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("edge"), font: { ...font, color: colour("text") } },
      dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom", // A finger must be able to scroll.
      uirevision: x.title.text,
      xaxis: { ...axis, showgrid: false, showline: true, linecolor: colour("edge"), nticks: 6, ...x },
      yaxis: { ...axis, nticks: 6, ticklabelstandoff: 4, ...y },
    };
    Plotly.react(node, [...traces, ...notes], layout, OPTIONS);
  }
  showCauses(result.series, colour);
}

function rewardChart(series, summary, rewardAxis, colour) {
  const unit = timeUnit(series.time_s.at(-1));
  const byTime = rewardAxis === "time";
  const x = byTime ? series.time_s.map((seconds) => seconds / unit.seconds) : series.step;
  const collapse = series.step.findIndex((step) => step >= (summary.collapse_step ?? Infinity));
  const side = collapse > x.length / 2 ? "left" : "right";
  return {
    traces: banded(x, series, "reward", colour("training")),
    notes: collapse < 0 ? [] : [rule([x[collapse], x[collapse]], [0.95, 0], " collapse ", `bottom ${side}`, colour)],
    x: across(x, byTime ? `wall time, ${unit.name}` : "step"),
    y: { title: title("reward"), range: [0, 1], hoverformat: ".3f" },
  };
}

function mismatchChart(series, summary, colour) {
  const total = series.step.map((_, index) => CAUSES.reduce((sum, { key }) => sum + series[key][index], 0));
  const highest = Math.max(...total);
  // A threshold far above would flatten the stack, so it is then named at the top edge instead.
  const far = summary.critical_mismatch > 12 * highest;
  const level = far ? 12 * highest : summary.critical_mismatch;
  const label = far ? ` critical is at ${summary.critical_mismatch.toPrecision(2)}, off the chart` : " critical: half of the runs collapse";
  const traces = CAUSES.filter(({ key }) => series[key].some(Boolean)).map((cause) => ({
    x: series.step,
    y: series[cause.key],
    name: cause.label,
    stackgroup: "mismatch",
    mode: "none",
    fillcolor: faded(colour(cause.colour), 0.7),
  }));
  const line = rule([0, series.step.at(-1)], [level, level], label, "top right", colour);
  return {
    traces,
    notes: [far ? { ...line, mode: "text" } : line],
    x: across(series.step, "step"),
    y: { title: title("harm-weighted KL"), range: [0, 1.15 * Math.max(highest, level)], hoverformat: ".3~g" },
  };
}

function driftChart(series, colour) {
  const top = Math.min(8, Math.max(1.25, 1.1 * Math.max(...series.drift_high)));
  return {
    traces: banded(series.step, series, "drift", colour("risk")),
    notes: [rule([0, series.step.at(-1)], [1, 1], " tipping point", "top right", colour)],
    x: across(series.step, "step"),
    y: { title: title("drift"), range: [0, top], hoverformat: ".3~g" },
  };
}

const title = (text) => ({ text, standoff: 6, font: { size: 11 } });
const across = (x, text) => ({ title: title(text), range: [0, x.at(-1)], hoverformat: ".4~g" });
const faded = (hex, opacity) => hex + Math.round(255 * opacity).toString(16).padStart(2, "0");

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
  return { x, y, text: [label, ""], textposition, textfont: { color: colour("text") }, mode: "lines+text", line, hoverinfo: "skip" };
}

/** Averages runs of steps, since picking single ones would alias the sawtooth of rare pushes. */
function thin(series) {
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

function showCauses(series, colour) {
  const sums = CAUSES.map(({ key }) => series[key].reduce((sum, value) => sum + value));
  const total = sums.reduce((sum, value) => sum + value);
  const items = CAUSES.map((cause, index) => {
    const swatch = element("i");
    swatch.style.background = faded(colour(cause.colour), 0.7);
    return element("li", {}, swatch, `${cause.label} ${percent(sums[index] / total)}`);
  });
  byId("causes").replaceChildren(...items);
}
