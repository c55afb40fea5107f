/** Why's charts, each as Plotly's traces and layout, and their numbers as rows. */

import { colour } from "../../lib/dom.js";
import { count, figure, percent } from "../../lib/format.js";
import { faded } from "../../lib/plot.js";

/** @import { Drawing, Trace } from "../../lib/plot.js" */
/** @import { Json } from "../../lib/types.js" */

/**
 * @typedef {{cause: string, kind: string, label: string, seconds: number, share: number}} Slice
 * @typedef {Record<string, Slice[]>} Time By side.
 * @typedef {{label: string, help: string, factor: number, speedup: number}} Step
 * @typedef {{format: string, peak: number, realised: number, steps: Step[]}} Waterfall
 * @typedef {{bin_tokens: number, trained: number[], dropped: number[]}} Lengths
 */

/** @type {Record<string, string>} */
const TIME_ROWS = {
  working: "Working",
  other_side: "The other side",
  stragglers: "Stragglers",
  staleness_limit: "Staleness limit",
  pushes: "Weight syncs",
  tool_waits: "Tool waits",
  kv_cache: "Full KV cache",
  overhead: "Step overhead",
  sandboxes: "Sandboxes",
  scoring: "Reward scoring",
};
/** @type {Record<string, string>} */
const KINDS = { working: "working", idle: "idle", thin: "busy, with a thin batch" };
/** @type {Record<string, string>} */
const SIDES = { samplers: "Samplers", trainer: "Trainer" };

const bars = { type: "bar", orientation: "h", cliponaxis: false };
const categories = { type: "category", autorange: "reversed", automargin: true, showgrid: false, nticks: 0, dtick: 1 };
/** @param {string} tone */
const hatched = (tone) => ({
  color: faded(tone, 0.15),
  pattern: { shape: "/", size: 5, solidity: 0.35, fgcolor: tone },
});
/** @param {Slice} slice */
const rowOf = ({ cause, kind }) => (kind === "working" ? "working" : cause in TIME_ROWS ? cause : "other_side");

/** Text to the right of each bar's end. @param {number[]} x @param {string[]} y @param {string[]} text */
function labels(x, y, text, more = {}) {
  const look = { mode: "text", textposition: "middle right", textfont: { color: colour("text") }, cliponaxis: false };
  return { x, y, text: text.map((each) => ` ${each}`), ...look, hoverinfo: "skip", showlegend: false, ...more };
}

/** @param {Time} time @returns {Drawing} */
export function timeChart(time) {
  const rows = Object.keys(TIME_ROWS).filter((row) =>
    [...time.samplers, ...time.trainer].some((slice) => rowOf(slice) === row),
  );
  const y = rows.map((row) => TIME_ROWS[row]);
  const traces = Object.keys(SIDES).flatMap((side) => {
    const xaxis = side === "trainer" ? "x2" : "x";
    const own = colour(side === "trainer" ? "training" : "sampling");
    /** @type {Trace} */
    const markers = { working: { color: own }, idle: { color: colour("floor") }, thin: hatched(own) };
    /** @param {string} kind */
    const shares = (kind) =>
      rows.map((row) => time[side].find((slice) => rowOf(slice) === row && slice.kind === kind)?.share ?? 0);
    const kinds = Object.keys(KINDS).filter((kind) => shares(kind).some(Boolean));
    const totals = rows.map((_, index) => kinds.reduce((sum, kind) => sum + shares(kind)[index], 0));
    const texts = totals.map((share) => (share >= 0.005 ? percent(share) : share ? "under 1%" : ""));
    const stack = kinds.map((kind) => {
      const name = `${SIDES[side]}, ${KINDS[kind]}`;
      return {
        ...bars,
        x: shares(kind),
        y,
        xaxis,
        name,
        marker: markers[kind],
        hovertemplate: `${name}: %{x:.1%}<extra></extra>`,
      };
    });
    return [...stack, labels(totals, y, texts, { xaxis })];
  });
  /** @param {string} title @param {number[]} domain */
  const axis = (title, domain) => ({
    title,
    domain,
    side: "top",
    range: [0, 1.2],
    showticklabels: false,
    showline: false,
    zeroline: true,
    zerolinecolor: colour("edge"),
  });
  const layout = { barmode: "stack", margin: { l: 8, r: 8, t: 24, b: 4 }, yaxis: categories };
  return [
    traces,
    { ...layout, xaxis: axis(SIDES.samplers, [0, 0.49]), xaxis2: { ...axis(SIDES.trainer, [0.51, 1]), anchor: "y" } },
  ];
}

/** @param {Time} time */
export function timeRows(time) {
  const rows = Object.entries(SIDES).flatMap(([side, name]) =>
    time[side].map((slice) => [name, KINDS[slice.kind], slice.label, slice.seconds, slice.share]),
  );
  return [["side", "state", "cause", "seconds a step", "share"], ...rows];
}

/** @param {Waterfall} waterfall @returns {Drawing} */
export function waterfallChart({ format, peak, realised, steps }) {
  /** @param {number} ratio */
  const times = (ratio) => `${ratio.toFixed(2)}×`;
  /** @param {string} label @param {number} speedup @param {string} help */
  const total = (label, speedup, help) => ({
    label,
    help,
    from: 0,
    to: speedup,
    text: times(speedup),
    colour: "sampling",
  });
  const parts = [
    total(`Peak of ${format}`, peak, "The datasheet's speed-up over BF16."),
    ...steps.map(({ label, help, factor, speedup }) => {
      const text = `× ${factor.toFixed(Math.abs(factor - 1) < 0.005 ? 3 : 2)}`;
      return { label, help, from: speedup / factor, to: speedup, text, colour: factor < 1 ? "floor" : "training" };
    }),
    total("Realised", realised, "Throughput over that of the same knobs in BF16."),
  ];
  /** @type {<T>(read: (part: (typeof parts)[0]) => T) => T[]} */
  const each = (read) => parts.map(read);
  const [y, ends] = [each(({ label }) => label), each(({ from, to }) => Math.max(from, to))];
  const colours = each((part) => colour(part.colour));
  const trace = {
    ...bars,
    y,
    base: each(({ from }) => from),
    x: each(({ from, to }) => to - from),
    marker: { color: colours, line: { color: colours, width: 1 } },
    hovertext: each(({ help }) => help),
    hoverinfo: "text",
  };
  const bf16 = {
    type: "line",
    layer: "below",
    x0: 1,
    x1: 1,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: colour("muted"), width: 1, dash: "dash" },
  };
  const xaxis = { range: [0, Math.max(...ends)], ticksuffix: "×" };
  return [
    [
      trace,
      labels(
        ends,
        y,
        each(({ text }) => text),
      ),
    ],
    { margin: { l: 8, r: 56, t: 4, b: 20 }, xaxis, yaxis: categories, shapes: [bf16] },
  ];
}

/** @param {Waterfall} waterfall */
export function waterfallRows({ peak, steps }) {
  return [
    ["step", "factor", "speed-up", "why"],
    ["Peak", null, peak, ""],
    ...steps.map(({ label, factor, speedup, help }) => [label, factor, speedup, help]),
  ];
}

/** @param {Json} memory @returns {Drawing} */
export function memoryChart({ gpu_gib: gpuGib, sampler_gib: sampler, trainer_gib: trainer }) {
  const parts = [
    ["weights", { color: colour("push") }, sampler.weights, trainer.weights],
    ["workspace", { color: colour("floor") }, sampler.workspace, 0],
    ["KV cache, peak", { color: colour("sampling") }, sampler.kv_peak, 0],
    ["KV cache, spare", { color: faded(colour("sampling"), 0.3) }, sampler.kv_spare, 0],
    ["gradients, optimizer", { color: colour("training") }, 0, trainer.optimizer],
    ["activations", { color: faded(colour("training"), 0.3) }, 0, trainer.activations],
  ];
  const y = ["Sampler", "Trainer"];
  const traces = parts.map(([name, marker, ...x]) => ({
    ...bars,
    name,
    marker,
    x,
    y,
    hovertemplate: `${name}: %{x:.1f} GiB<extra></extra>`,
  }));
  const limit = {
    type: "line",
    x0: gpuGib,
    x1: gpuGib,
    yref: "paper",
    y0: 0,
    y1: 1,
    line: { color: colour("risk"), width: 1.5, dash: "dash" },
  };
  const xaxis = {
    title: `GiB, of ${figure(gpuGib)} (dashed)`,
    range: [0, 1.02 * Math.max(gpuGib, trainer.weights + trainer.optimizer + trainer.activations)],
  };
  return [traces, { barmode: "stack", legend: { traceorder: "normal" }, shapes: [limit], xaxis, yaxis: categories }];
}

/** @param {Json} memory */
export function memoryNote({
  replicas,
  replica_gpus: gpus,
  trainer_gpus: trainerGpus,
  kv_peak_tokens: peak,
  kv_capacity_tokens: capacity,
}) {
  return (
    `${count(replicas, "replica")} of ${count(gpus, "GPU")}; the fullest cache reaches ${percent(peak / capacity)} of its ${figure(capacity)} tokens. ` +
    `The trainer has ${count(trainerGpus, "GPU")}.`
  );
}

/** @param {Lengths} lengths @returns {Drawing} */
export function lengthChart({ bin_tokens: binTokens, trained, dropped }) {
  const all = [...trained, ...dropped].reduce((sum, count) => sum + count);
  const x = trained.map((_, bin) => (bin + 0.5) * binTokens);
  /** @param {string} name @param {number[]} counts @param {Trace} marker */
  const trace = (name, counts, marker) => ({ type: "bar", name, x, y: counts.map((count) => count / all), marker });
  const traces = [
    trace("trained", trained, { color: colour("training") }),
    trace("dropped", dropped, hatched(colour("risk"))),
  ];
  const axes = {
    xaxis: { title: "length, tokens", hoverformat: ",.0f" },
    yaxis: { title: "of rollouts", tickformat: ".0%", hoverformat: ".1%" },
  };
  return [
    traces,
    {
      barmode: "stack",
      bargap: 0.08,
      showlegend: true,
      legend: { traceorder: "normal" },
      hovermode: "x unified",
      ...axes,
    },
  ];
}

/** @param {Lengths} lengths */
export function lengthRows({ bin_tokens: binTokens, trained, dropped }) {
  return [
    ["from, tokens", "trained", "dropped"],
    ...trained.map((count, bin) => [bin * binTokens + 1, count, dropped[bin]]),
  ];
}
