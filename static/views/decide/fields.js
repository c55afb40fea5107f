/** Inputs that live in the link, as `view.NAME`. The server reads their text, so 0.05 and 5% both do. */

import { element, setText } from "../../lib/dom.js";
import { choiceIn } from "../../lib/options.js";

/** @import { AnswerView, Page } from "../../lib/types.js" */

/** @typedef {{node: HTMLElement, update: () => void, summary?: () => string}} Field The summary is empty unless set. */

/** @param {Page} page @param {string} option */
export const listIn = (page, option) => page.state.options[option]?.split(",") ?? [];

/**
 * @param {Page} page
 * @param {string} option
 * @param {string} label
 * @param {Record<string, string>} properties Of the input.
 * @returns {Field}
 */
export function textField(page, option, label, properties) {
  const oninput = () => page.setOption(option, input.value.trim());
  const input = element("input", { autocomplete: "off", spellcheck: false, oninput, ...properties });
  function update() {
    const text = page.state.options[option] ?? "";
    if (input.value.trim() !== text) input.value = text;
  }
  return { node: element("label", {}, label, input), update, summary: () => input.value && `${label} ${input.value}` };
}

/**
 * @param {Page} page
 * @param {string} option
 * @param {string} label
 * @param {Record<string, string>} choices Texts, by value.
 * @returns {Field}
 */
export function menuField(page, option, label, choices, read = () => choiceIn(page, option, choices)) {
  const options = Object.entries(choices).map(([value, text]) => element("option", { value }, text));
  const menu = element("select", { onchange: () => page.setOption(option, menu.value) }, ...options);
  return {
    node: element("label", {}, label, menu),
    update: () => void (menu.value = read()),
    summary: () => read() && `${label} ${choices[read()]}`,
  };
}

/**
 * The form of an answer that takes seconds: its fields, and one button that starts or cancels it.
 * @param {string} verb
 * @param {AnswerView<any>} answer
 * @param {Field[]} fields
 * @returns {Field}
 */
export function jobForm(verb, answer, fields, start = answer.start) {
  // The second click of two would cancel what the first has started.
  const onclick = (/** @type {MouseEvent} */ event) => event.detail > 1 && event.preventDefault();
  const button = element("button", { class: "primary", onclick }, verb);
  const bar = element("progress", { "aria-label": "Progress", hidden: "" });
  answer.subscribe(() => {
    setText(button, answer.isBusy ? "Cancel" : verb);
    answer.node.classList.toggle("failed", answer.error !== null);
    bar.hidden = !answer.isBusy;
    if (answer.value?.progress < 1) bar.value = answer.value.progress;
    else bar.removeAttribute("value");
  });

  /** @param {SubmitEvent} event */
  function onsubmit(event) {
    event.preventDefault();
    // Enter in a field asks about what was typed, even while an earlier job runs.
    if (answer.isBusy && !(document.activeElement instanceof HTMLInputElement)) answer.cancel();
    else start();
  }
  return {
    node: element("form", { class: "toolbar", onsubmit }, ...fields.map(({ node }) => node), button, bar),
    update: () => fields.forEach((field) => field.update()),
  };
}
