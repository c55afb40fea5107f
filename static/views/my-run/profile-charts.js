/** A profile's figures. Any term may be absent, and its details are whatever a file held. */

import { colour } from "../../lib/dom.js";
import { figure, percent } from "../../lib/format.js";
import { decades } from "../../lib/plot.js";

/** @import { Layout, Trace } from "../../lib/plot.js" */
/** @import { Json } from "../../lib/types.js" */
/** @typedef {ReturnType<typeof measurementsOf>} Measured */
/** @typedef {(measured: Measured, part: string) => {traces: Trace[], layout: Layout, caption: string}} Build */

const HUES = ["sampling", "training", "push", "risk", "warning", "text"];
const SYMBOLS = ["circle", "square", "diamond", "triangle-up", "triangle-down", "x"];
const DASHES = ["solid", "dot", "dashdot", "longdash", "solid", "dot"];

/** @param {string} title @param {Trace[]} traces */
function logAxis(title, traces) {
  const range = decades(traces.flatMap(({ y }) => y));
  const minor = { showgrid: false, ticks: "outside", ticklen: 2 };
  return { title, type: "log", range, dtick: 1, exponentformat: "power", minor, hoverformat: ".3~g" };
}

/** @param {Json} profile @param {Record<string, string>} formats Their labels, by name. */
export function measurementsOf({ terms, details }, formats) {
  /** @param {unknown} list @returns {number[] | null} */
  const numbers = (list) => (Array.isArray(list) && list.length && list.every(Number.isFinite) ? list : null);
  return {
    formats: Object.entries(formats),
    term: (/** @type {string} */ name) => terms[name] ?? null,
    /** @param {string} part @param {string} name */
    detail: (part, name) => numbers(details?.[part]?.[name]),
  };
}

/**
 * For each format that has any of the terms, a group of points with their intervals.
 * @param {Measured} measured
 * @param {{name: string, term: string, hue: string}[]} series
 */
function byFormat(measured, series, formats = measured.formats) {
  const present = formats.filter(([format]) => series.some(({ term }) => measured.term(`${format}.${term}`) !== null));
  const traces = series.map(({ name, term, hue }, index) => {
    const names = present.map(([format]) => `${format}.${term}`);
    const y = names.map(measured.term);
    const reach = (/** @type {number} */ end) =>
      names.map((each, at) => Math.abs((measured.detail("intervals", each)?.[end] ?? y[at]) - y[at]));
    const error_y = {
      array: reach(1),
      arrayminus: reach(0),
      symmetric: false,
      color: colour(hue),
      thickness: 1.5,
      width: 0,
    };
    const marker = { color: colour(hue), symbol: SYMBOLS[index], size: 7 };
    return {
      name,
      x: present.map(([, label]) => label.replace(" ", "<br>")),
      y,
      error_y,
      marker,
      mode: "markers",
      cliponaxis: false,
    };
  });
  return traces.filter(({ y }) => y.some((value) => value !== null));
}

const grouped = (/** @type {Layout} */ yaxis) => ({
  scattermode: "group",
  scattergap: 0.5,
  xaxis: { type: "category", nticks: 0, automargin: true },
  yaxis,
});
const bars = (/** @type {Trace[]} */ traces) =>
  traces.some(({ error_y }) => error_y.array.some(Boolean)) ? " Bars are 95% intervals." : "";

/** @type {Build} */
function formatsChart(measured) {
  const traces = byFormat(measured, [
    { name: "weights", term: "weights_kl", hue: "push" },
    { name: "activations", term: "activations_kl", hue: "sampling" },
    { name: "both, on both sides", term: "both_sides_kl", hue: "training" },
  ]);
  const floor = measured.term("floor.kl");
  const above = floor === null ? "" : ` above the engine floor of ${figure(floor)},`;
  const caption = `KL per token${above} with the experts quantized in the sampler, or on both sides.${bars(traces)}`;
  return { traces, layout: grouped(logAxis("KL per token", traces)), caption };
}

/** @type {Build} */
function correctionsChart(measured) {
  const corrections = [
    { name: "QUADS", term: "quads.activations_kl", hue: "sampling" },
    { name: "ResQ", term: "resq.activations_kl", hue: "training" },
    { name: "outlier fallback", term: "outlier_fallback.activations_kl", hue: "push" },
    { name: "macro-block", term: "macro_block_scaling.activations_kl", hue: "warning" },
  ];
  const corrected = measured.formats.filter(([format]) =>
    corrections.some(({ term }) => measured.term(`${format}.${term}`) !== null),
  );
  const traces = byFormat(
    measured,
    [{ name: "none", term: "activations_kl", hue: "muted" }, ...corrections],
    corrected,
  );
  const caption = `What is left of the activations' error under each correction.${bars(traces)}`;
  return { traces, layout: grouped({ title: "KL per token", rangemode: "tozero", hoverformat: ".3~g" }), caption };
}

/** @type {Build} */
function layersChart(measured, part) {
  const isFlips = part === "routing_flips";
  const lines = measured.formats
    .filter(([format]) => measured.term(`${format}.weights_kl`) !== null)
    .map(([format, name], index) => [
      name,
      `${format}.${part}`,
      HUES[index % HUES.length],
      DASHES[index % DASHES.length],
    ]);
  const traces = [...lines, ["BF16 floor", isFlips ? "floor.routing_flips" : "floor", "floor", "dash"]]
    .map(([name, key, hue, dash]) => ({
      name,
      y: measured.detail("by_layer", key) ?? [],
      line: { color: colour(hue), dash, width: 2 },
    }))
    .filter(({ y }) => y.length)
    .map((trace) => ({
      ...trace,
      x: [...trace.y.keys()],
      mode: trace.y.length > 1 ? "lines" : "markers",
    }));
  const yaxis = isFlips
    ? { title: "tokens with other experts", tickformat: ".0%", rangemode: "tozero" }
    : logAxis("relative squared error", traces);
  const caption = isFlips
    ? "The share of tokens that the sampler and the trainer route to different experts."
    : "The hidden state after each layer against the BF16 trainer's, so errors of earlier layers carry on.";
  return { traces, layout: { hovermode: "x unified", xaxis: { title: "layer, from 0" }, yaxis }, caption };
}

/** @type {Build} */
function splitChart(measured) {
  const x = ["weights", "activations"];
  const read = (/** @type {string} */ part) => x.map((operand) => measured.term(`mxfp4.split.${operand}.${part}`));
  const parts = [
    ["scale bias", "scale_bias", "push"],
    ["deadzone", "deadzone", "warning"],
    ["grid noise", "grid_noise", "sampling"],
    ["total", "total", "floor"],
  ];
  const traces = parts
    .map(([name, part, hue]) => ({ name, x, y: read(part), type: "bar", marker: { color: colour(hue) } }))
    .filter(({ y }) => y.some((value) => value !== null));
  const caption =
    "Scale bias comes from power-of-two scales, the deadzone from small values that become 0, and grid noise from rounding the rest. " +
    "They can cancel, so a part may exceed the total.";
  return { traces, layout: { bargap: 0.4, yaxis: { title: "relative squared error", hoverformat: ".3~g" } }, caption };
}

/** @type {Record<string, string>} */
const GRADIENT_PARTS = {
  error:
    "What each backward mode adds to the exact gradient of the same quantized forward pass, which dequantized computes.",
  bias: "The distance from the unquantized model's gradient that sequences share, which a larger batch does not average away.",
  variance: "The distance from the unquantized model's gradient that a larger batch averages away.",
};

/** @type {Build} */
function gradientChart(measured, part) {
  const modes = [
    ["quantized", "risk"],
    ["bf16", "sampling"],
    ["dequantized", "training"],
  ];
  const traces = byFormat(
    measured,
    modes.map(([mode, hue]) => ({ name: mode, term: `backward_${mode}.${part}`, hue })),
  );
  const layout = grouped({ title: "relative squared error", rangemode: "tozero", hoverformat: ".3~g" });
  return { traces, layout, caption: GRADIENT_PARTS[part] + bars(traces) };
}

/** @type {Build} */
function leakChart(measured) {
  const traces = [
    ["per-tensor scale", "per_tensor", "risk"],
    ["per-token scale", "per_token", "training"],
  ]
    .map(([name, key, hue], index) => ({
      name,
      y: measured.detail("leak", key) ?? [],
      marker: { color: colour(hue), symbol: SYMBOLS[index] },
    }))
    .filter(({ y }) => y.length)
    .map((trace) => ({ ...trace, x: trace.y.map((_, index) => index + 1), mode: "markers", cliponaxis: false }));
  const found = traces.map(({ name, y }) => {
    const moved = y.filter((change) => change !== 0);
    const most = figure(moved.reduce((highest, change) => Math.max(highest, change), 0));
    return ` Under a ${name}, ${moved.length ? `${percent(moved.length / y.length)} of them moved, by up to ${most} nats` : "none moved"}.`;
  });
  const layout = {
    xaxis: { title: "position of the earlier token" },
    yaxis: { title: "change in log-probability", rangemode: "tozero", hoverformat: ".3~g" },
  };
  return {
    traces,
    layout,
    caption: `Only the tokens after these were replaced, with NVFP4 activations.${found.join("")}`,
  };
}

/** @type {{title: string, build: Build, choices?: Record<string, string>}[]} */
export const FIGURES = [
  { title: "Formats side by side", build: formatsChart },
  {
    title: "Error by layer",
    build: layersChart,
    choices: { weights: "Weights", activations: "Activations", routing_flips: "Routing" },
  },
  { title: "MXFP4's error in three parts", build: splitChart },
  { title: "Gradient error", build: gradientChart, choices: { error: "Added", bias: "Bias", variance: "Variance" } },
  { title: "Later tokens' effect on earlier ones", build: leakChart },
  { title: "Corrections", build: correctionsChart },
];
