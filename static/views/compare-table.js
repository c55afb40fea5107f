/** The knobs that differ between configurations, and their results against the first one's. */

import { element } from "../dom.js";
import { figure, percent, spell } from "../format.js";

const signed = (value, unit) => (value === 0 ? "" : `${value > 0 ? "+" : ""}${figure(value)}${unit}`);
const relative = (value, base) => (base ? signed(Math.round(100 * (value / base - 1)), "%") : "");
const points = (value, base) => signed(Math.round(100 * value) - Math.round(100 * base), " pt");
const absolute = (value, base) => signed(Math.round(100 * (value - base)) / 100, "");

const RESULTS = [
  { key: "tokens_per_s", label: "Throughput, tokens/s", show: figure, against: relative },
  { key: "step_time_s", label: "Step time, s", show: figure, against: relative },
  { key: "gpu_hours", label: "GPU hours", show: figure, against: relative },
  { key: "mean_staleness", label: "Mean staleness, steps", show: figure, against: absolute },
  { key: "logprob_gap", label: "Log-probability gap", show: figure, against: relative },
  { key: "stability_margin", label: "Stability margin", show: percent, against: points },
  { key: "collapse_risk", label: "Collapse risk", show: percent, against: points },
  { key: "final_reward", label: "Final reward", show: (reward) => reward.toFixed(2), against: absolute },
];

/** With the values that knobs left out took. A refused configuration has only those that were set. */
const valueOf = (entry, knob) =>
  entry.result?.config[knob.name] ?? entry.knobs[knob.name] ?? (knob.follows ? undefined : knob.default);

function differingKnobs(entries, schema) {
  const values = (knob) => entries.map((entry) => JSON.stringify(valueOf(entry, knob))).filter(Boolean);
  return schema.knobs.filter((knob) => new Set(values(knob)).size > 1);
}

/** For a file: names as in a configuration, and every figure unrounded. @param {import("./compare.js").Entry[]} entries */
export function comparisonRows(entries, schema) {
  const figures = Object.keys(entries.find(({ result }) => result)?.result.summary ?? {});
  return [
    ["name", ...entries.map(({ name }) => name)],
    ...differingKnobs(entries, schema).map((knob) => [knob.name, ...entries.map((entry) => valueOf(entry, knob))]),
    ...figures.map((key) => [key, ...entries.map(({ result }) => result?.summary[key])]),
  ];
}

/** @param {import("./compare.js").Entry[]} entries @param {import("../main.js").Page} page */
export function comparisonTable(entries, page) {
  const row = (label, cellsOf) =>
    element("tr", {}, element("th", { scope: "row" }, label), ...entries.flatMap(cellsOf));
  const pair = (value, aside = "") => [
    element("td", { class: "number" }, value),
    element("td", { class: "detail" }, aside),
  ];
  const section = (title, rows) => {
    const heading = element("th", { scope: "rowgroup", colspan: 1 + 2 * entries.length }, title);
    return element("tbody", {}, element("tr", {}, heading), ...rows);
  };

  const baseline = entries.find(({ result }) => result);
  const knobRows = differingKnobs(entries, page.schema).map((knob) =>
    row(knob.unit ? `${knob.label}, ${knob.unit}` : knob.label, (entry) => {
      const value = valueOf(entry, knob);
      const isChanged = JSON.stringify(value) !== JSON.stringify(valueOf(baseline ?? entries[0], knob));
      return pair(element(isChanged ? "b" : "span", {}, describe(knob, value)));
    }),
  );
  const resultRows = RESULTS.map(({ key, label, show, against }) =>
    row(label, ({ result }) =>
      result ? pair(show(result.summary[key]), against(result.summary[key], baseline.result.summary[key])) : pair("–"),
    ),
  );
  const whole = element(
    "table",
    { class: "comparison" },
    element(
      "thead",
      {},
      element("tr", {}, element("td"), ...entries.flatMap((entry) => [heading(entry, page), element("td")])),
    ),
    section(knobRows.length ? "Knobs that differ" : "No knob differs yet: move one", knobRows),
    section(baseline && entries.length > 1 ? `Results, against ${baseline.name}` : "Results", resultRows),
  );
  const refusals = entries
    .filter(({ refusal }) => refusal)
    .map(({ name, refusal }) => element("p", { class: "problem" }, `${name}: ${refusal}`));
  const scroller = element("div", { class: "scroll", tabindex: 0, role: "group", "aria-label": "Comparison" }, whole);
  return element("div", { class: "stack" }, ...refusals, scroller);
}

function heading({ name, knobs, pin, isPresent }, page) {
  const action = (text, onclick) =>
    element("button", { class: "quiet", "aria-label": `${text} ${name}`, onclick }, text);
  const actions =
    pin === null
      ? []
      : [isPresent ? "present" : action("Load", () => page.load(knobs)), action("Remove", () => page.unpin(pin))];
  return element("th", { scope: "col", class: "number" }, name, element("div", { class: "detail" }, ...actions));
}

function describe(knob, value) {
  if (value === undefined || value === null) return "–";
  if (typeof value === "boolean") return value ? "on" : "off";
  if (typeof value === "object")
    return value.name ?? (value.count ? `${value.count.toLocaleString("en-US")} measured` : "your own");
  if (typeof value === "number") return Math.abs(value) < 1e-3 ? spell(value) : value.toLocaleString("en-US");
  return knob.choice_labels?.[value] ?? knob.own_choices?.[value] ?? value;
}
