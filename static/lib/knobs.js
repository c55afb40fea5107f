/** Comparing sets of knobs. */

/** @import { Json, Knobs } from "./types.js" */

/** The same text for the same data, in whatever order its keys are. @param {Json} data */
export function fingerprint(data) {
  return JSON.stringify(data, (_, value) =>
    value?.constructor === Object ? Object.fromEntries(Object.entries(value).sort(byKey)) : value,
  );
}

/** @type {(one: [string, Json], other: [string, Json]) => number} */
const byKey = ([one], [other]) => (one < other ? -1 : 1);

/** @param {Knobs} one @param {Knobs} other */
export const sameKnobs = (one, other) => fingerprint(one) === fingerprint(other);

/** @param {Knobs} knobs @param {string[]} names @returns {Knobs} */
export function omit(knobs, names) {
  return Object.fromEntries(Object.entries(knobs).filter(([name]) => !names.includes(name)));
}
