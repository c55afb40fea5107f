/** The whole state as the query of a link. */

import { linkQuery } from "./link.js";

/**
 * @typedef {object} State What a link carries.
 * @property {Record<string, any>} knobs Only those that were set.
 * @property {object|null} profile Null is the shipped one.
 * @property {string|null} packedProfile
 * @property {string|null} view Null is the first screen.
 * @property {string|null} tour The tour's step.
 * @property {Record<string, any>[]} pins
 * @property {Record<string, string>} options What the views keep.
 */

/** @type {State} */
export const BLANK = { knobs: {}, profile: null, packedProfile: null, view: null, tour: null, pins: [], options: {} };

/** @param {object} schema @param {State} state */
export function addressOf(schema, { knobs, packedProfile, view, tour, pins, options }) {
  const query = new URLSearchParams(linkQuery(schema, knobs, null));
  if (view) query.set("view", view);
  if (tour) query.set("tour", tour);
  for (const pin of pins) query.append("pin", knobsQuery(schema, pin));
  for (const [name, text] of Object.entries(options)) query.set(`view.${name}`, text);
  if (packedProfile) query.set("profile", packedProfile); // Last, since it is long and unreadable.
  return `?${query}`;
}

function knobsQuery(schema, knobs) {
  const query = new URLSearchParams(linkQuery(schema, knobs, null));
  query.delete("v");
  query.delete("rev");
  return String(query);
}

/** Whether two sets of knobs are the same, in whatever order. */
export function sameKnobs(one, other) {
  const fingerprint = (knobs) =>
    JSON.stringify(
      Object.keys(knobs)
        .sort()
        .map((name) => [name, knobs[name]]),
    );
  return fingerprint(one) === fingerprint(other);
}
