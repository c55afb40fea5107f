/** A fit in words and tables: the findings, the factors, and what the files held. */

import { element, quietButton } from "../../lib/dom.js";
import { count, describeChanges, figure, percent, spell, whole } from "../../lib/format.js";
import { detail, folded, section } from "../../lib/sections.js";
import { table } from "../../lib/tables.js";

/** @import { Json, Knobs, Result } from "../../lib/types.js" */

const FACTORS = {
  sampling: "Sampling time",
  training: "Training time",
  push: "Weight sync time",
  overhead_s: "Overhead per step",
  mismatch: "Mismatch, as KL",
};
const MARGINS =
  "Above 1 is slower or worse. A margin is two standard errors, and assumes that the knobs describe the run.";

/** @param {string} name @param {number} value */
const sizeOf = (name, value) =>
  name === "overhead_s" ? `${value > 0 ? "+" : ""}${figure(value)} s` : `× ${figure(value)}`;
/** @param {string[]} texts */
const list = (texts) => element("ul", { class: "detail" }, ...texts.map((text) => element("li", {}, text)));

/** @param {{findings: Json[]}} report */
export const alarmsOf = ({ findings }) =>
  findings.filter(({ topic }) => topic === "rise").map(({ text }) => element("p", { class: "problem alarm" }, text));

/** @param {Json} report */
export function summaryOf({ observed, steady, predicted, unfitted, framework, alarms, verdict }) {
  const fitted = `Fitted to ${count(observed.steps, "step")}${framework === "summary names" ? "" : ` of ${framework}`}.`;
  const calm = alarms.length ? "" : ` ${verdict}`;
  if (!steady.step_time_s) return fitted + calm;
  const [logged, after, before] = [steady, predicted, unfitted].map((each) => `${figure(each.step_time_s)}\u00a0s`);
  return `${fitted} A step took ${logged} on average. The fitted model gives ${after}, and the general one ${before}.${calm}`;
}

/** How the present knobs compare with those of the run. @param {Json} report @param {Result} result */
export function whatIf({ predicted }, { summary }) {
  const speed = figure(summary.tokens_per_s / predicted.tokens_per_s);
  return (
    `With the knobs as they are, a step would take ${figure(summary.step_time_s)} s, at ${speed} times your run's throughput, ` +
    `and the collapse risk would be ${percent(summary.collapse_risk)}, against ${percent(predicted.collapse_risk)}.`
  );
}

/** @param {{findings: Json[], adopted: Json[]}} report @param {(fix: Knobs) => void} onFix */
export function findingsOf({ findings, adopted }, onFix) {
  const warnings = findings
    .filter(({ topic }) => topic !== "rise")
    .map(({ text, fix }) => {
      const offer = Object.keys(fix).length ? quietButton(`Fit with ${describeChanges(fix)}`, () => onFix(fix)) : "";
      return element("p", { class: "warning" }, text, " ", offer);
    });
  const taken = [...Map.groupBy(adopted, ({ why }) => why)].map(([why, entries]) => {
    const knobs = entries.map(({ knob, value }) => (typeof value === "object" ? knob : `${knob}=${spell(value)}`));
    return `Not set, and taken as ${knobs.join(", ")}: ${why}.`;
  });
  return [...warnings, list(taken)];
}

/** Those of a profile that came without its log. @param {Json} factors */
export function describeFactors(factors) {
  return Object.entries(FACTORS)
    .map(([name, label]) => `${label.split(",")[0].toLowerCase()} ${sizeOf(name, factors[name])}`)
    .join(", ");
}

/** @param {Json} report @param {Json} inUse The factors, which a later calibration solves again. */
export function detailsOf(report, inUse) {
  const rows = Object.entries(FACTORS).map(([name, label]) => {
    const { value, margin, status, basis } = report.factors[name];
    const scaled = name === "mismatch" ? (margin * inUse[name]) / value : margin;
    const within = margin === null ? "" : `± ${figure(Number(scaled.toPrecision(2)))}`;
    return [label, sizeOf(name, inUse[name]), within, status === "fitted" ? basis : `${status}: ${basis}`];
  });
  const factors = table("Factors", [["Factor", "Value", "Margin", "Basis"], ...rows], { numeric: [1, 2] });
  const found = folded(`Metrics found (${Object.keys(report.found).length})`, () => [metricsOf(report)]);
  const unused = Object.entries(report.ignored).map(([name, why]) => `Not used: ${name} ${why}.`);
  const read = section("What was read", ...report.files.map(fileOf), list([...report.notes, ...unused]), found);
  return [element("div", { class: "columns" }, section("Factors", factors, detail(MARGINS)), read)];
}

/** @param {Json} report */
function metricsOf({ found, observed, steady, unfitted, predicted }) {
  const rows = Object.entries(found).map(([field, source]) => {
    const figures = [observed, steady, predicted, unfitted].map((each) => (field in each ? figure(each[field]) : null));
    return [field, ...figures, source];
  });
  const header = ["Metric", "Median", "Steady mean", "Fitted", "Unfitted", "From"];
  return table("Metrics found", [header, ...rows], { numeric: [1, 2, 3, 4] });
}

/** @param {Json} file */
function fileOf({ name, kind, run, lines, lines_used: used, repeated_steps: repeated, skipped, notes }) {
  const skips = skipped.map((/** @type {Json} */ { reason, count: total, lines: named }) => {
    const more = total > named.length ? ` and ${whole(total - named.length)} more` : "";
    return `Skipped line${total > 1 ? "s" : ""} ${named.join(", ")}${more}: ${reason}.`;
  });
  const remarks = [
    kind && `${kind}${run ? ` of ${run}` : ""}, with metrics on ${whole(used)} of ${count(lines, "line")}.`,
    ...skips,
    repeated && `${count(repeated, "step")} logged again, as after a restart. The last counts.`,
    ...notes,
  ];
  return element("div", {}, element("h3", {}, name), list(remarks.filter(Boolean)));
}
