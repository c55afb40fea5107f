/** A few steps of the run on one time axis: rollouts, samplers, pushes and trainer. */

import { byId, fontFamily, palette } from "./dom.js";
import { figure, percent, roundUp, timeUnit } from "./format.js";

const LABELS_PX = 60;
const AXIS_PX = 18;
const LANE_PX = 16;
const GAP_PX = 4;
const VERSION_COLOURS = 4;

export function drawTimeline({ timeline, summary }) {
  const canvas = byId("timeline");
  const pen = new Pen(canvas, timeline.start_s, timeline.end_s);
  const laneTop = (fromBottom) => canvas.clientHeight - AXIS_PX - fromBottom * (LANE_PX + GAP_PX);
  const [samplersY, pushesY, trainerY] = [3, 2, 1].map(laneTop);
  const periods = colouredPeriods(timeline);

  pen.axis(canvas.clientHeight - AXIS_PX);
  pen.label("Rollouts", samplersY / 2 - LANE_PX / 2);
  drawRollouts(pen, timeline.rollouts, periods, samplersY - 2 * GAP_PX);
  pen.label("Samplers", samplersY);
  drawSamplers(pen, periods, samplersY);
  pen.label("Pushes", pushesY);
  for (const push of timeline.pushes) pen.bar(push.start_s, push.end_s, pushesY, LANE_PX, "push", 2);
  for (const step of timeline.steps) pen.bar(step.end_s, step.packed_s, pushesY, LANE_PX, "push");
  pen.label("Trainer", trainerY);
  drawTrainer(pen, timeline, trainerY);

  const oneIn = timeline.rollouts_shown_one_in;
  const waits = timeline.rollouts.some((rollout) => rollout.spans_s.length > 1);
  byId("timeline-caption").textContent =
    `${oneIn > 1 ? `One rollout in ${figure(oneIn)}` : "Every rollout"}, coloured by weight version` +
    (waits ? ", thin while it waits. " : ". ") +
    `Samplers are ${percent(summary.sampler_utilization)} busy and the trainer ${percent(summary.trainer_utilization)}. ` +
    `Tokens are ${figure(summary.mean_staleness)} steps stale on average.`;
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
  return [...found, { startS, endS: timeline.end_s, idleS: timeline.end_s, version }];
}

/** Consecutive versions get consecutive colours, however many steps lie between two pushes. */
function colouredPeriods(timeline) {
  const all = samplingPeriods(timeline);
  const versions = [...new Set(all.map((period) => period.version))];
  return all.map((period) => ({ ...period, colour: `version-${versions.indexOf(period.version) % VERSION_COLOURS}` }));
}

function drawRollouts(pen, rollouts, periods, heightPx) {
  const lanes = rollouts.reduce((most, rollout) => Math.max(most, rollout.lane + 1), 1);
  const pitchPx = Math.min(10, heightPx / lanes);
  const thickPx = pitchPx >= 2.5 ? pitchPx - 1 : 0.7 * pitchPx;
  for (const { lane, spans_s: spans } of rollouts) {
    const y = heightPx - (lane + 1) * pitchPx;
    // A thread joins a rollout's spans across its waits.
    if (spans.length > 1) pen.bar(spans[0][0], spans.at(-1)[1], y + thickPx / 2 - 0.5, 1, "edge");
    for (const [startS, endS] of spans) {
      for (const period of periods) {
        pen.bar(Math.max(startS, period.startS), Math.min(endS, period.endS), y, thickPx, period.colour);
      }
    }
    pen.gap(spans.at(-1)[1], y, thickPx);
  }
}

function drawSamplers(pen, periods, y) {
  for (const { startS, idleS, endS, version, colour } of periods) {
    pen.bar(startS, idleS, y, LANE_PX, colour);
    pen.caption([`weights v${version}`, `v${version}`], startS, idleS, y, pen.inkOn(colour));
    pen.caption(["idle"], idleS, endS, y, pen.colour("muted"));
  }
}

function drawTrainer(pen, timeline, y) {
  let freeS = timeline.start_s;
  for (const step of timeline.steps) {
    pen.caption(["idle"], freeS, step.start_s, y, pen.colour("muted"));
    pen.bar(step.start_s, step.end_s, y, LANE_PX, "training", 1);
    pen.caption([`step ${step.step}`, `${step.step}`], step.start_s, step.end_s, y, pen.inkOn("training"));
    pen.gap(step.end_s, y, LANE_PX);
    freeS = step.end_s;
  }
}

/** Draws on a canvas whose horizontal axis is time. */
class Pen {
  constructor(canvas, startS, endS) {
    canvas.width = canvas.clientWidth * devicePixelRatio;
    canvas.height = canvas.clientHeight * devicePixelRatio;
    Object.assign(this, { startS, endS, widthPx: canvas.clientWidth - LABELS_PX, context: canvas.getContext("2d") });
    const read = palette();
    const known = {};
    this.colour = (name) => (known[name] ??= read(name));
    this.context.scale(devicePixelRatio, devicePixelRatio);
    this.context.font = `11px ${fontFamily()}`;
    this.context.textBaseline = "middle";
  }

  x(timeS) {
    const share = (timeS - this.startS) / (this.endS - this.startS);
    return LABELS_PX + this.widthPx * Math.min(1, Math.max(0, share));
  }

  bar(startS, endS, y, heightPx, colour, leastPx = 0) {
    if (endS <= Math.max(startS, this.startS) || startS >= this.endS) return;
    const widthPx = Math.max(leastPx, this.x(endS) - this.x(startS));
    this.context.fillStyle = this.colour(colour);
    this.context.fillRect(Math.min(this.x(startS), LABELS_PX + this.widthPx - widthPx), y, widthPx, heightPx);
  }

  /** Parts a bar from the next one in its lane. */
  gap(timeS, y, heightPx) {
    if (timeS < this.endS) this.context.clearRect(this.x(timeS) - 1, y, 2, heightPx);
  }

  text(text, x, y, align, ink) {
    Object.assign(this.context, { textAlign: align, fillStyle: ink });
    this.context.fillText(text, x, y);
  }

  label(text, y) {
    this.text(text, 0, y + LANE_PX / 2, "left", this.colour("muted"));
  }

  /** Centres the first of the texts that fits. */
  caption(texts, startS, endS, y, ink) {
    const [left, right] = [this.x(startS), this.x(endS)];
    const text = texts.find((candidate) => this.context.measureText(candidate).width + 6 < right - left);
    if (text) this.text(text, (left + right) / 2, y + LANE_PX / 2 + 0.5, "center", ink);
  }

  inkOn(colour) {
    const green = parseInt(this.colour(colour).slice(3, 5), 16); // Most of a colour's brightness.
    return green > 128 ? "#000000" : "#ffffff";
  }

  axis(y) {
    const unit = timeUnit(this.endS - this.startS);
    const span = (this.endS - this.startS) / unit.seconds;
    const interval = roundUp(span / Math.max(2, this.widthPx / 72));
    for (let tick = 0; tick * interval < span; tick++) {
      const x = Math.round(this.x(this.startS + tick * interval * unit.seconds));
      this.context.fillStyle = this.colour("line");
      this.context.fillRect(x, 0, 1, y + GAP_PX);
      const fits = x < LABELS_PX + this.widthPx - 24;
      if (fits) this.text(`${figure(tick * interval)} ${unit.name}`, x, y + 12, "center", this.colour("muted"));
    }
  }
}
