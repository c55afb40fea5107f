/** Choices that live in the link, as `view.NAME`. */

import { segments } from "./dom.js";

/** @import { Page } from "./types.js" */

/** @param {Page} page @param {string} option @param {Record<string, string>} choices Texts, by value. */
export function choiceIn(page, option, choices, usual = Object.keys(choices)[0]) {
  const given = page.state.options[option];
  return Object.hasOwn(choices, given) ? given : usual;
}

/** @param {Page} page @param {string} option @param {string} label @param {Record<string, string>} choices */
export function optionSwitch(page, option, label, choices, usual = Object.keys(choices)[0]) {
  const { node, show } = segments(label, choices, (value) => page.setOption(option, value === usual ? null : value));
  const read = () => choiceIn(page, option, choices, usual);
  return { node, read, update: () => show(read()) };
}
