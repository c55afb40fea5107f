/** The Lab view's figures, each as Plotly's traces and layout. */

import { faded, plainText } from "../plot.js";
import { finalReward } from "./lab-study.js";

export const MEASURES = { kl: "KL", logprob_gap: "Gap", entropy: "Entropy", gradient_norm: "Gradient", effective_sample_share: "Samples" };

const SHARE = { range: [0, 1.02] };
const LOG = { type: "log", exponentformat: "power", dtick: 1 };
const AXES = {
  reward: { ...SHARE, title: "reward" },
  kl: { ...LOG, title: "KL per token" },
  logprob_gap: { ...LOG, title: "log-probability gap" },
  entropy: { title: "sampler's entropy, nats", rangemode: "tozero" },
  gradient_norm: { title: "gradient norm", rangemode: "tozero" },
  effective_sample_share: { ...SHARE, title: "effective sample share" },
};

/** Each source holds lists by name, and may be absent, or lack this one. */
export function curveChart(name, { study, simulated, live }, colour) {
  const traces = [
    ...curve(study, name, "study", { color: colour("training") }),
    ...curve(simulated, name, "simulator", { color: colour("muted"), dash: "dash" }),
    ...curve(live, name, "this run", { color: colour("push") }).map((trace) => ({ ...trace, mode: "lines+markers" })),
  ];
  const steps = (study ?? simulated)?.step ?? [1];
  const xaxis = { title: "step", range: [0, steps.at(-1) + steps[0]] };
  const layout = { showlegend: true, legend: { traceorder: "normal" }, hovermode: "x unified" };
  const range = AXES[name].type === "log" && { range: decades(traces.flatMap(({ y }) => y)) };
  return [traces, { ...layout, xaxis, yaxis: { ...AXES[name], ...range, hoverformat: ".3~g" } }];
}

/** Whole ones, so that a flat curve has ticks and looks flat. */
function decades(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  return powers.length ? [Math.floor(Math.min(...powers)) - 0.05, Math.ceil(Math.max(...powers)) + 0.05] : [-3, 0];
}

function curve(source, name, label, line) {
  if (!source?.[name]) return [];
  const { step: x, [name]: y, [`${name}_low`]: low, [`${name}_high`]: high } = source;
  const middle = { x, y, name: label, mode: x.length > 1 ? "lines" : "markers", line: { width: 2, ...line } };
  if (!low) return [middle];
  const edge = { x, mode: "lines", line: { width: 0, color: line.color }, showlegend: false };
  const fill = { fill: "tonexty", fillcolor: faded(line.color, line.dash ? 0.1 : 0.2) };
  return [{ ...edge, y: low, name: `${label}, low` }, { ...edge, ...fill, y: high, name: `${label}, high` }, middle];
}

export function agreementChart(settings, picked, colour) {
  const points = settings.map((setting, index) => ({ ...finalReward(setting), setting, index }));
  const at = (own) => ({ x: own.map(({ median }) => median), y: own.map(({ setting }) => setting.simulated.final_reward), mode: "markers" });
  const traces = [false, true].map((heldOut) => {
    const own = points.filter(({ setting }) => setting.held_out === heldOut);
    const hue = colour(heldOut ? "sampling" : "muted");
    const reach = (end) => own.map((point) => Math.abs(point[end] - point.median));
    return {
      ...at(own),
      name: `${heldOut ? "held out" : "fitted"} (${own.length})`,
      customdata: own.map(({ index }) => index),
      text: own.map(({ setting }) => plainText(setting.name)),
      hovertemplate: "%{text}<br>measured: %{x:.2f}<br>predicted: %{y:.2f}<extra></extra>",
      error_x: { array: reach("high"), arrayminus: reach("low"), color: faded(hue, 0.35), thickness: 1, width: 0 },
      marker: { size: 8, color: hue, symbol: heldOut ? "circle" : "diamond-open" },
    };
  });
  const guides = [
    { x: [0, 1], y: [0, 1], mode: "lines", line: { color: colour("muted"), width: 1, dash: "dash" } },
    { ...at(points.filter(({ setting }) => setting === picked)), marker: { size: 18, symbol: "circle-open", color: colour("text") } },
  ].map((guide) => ({ ...guide, hoverinfo: "skip", showlegend: false }));
  const axis = (kind) => ({ title: `${kind} final reward`, range: [-0.04, 1.04] });
  return [[...guides, ...traces], { showlegend: true, hovermode: "closest", xaxis: axis("measured"), yaxis: axis("predicted") }];
}
