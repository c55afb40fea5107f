/** Writing links. The server reads them, so that older versions are upgraded in one place. */

import { spell } from "../lib/format.js";

/** @import { Knobs, Schema, State } from "../lib/types.js" */

/**
 * `ends=rev` promises the last entry, so a link that was cut short gives itself away, and yet can be edited by hand.
 * @param {Pick<Schema, "link_version" | "model_revision">} schema
 * @param {Partial<State>} state
 */
export function addressOf(schema, { knobs = {}, packedProfile, view, tour, pins = [], options = {}, refusedLink }) {
  const kept = Object.entries(options).map(([name, text]) => [`view.${name}`, text]);
  const pinned = pins.map((pin) => ["pin", String(new URLSearchParams(entries(pin)))]);
  const content = [...entries(knobs), ...entries({ view, tour }), ...pinned, ...kept];
  const query = new URLSearchParams([
    ...entries({ v: schema.link_version, ends: "rev" }),
    ...content,
    ...entries({ profile: packedProfile, rev: schema.model_revision }),
  ]);
  return refusedLink ?? `?${query}`;
}

/**
 * A table gets one entry for each field, as in `custom_gpu.memory_gib=96`, so that it stays editable.
 * @param {Knobs} knobs
 * @returns {string[][]}
 */
function entries(knobs, prefix = "") {
  return Object.entries(knobs).flatMap(([name, value]) => {
    if (value === null || value === undefined) return [];
    if (Array.isArray(value)) return [[prefix + name, value.join(",")]];
    if (typeof value === "object") return entries(value, `${name}.`);
    // 4.096 would read as a German 4096 too, and 4.0960 can't.
    const text = typeof value === "number" ? spell(value).replace(/^[1-9]\d{0,2}\.\d{3}$/, "$&0") : String(value);
    return [[prefix + name, text]];
  });
}

/** The link's query less one knob, or null if it doesn't have that one. @param {string} link @param {string} name */
export function without(link, name) {
  const all = [...new URLSearchParams(link.slice(link.indexOf("?") + 1).replaceAll("&amp;", "&"))];
  const isPart = (/** @type {string[]} */ [key, value]) =>
    key.split(".")[0] === name || (name === `custom_${key}` && value === "custom");
  return all.some(isPart) ? `?${new URLSearchParams(all.filter((entry) => !isPart(entry)))}` : null;
}

/** @param {string} text */
export const looksLikeLink = (text) => /^\s*(https?:\/\/\S*)?\?v=\d|https?:\/\/\S*([?&]|%3F)v(=|%3D)\d/i.test(text);
