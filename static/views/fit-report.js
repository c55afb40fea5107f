/** A fit in words and tables: the findings, the factors, and what the files held. */

import { element } from "../dom.js";
import { describeChanges, figure, percent } from "../format.js";
import { table } from "../tables.js";

const FACTORS = { sampling: "Sampling time", training: "Training time", push: "Weight push time", overhead_s: "Overhead per step", mismatch: "Mismatch, as KL" };

const count = (number, noun) => `${number.toLocaleString("en-US")} ${noun}${number === 1 ? "" : "s"}`;
const section = (title, ...children) => element("section", { class: "stack" }, element("h2", {}, title), ...children);
const sizeOf = (name, value) => (name === "overhead_s" ? `${value > 0 ? "+" : ""}${figure(value)} s` : `× ${figure(value)}`);

export function summaryOf({ observed, steady, predicted, unfitted, framework }) {
  const fitted = `Fitted to ${count(observed.steps, "step")}${framework === "summary names" ? "" : ` of ${framework}`}.`;
  if (!steady.step_time_s) return fitted;
  const [logged, after, before] = [steady, predicted, unfitted].map((figures) => `${figure(figures.step_time_s)}\u00a0s`);
  return `${fitted} A step took ${logged} on average. The fitted model gives ${after}, and the general one ${before}.`;
}

/** How the present knobs compare with those of the run. */
export function whatIf({ predicted }, { summary }) {
  const speed = figure(summary.tokens_per_s / predicted.tokens_per_s);
  return (
    `With the knobs as they are now, a step would take ${figure(summary.step_time_s)} s, at ${speed} times your run's throughput, ` +
    `and the collapse risk would be ${percent(summary.collapse_risk)}, against ${percent(predicted.collapse_risk)}.`
  );
}

/** @param {(fix: object) => void} onFix */
export function findingsOf({ findings, adopted }, onFix) {
  const warnings = findings.map(({ topic, text, fix }) => {
    const button = Object.keys(fix).length ? element("button", { onclick: () => onFix(fix) }, `Fit with ${describeChanges(fix)}`) : "";
    return element("p", { class: topic === "rise" ? "problem" : "warning" }, text, " ", button);
  });
  const taken = adopted.map(({ knob, value, why }) => `${knob} was not set, and is now ${value.toLocaleString("en-US")}: ${why}.`);
  return [...warnings, ...taken.map((text) => element("p", {}, text))];
}

/** Those of a profile that came without its log. */
export function describeFactors(factors) {
  return Object.entries(FACTORS)
    .map(([name, label]) => `${label.split(",")[0].toLowerCase()} ${sizeOf(name, factors[name])}`)
    .join(", ");
}

export function factorsOf({ factors }) {
  const rows = Object.entries(FACTORS).map(([name, label]) => {
    const { value, margin, status, basis } = factors[name];
    return [label, sizeOf(name, value), margin === null ? "" : `± ${figure(Number(margin.toPrecision(2)))}`, status === "fitted" ? basis : `${status}: ${basis}`];
  });
  const header = ["Factor", "Value", "Margin", "Basis"];
  const note = element("p", { class: "detail" }, "Above 1 is slower or worse. A margin is two standard errors, and assumes that the knobs describe the run.");
  return section("Factors", table("Factors", [header, ...rows], { numeric: [1, 2] }), note);
}

export function metricsOf({ found, observed, steady, unfitted, predicted, ignored, notes }) {
  const rows = Object.entries(found).map(([field, source]) => {
    const figures = [observed, steady, predicted, unfitted].map((each) => (field in each ? figure(each[field]) : null));
    return [field, ...figures, source];
  });
  const header = ["Metric", "Median", "Steady mean", "Fitted", "Unfitted", "From"];
  const remarks = [...notes, ...Object.entries(ignored).map(([name, why]) => `Not used: ${name} ${why}.`)];
  return section("Found in the log", table("Metrics found", [header, ...rows], { numeric: [1, 2, 3, 4] }), list(remarks));
}

export function filesOf({ files }) {
  const cards = files.map(({ name, kind, run, lines, lines_used: used, repeated_steps: repeated, skipped, notes }) => {
    const skips = skipped.map(({ reason, count: total, lines: named }) => {
      const more = total > named.length ? ` and ${(total - named.length).toLocaleString("en-US")} more` : "";
      return `Skipped line${total > 1 ? "s" : ""} ${named.join(", ")}${more}: ${reason}.`;
    });
    const remarks = [
      ...(kind ? [`${kind}${run ? ` of ${run}` : ""}, with metrics on ${used.toLocaleString("en-US")} of ${count(lines, "line")}.`] : []),
      ...skips,
      ...(repeated ? [`${count(repeated, "step")} logged again, as after a restart. The last counts.`] : []),
      ...notes,
    ];
    return element("div", { class: "card" }, element("h3", {}, name), list(remarks));
  });
  return section("Files", element("div", { class: "columns" }, ...cards));
}

const list = (texts) => element("ul", { class: "detail" }, ...texts.map((text) => element("li", {}, text)));
