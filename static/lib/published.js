/** A published run's measurements, beside what the model predicts for them. */

import { figure, percent } from "./format.js";

/** @import { Json } from "./types.js" */

const seconds = (/** @type {number} */ value) => `${figure(value)} s`;

/** @type {Record<string, [label: string, write: (value: number) => string]>} */
const FIELDS = {
  step_time_s: ["Step time", seconds],
  tokens_per_s: ["Tokens/s", figure],
  generation_s: ["Sampling", seconds],
  train_s: ["Training", seconds],
  sync_s: ["Weight sync", seconds],
  logprob_gap: ["Log-probability gap", figure],
  kl: ["KL", figure],
};

/**
 * Rows of a label, the measurement, the prediction of a fit that left the study out, and the shipped model's.
 * @param {Json} run A case of /api/evidence.
 * @returns {string[][]}
 */
export function comparisons({ measured, by_study: leftOut, fitted }) {
  const rows = Object.entries(FIELDS)
    .filter(([field]) => measured[field] && leftOut[field])
    .map(([field, [label, write]]) => [label, ...[measured, leftOut, fitted].map((each) => write(each[field]))]);
  if (measured.collapsed !== undefined) {
    const at = measured.collapse_step ? ` at step ${measured.collapse_step}` : "";
    const risks = [leftOut, fitted].map((each) => `${percent(each.collapse_risk)} risk`);
    rows.unshift(["Outcome", measured.collapsed ? `collapsed${at}` : "held", ...risks]);
  }
  if (!rows.length && measured.score)
    rows.push([
      "Score, against final reward",
      ...[measured.score, leftOut.final_reward, fitted.final_reward].map(figure),
    ]);
  return rows;
}

/** The first of them, in a sentence. @param {Json} run */
export function describeComparison(run) {
  const [[label, measured, leftOut, shipped] = []] = comparisons(run);
  if (!label) return "";
  const caveat = run.ratios_only ? " Its source leaves too much unstated for more than ratios to count." : "";
  return `${label} of ${run.id}: ${measured} as measured, ${leftOut} with its study left out of the fit, and ${shipped} as shipped.${caveat}`;
}
