/** Numbers and knobs as text. */

const threeDigits = new Intl.NumberFormat("en-US", { maximumSignificantDigits: 3 });

/** About three significant digits. @param {number} value */
export const figure = (value) => threeDigits.format(value).replace("-", "−");

/** @param {number} share */
export const percent = (share) => `${figure(Math.round(share * 100) || 0)}%`;

/** A knob's value as people type it: 1e-6, not 0.000001. @param {boolean|number|string} value */
export function spell(value) {
  return typeof value === "number" && value !== 0 && Math.abs(value) < 1e-3 ? value.toExponential() : String(value);
}

/** @param {Record<string, boolean|number|string>} changes */
export function describeChanges(changes) {
  return Object.entries(changes)
    .map(([name, value]) => `${name}=${spell(value)}`)
    .join(", ");
}

/** The unit in which a span of time reads best. @param {number} spanS */
export function timeUnit(spanS) {
  if (spanS >= 3 * 3600) return { name: "h", seconds: 3600 };
  return spanS >= 600 ? { name: "min", seconds: 60 } : { name: "s", seconds: 1 };
}

/** The least of `multiples` times a power of ten that is at least `value`. @param {number} value */
export function roundUp(value, multiples = [1, 2, 5]) {
  const decade = 10 ** Math.floor(Math.log10(value));
  return decade * [...multiples, 10].find((multiple) => decade * multiple >= value);
}
