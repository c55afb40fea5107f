/** The row of one-click scenarios. */

import { sameKnobs } from "./address.js";
import { element } from "./dom.js";

/**
 * @param {HTMLElement} row
 * @param {{scenarios: {name: string, story: string, config: object}[], knobs: object[]}} schema
 * @param {(knobs: object) => void} load
 * @returns {(knobs: object) => void} Marks the scenario that has just these knobs.
 */
export function buildScenarios(row, schema, load) {
  let own = {};
  const buttons = schema.scenarios.map(({ name, story, config }) =>
    element("button", { title: story, onclick: () => load({ ...config, ...own }) }, name),
  );
  row.replaceChildren(...buttons, element("button", { class: "quiet", onclick: () => load({}) }, "Reset all"));
  return (knobs) => {
    // A model, GPU or lengths that took a file or a form to enter outlast a change of scenario.
    const kept = schema.knobs.filter(({ name, type, own_choices }) =>
      type === "object" ? knobs[name] : own_choices?.[knobs[name]],
    );
    own = Object.fromEntries(kept.map(({ name }) => [name, knobs[name]]));
    for (const [index, { config }] of schema.scenarios.entries()) {
      buttons[index].setAttribute("aria-pressed", sameKnobs({ ...config, ...own }, knobs));
    }
  };
}
