/** Collapse risk on a chart. Decisions are made among the low risks, so a square root gives them more room. */

import { describeChanges, figure, percent } from "./format.js";
import { plainText } from "./plot.js";

/** @import { Knobs } from "./types.js" */

const TICKS = [0, 0.02, 0.1, 0.25, 0.5, 1];

export const riskPlace = Math.sqrt;

/** It ends at the first tick that no risk passes. */
export function riskAxis(highest = 1) {
  const end = riskPlace(TICKS.find((tick) => tick && tick >= highest) ?? 1);
  const ticks = { tickvals: TICKS.map(riskPlace), ticktext: TICKS.map(percent) };
  return { title: "collapse risk", type: "linear", range: [-0.03 * end, 1.03 * end], ...ticks };
}

/** A point's hover text. @param {number} speed @param {number} risk @param {Knobs} changes */
export function describePoint(speed, risk, changes, more = "") {
  const lines = Object.entries(changes).map(([name, value]) => describeChanges({ [name]: value }));
  return [`${figure(speed)} tokens/s, risk ${percent(risk)}${more}`, ...lines].map(plainText).join("<br>");
}
