/** The pins beside the present setting: what differs, what that changes, and their curves. */

import { call, Refusal } from "../../lib/api.js";
import { colour, element, setText } from "../../lib/dom.js";
import { saveCsv, saveJson } from "../../lib/download.js";
import { timeUnit } from "../../lib/format.js";
import { fingerprint, sameKnobs } from "../../lib/knobs.js";
import { chart, plainText, thin } from "../../lib/plot.js";
import { saveButtons } from "../../lib/sections.js";
import { heading } from "./candidates.js";
import { comparisonRows, comparisonTable } from "./compare-table.js";

/** @import { Json, Knobs, Page, Result } from "../../lib/types.js" */
/** @import { Difference } from "./words.js" */

/**
 * @typedef {object} Entry One column, and one line of each chart.
 * @property {string} name
 * @property {Knobs} knobs
 * @property {number | null} pin Its place among the pins.
 * @property {boolean} isPresent
 * @property {Result} [result]
 * @property {string} [refusal] Why it has no result.
 * @property {Difference} [difference] From the first that has one.
 */

const SETTLE_MS = 100;
const MAX_DRIFT = 8; // A run that has got this far is lost, and would flatten the others.
/** The first pin is the baseline, so it is grey and dashed. Each dash differs, so that hue never works alone. */
const PIN_LINES = [
  ["muted", "dash"],
  ["sampling", "dot"],
  ["training", "dashdot"],
  ["push", "longdash"],
];
const CURVES = [
  { title: "Reward by wall time", axis: "median reward", field: "reward", isByTime: true },
  { title: "Reward by step", axis: "median reward", field: "reward" },
  { title: "Mismatch by step", axis: "median KL per token", field: "kl" },
  { title: "Drift by step", axis: "median drift", field: "drift", top: MAX_DRIFT },
];

/** The pins, and then the present setting unless it is one. @param {Page} page @returns {Entry[]} */
export function shortlist({ state: { pins, knobs }, schema }) {
  const entries = pins.map((pinned, pin) => {
    const letter = String.fromCharCode(65 + pin);
    const scenario = schema.scenarios.find(({ config }) => sameKnobs(config, pinned));
    const name = scenario ? `${letter}: ${scenario.name}` : `Pin ${letter}`;
    return { name, knobs: pinned, pin, isPresent: sameKnobs(pinned, knobs) };
  });
  if (entries.some(({ isPresent }) => isPresent)) return entries;
  return [...entries, { name: "This setting", knobs, pin: null, isPresent: true }];
}

/** @param {Page} page */
export function compareView(page) {
  const differences = element("div", { class: "stack" });
  const charts = CURVES.map(({ title }) => chart(title, { height: 220 }));
  const curves = element("div", { class: "columns" }, ...charts.map(({ node }) => node));
  const answer = page.answer({
    name: "compare",
    input: () => (page.state.pins.length ? { entries: shortlist(page), profile: page.body().profile } : null),
    ask: comparer(),
    settleMs: SETTLE_MS,
    waiting: "Comparing…",
    body: element("div", { class: "view" }, differences, curves),
    draw(/** @type {Entry[]} */ entries) {
      const records = entries.map(({ name, refusal, difference, result }) => ({
        name,
        refusal,
        difference,
        ...result,
      }));
      const saves = saveButtons("Comparison", {
        CSV: () => saveCsv("comparison", comparisonRows(page, entries)),
        JSON: () => saveJson("comparison", records),
      });
      const refusals = entries
        .filter(({ refusal }) => refusal)
        .map(({ name, refusal }) => element("p", { class: "problem" }, `${name}: ${refusal}`));
      differences.replaceChildren(heading("Side by side", saves), ...refusals, comparisonTable(page, entries));
      curves.hidden = !entries.some(({ result }) => result);
      drawCurves(charts, entries);
    },
  });

  const pin = element("button", { class: "primary", onclick: () => page.pin() }, "Pin this setting");
  const hint = element("span", { class: "detail" });
  const invitation = "Pin this setting, a plan or a point of the frontier. Then move the knobs: all show side by side.";
  const empty = element("p", { class: "empty" }, invitation);
  return {
    nodes: [element("div", { class: "toolbar" }, pin, hint), empty, answer.node],
    update() {
      const { pins, knobs, refusedLink } = page.state;
      const isPinned = pins.some((other) => sameKnobs(other, knobs));
      pin.ariaDisabled = String(isPinned); // A disabled button would drop the focus.
      setText(hint, isPinned ? "It is pinned. Move a knob to see another beside it." : "");
      answer.node.hidden = !pins.length && refusedLink === null;
      empty.hidden = !answer.node.hidden;
    },
  };
}

/** It remembers the last results, so a slider costs no run of the pins. @returns {import("../../lib/answer.js").Asking<Entry[]>["ask"]} */
function comparer() {
  /** @type {Map<string, Pick<Entry, "result" | "refusal">>} */
  let known = new Map();
  return async ({ entries, profile }, { signal }) => {
    const outcomes = new Map();
    /** @type {Entry[]} */
    const done = [];
    for (const entry of entries) {
      const body = { ...entry.knobs, profile };
      const outcome = known.get(fingerprint(body)) ?? (await simulate(body, signal));
      outcomes.set(fingerprint(body), outcome);
      done.push({ ...entry, ...outcome });
    }
    known = outcomes;
    const [baseline, ...others] = done.filter(({ result }) => result);
    if (!others.length) return done;
    const settings = others.map(({ knobs }) => knobs);
    const { comparisons } = await call("compare", { ...baseline.knobs, profile, settings }, signal);
    for (const [at, entry] of others.entries()) entry.difference = comparisons[at];
    return done;
  };
}

/** A setting that is refused spares the others. @param {Json} body @param {AbortSignal} signal */
async function simulate(body, signal) {
  try {
    return { result: await call("simulate", body, signal) };
  } catch (error) {
    if (error instanceof Refusal && error.isFinal) return { refusal: error.message };
    throw error;
  }
}

/** @param {ReturnType<typeof chart>[]} charts @param {Entry[]} entries */
function drawCurves(charts, entries) {
  const runs = entries.flatMap(({ name, pin, result }) => (result ? [{ name, pin, series: result.series }] : []));
  const unit = timeUnit(Math.max(...runs.map(({ series }) => series.time_s.at(-1) ?? 0)));
  for (const [at, { axis, field, isByTime, top }] of CURVES.entries()) {
    const traces = runs.map(({ name, pin, series }) => {
      const [tone, dash] = pin === null ? ["text", "solid"] : PIN_LINES[pin];
      return {
        name: plainText(name),
        x: thin(isByTime ? series.time_s.map((timeS) => timeS / unit.seconds) : series.step),
        y: thin(series[field]),
        mode: series.step.length > 1 ? "lines" : "markers",
        line: { color: colour(tone), dash, width: 2 },
      };
    });
    charts[at].draw(traces, {
      showlegend: true,
      hovermode: "x unified",
      xaxis: { title: isByTime ? `wall time, ${unit.name}` : "step", rangemode: "tozero", hoverformat: ".4~g" },
      yaxis: { title: axis, rangemode: "tozero", autorangeoptions: { clipmax: top }, hoverformat: ".3~g" },
    });
  }
}
