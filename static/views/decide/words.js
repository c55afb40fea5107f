/** Knobs and differences in words. */

import { element } from "../../lib/dom.js";
import { percent, signedPercent, spell, whole } from "../../lib/format.js";

/** @import { Json, Knob, Page } from "../../lib/types.js" */

/**
 * One setting against another, under the same draws of what is uncertain. Ranges hold 80%.
 * @typedef {object} Difference
 * @property {number} ratio Of throughput.
 * @property {number[]} ratio_range
 * @property {"faster" | "slower" | "too close to call" | "the same speed"} call
 * @property {string} words
 * @property {number} risk_change
 * @property {number[]} risk_change_range
 * @property {string} sentence
 */

/** @param {Page} page @param {string} name */
export const knobNamed = (page, name) => /** @type {Knob} */ (page.schema.knobs.find((knob) => knob.name === name));

/** Away from the panel, a label that two groups share needs its group's name. @param {Page} page @param {string} name */
export function knobLabel(page, name) {
  const { label, group } = knobNamed(page, name);
  const isShared = page.schema.knobs.some((other) => other.label === label && other.name !== name);
  return isShared ? `${group} ${label.toLowerCase()}` : label;
}

/** A value that stands beside its knob's label. @param {Page} page @param {string} name @param {Json} value */
export function valueText(page, name, value) {
  const knob = knobNamed(page, name);
  if (value === undefined || value === null) return knob.follows ? "auto" : "–";
  if (typeof value === "boolean") return value ? "on" : "off";
  if (typeof value === "number") return Math.abs(value) < 1000 ? spell(value) : whole(value);
  if (knob.type === "object") return value.name || (value.count ? `${whole(value.count)} measured` : "your own");
  return knob.choice_labels?.[value] ?? knob.own_choices?.[value] ?? (String(value) || "none");
}

/** A model of this kind is never certain. @param {number} share */
export const chance = (share) => (share < 0.01 ? "<1%" : share > 0.99 ? ">99%" : percent(share));

/** A figure, with its range or other remarks under it. @param {Node | string} text @param {...string} remarks */
export function remarked(text, ...remarks) {
  const lines = remarks.filter(Boolean).map((remark) => element("span", { class: "detail" }, ` ${remark}`));
  return element("span", { class: "remarked" }, text, ...lines);
}

/** @param {Difference | null | undefined} difference */
export function gainOf(difference) {
  if (!difference) return "–";
  const { ratio, ratio_range: ends, call } = difference;
  if (call === "the same speed") return "the same";
  const range = ends.map((end) => signedPercent(end - 1)).join(" to ");
  return remarked(signedPercent(ratio - 1), range, call === "too close to call" ? call : "");
}

/** @param {Difference | undefined} difference */
export function addedRiskOf(difference) {
  if (!difference) return "–";
  const { risk_change: change, risk_change_range: ends } = difference;
  const [middle, low, high] = [change, ...ends].map((share) => signedPercent(share).replace("%", ""));
  if (low === "+0" && high === "+0") return "about the same";
  return remarked(`${middle} pt`, `${low} to ${high}`, ends[0] < 0 && ends[1] > 0 ? "too close to call" : "");
}
