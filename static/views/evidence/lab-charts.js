/** The lab's figures, each as Plotly's traces and layout. */

import { colour } from "../../lib/dom.js";
import { decades, faded, plainText } from "../../lib/plot.js";
import { finalReward } from "./lab-study.js";
import { guide } from "./points.js";

/** @import { Drawing, Layout, Trace } from "../../lib/plot.js" */
/** @import { Json } from "../../lib/types.js" */

export const MEASURES = {
  kl: "KL",
  logprob_gap: "Gap",
  entropy: "Entropy",
  gradient_norm: "Gradient",
  effective_sample_share: "Samples",
};

const SHARE = { range: [0, 1.02] };
const LOG = { type: "log", exponentformat: "power", dtick: 1 };
/** @type {Record<string, Layout>} */
const AXES = {
  reward: { ...SHARE, title: "reward" },
  kl: { ...LOG, title: "KL per token" },
  logprob_gap: { ...LOG, title: "log-probability gap" },
  entropy: { title: "sampler's entropy, nats", rangemode: "tozero" },
  gradient_norm: { title: "gradient norm", rangemode: "tozero" },
  effective_sample_share: { ...SHARE, title: "effective sample share" },
};

/** Each source holds lists by name, and may be absent, or lack this one. @param {string} name @param {Json} sources @returns {Drawing} */
export function curveChart(name, { study, simulated, live }) {
  /** @type {Trace[]} */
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

/** @param {Json} source @param {string} name @param {string} label @param {Json} line @returns {Trace[]} */
function curve(source, name, label, line) {
  if (!source?.[name]) return [];
  const { step: x, [name]: y, [`${name}_low`]: low, [`${name}_high`]: high } = source;
  const middle = { x, y, name: label, mode: x.length > 1 ? "lines" : "markers", line: { width: 2, ...line } };
  if (!low) return [middle];
  const edge = { x, mode: "lines", line: { width: 0, color: line.color }, showlegend: false };
  const fill = { fill: "tonexty", fillcolor: faded(line.color, line.dash ? 0.1 : 0.2) };
  return [{ ...edge, y: low, name: `${label}, low` }, { ...edge, ...fill, y: high, name: `${label}, high` }, middle];
}

/** @param {Json[]} settings @param {Json} picked @returns {Drawing} */
export function agreementChart(settings, picked) {
  const points = settings.map((setting) => ({ ...finalReward(setting), setting }));
  const at = (/** @type {typeof points} */ own) => ({
    x: own.map(({ median }) => median),
    y: own.map(({ setting }) => setting.simulated.final_reward),
    mode: "markers",
  });
  const traces = [false, true].map((heldOut) => {
    const own = points.filter(({ setting }) => setting.held_out === heldOut);
    const hue = colour(heldOut ? "sampling" : "muted");
    const reach = (/** @type {"low" | "high"} */ end) => own.map((point) => Math.abs(point[end] - point.median));
    return {
      ...at(own),
      name: `${heldOut ? "held out" : "fitted"} (${own.length})`,
      customdata: own.map(({ setting }) => setting.name),
      text: own.map(({ setting }) => plainText(setting.name)),
      hovertemplate: "%{text}<br>measured: %{x:.2f}<br>predicted: %{y:.2f}<extra></extra>",
      error_x: { array: reach("high"), arrayminus: reach("low"), color: faded(hue, 0.35), thickness: 1, width: 0 },
      marker: { size: 8, color: hue, symbol: heldOut ? "circle" : "diamond-open" },
    };
  });
  const guides = [
    guide([0, 1], [0, 1]),
    {
      ...at(points.filter(({ setting }) => setting === picked)),
      marker: { size: 18, symbol: "circle-open", color: colour("text") },
    },
  ].map((each) => ({ ...each, hoverinfo: "skip", showlegend: false }));
  const axis = (/** @type {string} */ kind) => ({ title: `${kind} final reward`, range: [-0.04, 1.04] });
  return [
    [...guides, ...traces],
    { showlegend: true, hovermode: "closest", xaxis: axis("measured"), yaxis: axis("predicted") },
  ];
}
