/** Writing links. The server reads them, so that older versions are upgraded in one place. */

import { spell } from "./format.js";

/**
 * @param {{link_version: number, model_revision: number}} schema
 * @param {Record<string, boolean|number|string>} knobs Only those that were set.
 * @param {string|null} packedProfile
 */
export function linkQuery(schema, knobs, packedProfile) {
  const query = new URLSearchParams({ v: schema.link_version });
  for (const [name, value] of Object.entries(knobs)) query.set(name, spell(value));
  query.set("rev", schema.model_revision);
  if (packedProfile) query.set("profile", packedProfile);
  return `?${query}`;
}

/** The link's query less one entry, or null if it has no such entry. @param {string} link @param {string} name */
export function without(link, name) {
  const query = new URLSearchParams(link.slice(link.indexOf("?") + 1));
  if (!query.has(name)) return null;
  query.delete(name);
  return `?${query}`;
}

/** @param {string} text */
export const looksLikeLink = (text) => /[?&]v=\d/.test(text);
