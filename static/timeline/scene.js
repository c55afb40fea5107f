/** A result's timeline as rows of slices, each of which can explain itself. No DOM. */

import { figure, percent, timeUnit } from "../lib/format.js";

const VERSION_COLOURS = 4;
const WAITS = {
  sampling: "for sampling",
  stragglers: "for stragglers",
  staleness_limit: "with a batch ready, for older groups that the staleness limit puts first",
  pushes: "for the last weight sync",
  tool_waits: "for rollouts that wait on tools",
  kv_cache: "for room in the KV cache",
  sandboxes: "for rollouts that wait for a sandbox",
  scoring: "for reward scoring",
};

/**
 * @typedef {object} Slice
 * @property {number} startS
 * @property {number} endS
 * @property {string} [colour] Idle time has none.
 * @property {string[]} [captions] The first that fits is shown.
 * @property {number[][]} [spans] A rollout's stays in a batch. They take their periods' colours, unless it has one.
 * @property {() => string[]} explain A title, and lines under it.
 *
 * @typedef {{startS: number, endS: number, periods: object[], lanes: Slice[][], tracks: Record<string, Slice[]>}} Scene
 */

/** @returns {Scene} */
export function buildScene(timeline) {
  const periods = samplingPeriods(timeline);
  const lanes = [];
  for (const rollout of timeline.rollouts) (lanes[rollout.lane] ??= []).push(rolloutSlice(rollout, timeline.end_s));
  const visible = (slices) => slices.filter(({ startS, endS }) => endS > Math.max(startS, timeline.start_s) && startS < timeline.end_s);
  const tracks = {
    Samplers: visible(samplerSlices(periods, timeline)),
    Syncs: visible(pushSlices(timeline)),
    Trainer: visible(trainerSlices(timeline)),
  };
  return { startS: timeline.start_s, endS: timeline.end_s, periods, lanes, tracks };
}

export function duration(seconds) {
  if (seconds < 1) return `${figure(1000 * seconds)} ms`;
  const unit = timeUnit(seconds);
  return `${figure(seconds / unit.seconds)} ${unit.name}`;
}

const whole = new Intl.NumberFormat("en-US").format;
const steps = (count) => `${figure(count)} step${count === 1 ? "" : "s"}`;

/** @param {string} title @param {string[]} lines @returns {Slice} */
function slice(startS, endS, title, lines, look = {}) {
  return { startS, endS, ...look, explain: () => [`${title}, ${duration(endS - startS)}`, ...lines] };
}

/** The times at which the samplers could run, each with the version that they held. */
function samplingPeriods(timeline) {
  const colocatedSteps = timeline.steps.filter((step) => step.pauses_samplers);
  const pauses = [...timeline.pushes, ...colocatedSteps.map((step) => ({ ...step, end_s: step.packed_s }))];
  const found = [];
  let [startS, version] = [timeline.start_s, timeline.first_version];
  for (const pause of pauses.sort((a, b) => a.start_s - b.start_s)) {
    const nextPush = timeline.pushes.find((push) => push.start_s >= pause.start_s);
    const idleS = Math.min(pause.start_s, nextPush?.samplers_idle_from_s ?? Infinity);
    if (pause.start_s > startS) found.push({ startS, endS: pause.start_s, idleS: Math.max(startS, idleS), version });
    [startS, version] = [Math.max(startS, pause.end_s), pause.version ?? version];
  }
  if (startS < timeline.end_s) found.push({ startS, endS: timeline.end_s, idleS: timeline.end_s, version });
  // Consecutive versions get consecutive colours, however many steps lie between two pushes.
  const versions = [...new Set(found.map((period) => period.version))];
  return found.map((period) => ({ ...period, colour: `version-${versions.indexOf(period.version) % VERSION_COLOURS}` }));
}

function samplerSlices(periods, timeline) {
  const pausedFor = timeline.steps[0].pauses_samplers ? "The trainer has the GPUs, or is handing them back." : "They are taking new weights.";
  return periods.flatMap(({ startS, idleS, endS, version, colour }, index) => [
    slice(startS, idleS, "Sampling", [`With weights v${version}.`], { colour, captions: [`weights v${version}`, `v${version}`] }),
    slice(idleS, endS, "Samplers idle", ["Every rollout has finished, and the staleness limit lets no more start until the next weight sync."], { captions: ["idle"] }),
    slice(endS, periods[index + 1]?.startS ?? timeline.end_s, "Samplers paused", [pausedFor]),
  ]);
}

function pushSlices(timeline) {
  const look = { colour: "push" };
  const packing = timeline.steps.map((step) =>
    slice(step.overhead_end_s, step.packed_s, `Packing v${step.step}`, ["The trainer quantizes the weights for the samplers."], look),
  );
  const sending = timeline.pushes.flatMap(({ version, start_s: startS, sent_s: sentS, end_s: endS }) => [
    slice(startS, sentS, `Sending v${version}`, ["Both sides pause."], look),
    slice(sentS, endS, `Quantizing v${version}`, ["The samplers stay paused while they pack the weights."], look),
  ]);
  return [...packing, ...sending].sort((a, b) => a.startS - b.startS);
}

function trainerSlices(timeline) {
  return timeline.steps.flatMap((step, index) => {
    const freeS = timeline.steps[index - 1]?.free_s ?? timeline.start_s;
    const causes = Object.entries(step.waited_s)
      .map(([cause, seconds]) => [WAITS[cause], seconds / (step.start_s - freeS)])
      .filter(([, share]) => share >= 0.005)
      .sort((a, b) => b[1] - a[1]);
    const batch = [`${whole(step.tokens)} tokens.`, `They are ${steps(step.mean_staleness)} stale on average, and ${step.max_staleness} at most.`];
    return [
      slice(freeS, step.start_s, `Waiting for batch ${step.step}`, causes.map(([label, share]) => `${percent(share)} ${label}.`), { captions: ["idle"] }),
      slice(step.start_s, step.end_s, `Training step ${step.step}`, batch, { colour: "training", captions: [`step ${step.step}`, `${step.step}`] }),
      slice(step.end_s, step.overhead_end_s, "Step overhead", ["Work between training and the weight sync."], { colour: "floor" }),
      slice(step.overhead_end_s, step.free_s, "Held by the weight sync", ["The trainer packs the weights, waits for the samplers to stop, and sends."]),
    ];
  });
}

function rolloutSlice(rollout, lastS) {
  const spans = rollout.spans_s;
  const isDiscarded = rollout.fate === "dropped" || rollout.fate === "filtered";
  const endS = ["finished", "timed_out"].includes(rollout.endings.at(-1)) ? spans.at(-1)[1] : Math.max(lastS, spans.at(-1)[1]);
  return { startS: rollout.start_s, endS, spans, colour: isDiscarded ? "floor" : undefined, explain: () => explainRollout(rollout) };
}

function explainRollout({ rollout, group, replica, tokens, first_version: version, fate, step, spans_s: spans, endings }) {
  const awayS = (ending) => spans.slice(1).reduce((sum, [startS], index) => sum + (endings[index] === ending ? startS - spans[index][1] : 0), 0);
  const times = [
    [spans.reduce((sum, [startS, endS]) => sum + endS - startS, 0), "in the batch"],
    [awayS("tool_wait"), "on tool waits"],
    [awayS("preempted"), "preempted by a full KV cache"],
  ];
  const fates = {
    trained: `Trained in step ${step}, when its first token was ${steps(step - 1 - version)} stale.`,
    dropped: `Dropped with its group before step ${step}.`,
    filtered: "Filtered out with its group by dynamic sampling.",
  };
  return [
    `Rollout ${whole(rollout)}, ${whole(tokens)} tokens`,
    `Group ${whole(group)}, on replica ${replica}, begun under weights v${version}.`,
    `Shown here: ${times.filter(([seconds]) => seconds > 0).map(([seconds, how]) => `${duration(seconds)} ${how}`).join(", ")}.`,
    fates[fate] ?? "The run ends before it is trained.",
  ];
}
