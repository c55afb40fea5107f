/** The row of one-click scenarios. */

import { sameKnobs } from "./address.js";
import { element } from "./dom.js";

/**
 * @param {HTMLElement} row
 * @param {{name: string, story: string, config: object}[]} scenarios
 * @param {(knobs: object) => void} load
 * @returns {(knobs: object) => void} Marks the scenario that has just these knobs.
 */
export function buildScenarios(row, scenarios, load) {
  const buttons = scenarios.map(({ name, story, config }) =>
    element("button", { title: story, onclick: () => load(config) }, name),
  );
  row.replaceChildren(...buttons, element("button", { class: "quiet", onclick: () => load({}) }, "Reset all"));
  return (knobs) =>
    buttons.forEach((button, index) => button.setAttribute("aria-pressed", sameKnobs(scenarios[index].config, knobs)));
}
