/** Knobs' values in a few words. */

import { spell } from "../lib/format.js";

/** @import { Json } from "../lib/types.js" */
/** @import { Store } from "./store.js" */

/**
 * The name of the user's own model or GPU, if they have given one.
 * @param {Store} store
 * @param {string} name
 * @param {string} choice
 * @returns {string | undefined}
 */
export function ownLabel({ state }, name, choice) {
  const custom = state.knobs[`custom_${name}`];
  return choice === "local" ? state.profile?.gpu?.name : custom && (custom.name || "Your own");
}

/** @param {Store} store @param {string} name @param {Json} value @returns {string} */
export function labelOf(store, name, value) {
  const knob = store.knobs.get(name);
  if (!knob) return `${name}=${spell(value)}`;
  const label = knob.label.replace(/^[A-Z](?![A-Z])/, (first) => first.toLowerCase());
  if (knob.own_choices?.[value]) return ownLabel(store, name, value) ?? knob.own_choices[value];
  if (knob.type === "object") return value ? value.name || knob.label : `no ${label}`;
  if (knob.type === "boolean") return `${label} ${value ? "on" : "off"}`;
  return knob.choice_labels?.[value] ?? `${label} ${spell(value)}`;
}

/** @param {number} index */
export const pinName = (index) => `Pin ${String.fromCharCode(65 + index)}`;
