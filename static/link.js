/** Writing links. The server reads them, so that older versions are upgraded in one place. */

import { spell } from "./format.js";

/**
 * @param {{link_version: number, model_revision: number}} schema
 * @param {Record<string, boolean|number|string|object>} knobs Only those that were set.
 * @param {string|null} packedProfile
 */
export function linkQuery(schema, knobs, packedProfile) {
  const query = new URLSearchParams([["v", schema.link_version], ...entries(knobs), ["rev", schema.model_revision]]);
  if (packedProfile) query.set("profile", packedProfile);
  return `?${query}`;
}

/** A table gets one entry for each field, as in `custom_gpu.memory_gib=96`, so that it stays editable. */
function entries(knobs, prefix = "") {
  return Object.entries(knobs).flatMap(([name, value]) => {
    if (value === null || value === undefined) return [];
    if (Array.isArray(value)) return [[prefix + name, value.join(",")]];
    if (typeof value === "object") return entries(value, `${name}.`);
    // 4.096 would read as a German 4096 too, and 4.0960 can't.
    return [[prefix + name, typeof value === "number" ? spell(value).replace(/^[1-9]\d{0,2}\.\d{3}$/, "$&0") : value]];
  });
}

/** The link's query less one knob, or null if it doesn't have that one. @param {string} link @param {string} name */
export function without(link, name) {
  const all = [...new URLSearchParams(link.slice(link.indexOf("?") + 1).replaceAll("&amp;", "&"))];
  const isPart = ([key, value]) => key.split(".")[0] === name || (name === `custom_${key}` && value === "custom");
  return all.some(isPart) ? `?${new URLSearchParams(all.filter((entry) => !isPart(entry)))}` : null;
}

/** @param {string} text */
export const looksLikeLink = (text) => /([?&]|%3F)v(=|%3D)\d/i.test(text);
