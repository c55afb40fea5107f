/** Numbers and knobs as text. */

/** @import { Json, Knobs } from "./types.js" */

const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/** About three significant digits. @param {number} value */
export const figure = (value) => threeDigits.format(value).replace("-", "−");

/** @param {number} value */
export const whole = (value) => Math.round(value).toLocaleString("en-US");

/** @param {number} number @param {string} noun */
export const count = (number, noun) => `${whole(number)} ${noun}${number === 1 ? "" : "s"}`;

/** @param {number} share */
export const percent = (share) => `${figure(Math.round(share * 100) || 0)}%`;

/** @param {number} share */
export const signedPercent = (share) => `${Math.round(100 * share) >= 0 ? "+" : ""}${percent(share)}`;

/** Two digits, since a third would claim more than a range knows. @param {number[]} ends */
export const span = (ends, write = figure) => ends.map((end) => write(Number(end.toPrecision(2)))).join(" to ");

/** A knob's value as people type it: 1e-6, not 0.000001. @param {Json} value */
export function spell(value) {
  return typeof value === "number" && value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential() : String(value);
}

/** @param {Knobs} changes */
export function describeChanges(changes) {
  return Object.entries(changes)
    .map(([name, value]) => `${name}=${spell(value)}`)
    .join(", ");
}

/** The unit in which a span of time reads best. @param {number} spanS */
export function timeUnit(spanS) {
  if (spanS >= 4 * 86_400) return { name: "days", seconds: 86_400 };
  if (spanS >= 3 * 3600) return { name: "h", seconds: 3600 };
  return spanS >= 600 ? { name: "min", seconds: 60 } : { name: "s", seconds: 1 };
}

/** @param {number} spanS */
export function duration(spanS) {
  const { name, seconds } = timeUnit(spanS);
  return `${figure(spanS / seconds)} ${name}`;
}

/** The least of `multiples` times a power of ten that is at least `value`. @param {number} value */
export function roundUp(value, multiples = [1, 2, 5]) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * (multiples.find((multiple) => decade * multiple >= value) ?? 10);
}
