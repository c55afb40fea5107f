/** The knobs that differ between settings, and their results against the first one's. */

import { element, quietButton } from "../../lib/dom.js";
import { duration, figure, percent, signedPercent } from "../../lib/format.js";
import { addedRiskOf, chance, gainOf, knobLabel, valueText } from "./words.js";

/** @import { Child } from "../../lib/dom.js" */
/** @import { Knob, Page } from "../../lib/types.js" */
/** @import { Entry } from "./compare.js" */
/** @import { Difference } from "./words.js" */

/** @type {[field: string, label: string, write: (value: number) => string][]} */
const RESULTS = [
  ["tokens_per_s", "Throughput, tokens/s", figure],
  ["step_time_s", "Step time", duration],
  ["gpu_hours", "GPU-hours", figure],
  ["mean_staleness", "Mean staleness, steps", figure],
  ["logprob_gap", "Log-probability gap", figure],
  ["stability_margin", "Stability margin", percent],
  ["collapse_risk", "Collapse risk", chance],
  ["final_reward", "Final reward", (reward) => reward.toFixed(2)],
];
const TIMES = ["step_time_s", "gpu_hours"];

/** With the values that knobs left out took. A refused setting has only those set. @param {Entry} entry @param {Knob} knob */
const valueOf = ({ result, knobs }, { name, follows, default: usual }) =>
  result?.config[name] ?? knobs[name] ?? (follows ? undefined : usual);

/** @param {Page} page @param {Entry[]} entries */
function differingKnobs(page, entries) {
  const texts = (/** @type {Knob} */ knob) => entries.map((entry) => JSON.stringify(valueOf(entry, knob)));
  return page.schema.knobs.filter((knob) => new Set(texts(knob).filter(Boolean)).size > 1);
}

/** For a file: names as in a configuration, and every figure unrounded. @param {Page} page @param {Entry[]} entries */
export function comparisonRows(page, entries) {
  const fields = Object.keys(entries.find(({ result }) => result)?.result?.summary ?? {});
  return [
    ["name", ...entries.map(({ name }) => name)],
    ...differingKnobs(page, entries).map((knob) => [knob.name, ...entries.map((entry) => valueOf(entry, knob))]),
    ...fields.map((field) => [field, ...entries.map(({ result }) => result?.summary[field])]),
    ["difference", ...entries.map(({ difference }) => difference?.sentence)],
  ];
}

/** @param {Page} page @param {Entry[]} entries */
export function comparisonTable(page, entries) {
  const baseline = entries.find(({ result }) => result) ?? entries[0];
  /** @param {string} label @param {(entry: Entry) => Child} read */
  function row(label, read) {
    const cells = entries.map((entry) => element("td", { class: "number" }, read(entry)));
    return element("tr", {}, element("th", { scope: "row" }, label), ...cells);
  }
  /** @param {string} title @param {HTMLElement[]} rows */
  function section(title, rows) {
    const heading = element("th", { scope: "rowgroup", colspan: 1 + entries.length }, title);
    return element("tbody", {}, element("tr", {}, heading), ...rows);
  }

  const knobs = differingKnobs(page, entries).map((knob) =>
    row(knobLabel(page, knob.name) + (knob.unit ? `, ${knob.unit}` : ""), (entry) => {
      const isChanged = JSON.stringify(valueOf(entry, knob)) !== JSON.stringify(valueOf(baseline, knob));
      return element(isChanged ? "b" : "span", {}, valueText(page, knob.name, valueOf(entry, knob)));
    }),
  );
  const against = [
    row("Gain in speed", ({ difference }) => gainOf(difference)),
    row("Added risk", ({ difference }) => addedRiskOf(difference)),
  ];
  const results = RESULTS.map(([field, label, write]) =>
    row(label, ({ result, difference }) => {
      if (!result || !baseline.result) return "–";
      const [value, base] = [result.summary[field], baseline.result.summary[field]];
      const change = element(
        "span",
        { class: "detail change" },
        difference ? changeOf(field, value, base, difference) : "",
      );
      return element("span", { class: "result" }, element("span", { class: "value" }, write(value)), change);
    }),
  );
  const starts = row("Starts", ({ result }) => (result && !result.wont_start ? "yes" : element("b", {}, "no")));
  return element(
    "table",
    { class: "comparison", "aria-label": "Comparison", style: `--settings: ${entries.length}` },
    element("thead", {}, element("tr", {}, element("td"), ...entries.map((entry) => headingOf(page, entry)))),
    entries.some(({ difference }) => difference) ? section(`Against ${baseline.name}, with 80% ranges`, against) : "",
    section(knobs.length ? "Knobs that differ" : "No knob differs yet", knobs),
    section("Results", entries.some(({ result }) => result?.wont_start) ? [starts, ...results] : results),
  );
}

/**
 * Empty where it rounds to nothing, or has a row of its own.
 * @param {string} field
 * @param {number} value
 * @param {number} base
 * @param {Difference} difference
 */
function changeOf(field, value, base, { ratio, ratio_range: ends, call }) {
  if (field === "tokens_per_s" || field === "collapse_risk") return "";
  const isInPoints = field === "stability_margin";
  const change = signedPercent(isInPoints ? value - base : base && value / base - 1);
  if (change === "+0%") return "";
  if (isInPoints) return change.replace("%", " pt");
  if (!TIMES.includes(field) || call === "the same speed") return change;
  // A time is as much in doubt as the speed, the other way round.
  const range = ends.toReversed().map((end) => signedPercent(((value / base) * ratio) / end - 1));
  return `${change} (${range.join(" to ")})`;
}

/** @param {Page} page @param {Entry} entry */
function headingOf(page, { name, knobs, pin, isPresent }) {
  /** @param {string} text @param {() => void} act */
  const action = (text, act) => quietButton(text, act, `${text} ${name}`);
  const actions = [
    isPresent ? (pin === null ? "" : element("span", {}, "loaded")) : action("Load", () => page.load(knobs)),
    quietButton("Command", () => page.load(knobs, "export"), `Command for ${name}`),
    pin === null ? "" : action("Remove", () => page.unpin(knobs)),
  ];
  return element("th", { scope: "col", class: "number" }, name, element("div", { class: "detail" }, ...actions));
}
