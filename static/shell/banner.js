/** The page's own messages: a problem with its ways out, and a notice. */

import { byId, element, fill, setText } from "../lib/dom.js";

/** @typedef {{message: string, ways?: Record<string, () => void>}} Problem The ways out are by their buttons' text. */

/** @type {Map<string, Problem | null>} */
const problems = new Map([
  ["action", null],
  ["link", null],
  ["result", null],
]);

/** Of several problems, the first source's shows. @param {"action" | "link" | "result"} source @param {Problem | null} problem */
export function showProblem(source, problem) {
  problems.set(source, problem);
  const { message = "", ways = {} } = [...problems.values()].find(Boolean) ?? {};
  const banner = byId("problem");
  if (banner.hidden !== !message) banner.hidden = !message;
  fill(banner, [message, Object.keys(ways)], () => [
    element("span", {}, message),
    ...Object.entries(ways).map(([text, onclick]) => element("button", { onclick }, text)),
  ]);
}

/** @param {string} text */
export const say = (text) => setText(byId("notice"), text);
