/** Throughput against risk: this setting and its trail, the baseline, and the frontier. */

import { patiently } from "../../lib/api.js";
import { colour, setText } from "../../lib/dom.js";
import { describeChanges, percent, roundUp } from "../../lib/format.js";
import { omit } from "../../lib/knobs.js";
import { chart, faded } from "../../lib/plot.js";
import { describePoint, riskAxis, riskPlace } from "../../lib/risk-axis.js";
import { detail } from "../../lib/sections.js";
import { findFrontier, searchedKnobs } from "./frontier.js";

/** @import { Trace } from "../../lib/plot.js" */
/** @import { Page, Result } from "../../lib/types.js" */
/** @import { Point } from "./frontier.js" */

const SETTLE_MS = 800;
const SEARCHING = "Searching for this workload's frontier…";
const FOUND = "The frontier has the fastest setting found at each risk. Click one of its points to load it.";
const TRAIL_POINTS = 12;

/** @param {Page} page */
export function tradeoffFigure(page) {
  /** @type {string[] | undefined} */
  let searched;
  /** @type {Result | undefined} */
  let drawn;
  /** @type {Point[]} */
  let trail = [];
  /** @type {Record<string, Point[]>} */
  let sets = {};
  let speeds = [0, 0];

  const note = detail();
  const frontier = page.answer({
    name: "frontier",
    input: () => (searched ? omit(page.body(), searched) : null),
    ask: findFrontier,
    settleMs: SETTLE_MS,
    keep: true,
    waiting: SEARCHING,
    body: note,
    draw: ({ progress }) => setText(note, progress < 1 ? `${SEARCHING} ${percent(progress)}` : FOUND),
  });
  patiently(searchedKnobs).then((names) => {
    searched = names;
    frontier.refresh();
  });

  const plot = chart("Throughput against risk", {
    id: "tradeoff-chart",
    live: true,
    note: frontier.node,
    table: () => [
      ["point", "collapse risk", "tokens/s", "knobs"],
      ...Object.entries(sets).flatMap(([name, points]) =>
        points.map(({ risk, speed, changes = {} }) => [name, risk, speed, describeChanges(changes)]),
      ),
    ],
  });
  plot.onClick(({ customdata: knobs }) => {
    if (knobs && frontier.value) page.load({ ...omit(page.state.knobs, searched ?? []), ...JSON.parse(knobs) });
  });

  /** @param {Result} result */
  function draw(result) {
    const { summary, config } = result;
    const present = { risk: summary.collapse_risk, speed: summary.tokens_per_s };
    const isOtherCluster = ["model", "gpu", "gpus"].some((name) => config[name] !== drawn?.config[name]);
    if (isOtherCluster) trail = [];
    if (result !== drawn) trail = [...trail, present].slice(-TRAIL_POINTS);
    drawn = result;

    const ratio = summary.speedup_over_colocated;
    const baseline = ratio ? [{ risk: summary.baseline_risk, speed: present.speed / ratio }] : [];
    sets = { "this setting": [present], baseline, frontier: frontier.value?.points ?? [], trail };
    speeds = speedRange(
      [present, ...baseline, ...sets.frontier].map(({ speed }) => speed),
      speeds,
    );
    plot.draw(traces(sets, result), {
      hovermode: "closest",
      margin: { l: 48 },
      xaxis: riskAxis(),
      yaxis: {
        title: "tokens/s",
        type: "log",
        range: speeds.map(Math.log10),
        dtick: "D2",
        tickformat: "~s",
        minorloglabels: "complete",
      },
    });
  }

  let lastFrontier = frontier.value;
  frontier.subscribe(() => {
    const hasChanged = lastFrontier !== (lastFrontier = frontier.value);
    if (hasChanged && drawn && drawn === page.result) draw(drawn);
  });
  return { node: plot.node, draw };
}

/**
 * The axis moves only when it must, so that a slider moves only the point.
 * @param {number[]} speeds
 * @param {number[]} range The present one.
 */
function speedRange(speeds, [bottom, top]) {
  const [slowest, fastest] = [Math.min(...speeds), Math.max(...speeds)];
  const fits = slowest > 1.2 * bottom && slowest < 6 * bottom && fastest < top / 1.15 && fastest > top / 6;
  return fits ? [bottom, top] : [1 / roundUp(1.4 / slowest), roundUp(Math.max(1.3 * fastest, 2 * slowest))];
}

/** @param {Record<string, Point[]>} sets @param {Result} result @returns {Trace[]} */
function traces({ "this setting": present, baseline, frontier, trail }, { ranges, risk, wont_start: shortage }) {
  const tone = colour(shortage ? "floor" : ({ low: "training", uncertain: "warning" }[risk.level] ?? "risk"));
  /** @param {string} name @param {Point[]} points @param {Trace} look */
  const trace = (name, points, look) => ({
    name,
    x: points.map((point) => riskPlace(point.risk)),
    y: points.map((point) => point.speed),
    hovertext: points.map(({ speed, risk, changes = {} }) => describePoint(speed, risk, changes)),
    hoverinfo: "text",
    textfont: { color: colour("text") },
    ...look,
  });
  /** @param {string} color @param {number} size */
  const dot = (color, size) => ({ color, size, line: { color: colour("page"), width: 1 } });
  const guide = { hoverinfo: "skip", mode: "lines" };
  const side = present[0].risk > 0.4 ? "left" : "right";
  const range = ranges.collapse_risk.map((end) => ({ ...present[0], risk: end }));
  return [
    trace("trail", trail, {
      ...guide,
      mode: "lines+markers",
      meta: "earlier settings",
      line: { color: faded(colour("floor"), 0.6), width: 1 },
      marker: { color: faded(colour("floor"), 0.6), size: 5 },
    }),
    trace("range", range, { ...guide, meta: "80% range of the risk", line: { color: faded(tone, 0.35), width: 4 } }),
    trace("frontier", frontier, {
      mode: "lines+markers+text",
      // Plotly never labels a point whose text was once empty, and the last point changes as the search goes on.
      text: frontier.map((_, at) => (at === frontier.length - 1 ? "frontier" : " ")),
      textposition: (frontier.at(-1)?.risk ?? 0) > 0.7 ? "top left" : "middle right",
      customdata: frontier.map(({ knobs }) => JSON.stringify(knobs)),
      line: { color: colour("sampling"), width: 1.5 },
      marker: dot(colour("sampling"), 8),
    }),
    trace("baseline", baseline, {
      mode: "markers+text",
      text: ["colocated synchronous BF16"],
      textposition: (baseline[0]?.risk ?? 0) > 0.25 ? "bottom left" : "bottom right",
      marker: dot(colour("muted"), 9),
    }),
    // It has no hover, so that a frontier point under it can still be clicked.
    trace("this setting", present, {
      hoverinfo: "skip",
      meta: "this setting",
      mode: "markers+text",
      text: [shortage ? "won't start" : "this setting"],
      textposition: `top ${side}`,
      marker: dot(tone, 14),
    }),
  ];
}
