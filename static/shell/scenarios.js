/** The row of one-click scenarios, and the user's own pins. */

import { byId, element, fill, quietButton } from "../lib/dom.js";
import { describeChanges } from "../lib/format.js";
import { sameKnobs } from "../lib/knobs.js";
import { pinName } from "./labels.js";

/** @import { Knobs, Page } from "../lib/types.js" */

/** @param {Page} page @returns {() => void} Draws the row. */
export function buildScenarios(page) {
  /** A model, GPU or lengths that took a file or a form to enter outlast a change of scenario. @param {Knobs} config */
  function withOwn(config) {
    const { knobs } = page.state;
    const own = page.schema.knobs.filter(({ name, type, own_choices: choices }) =>
      type === "object" ? knobs[name] : choices?.[knobs[name]],
    );
    return { ...config, ...Object.fromEntries(own.map(({ name }) => [name, knobs[name]])) };
  }

  const scenarios = page.schema.scenarios.map(({ name, story, config }) => ({
    config,
    button: element("button", { title: story, onclick: () => page.load(withOwn(config)) }, name),
  }));
  byId("scenarios").append(
    ...scenarios.map(({ button }) => button),
    quietButton("Reset all", () => page.load({})),
  );
  byId("pin").addEventListener("click", () => page.pin());

  /** @param {Knobs} knobs @param {number} index */
  function pinChip(knobs, index) {
    const name = pinName(index);
    const title = describeChanges(knobs) || "The defaults";
    const remove = () => (byId("pin").focus(), page.unpin(knobs));
    const load = element("button", { class: "quiet", title, onclick: () => page.load(knobs) }, name);
    return element("span", { class: "pin" }, load, quietButton("×", remove, `Remove ${name}`));
  }

  return () => {
    const { knobs, pins } = page.state;
    for (const { config, button } of scenarios) {
      const isOn = String(sameKnobs(withOwn(config), knobs));
      if (button.ariaPressed !== isOn) button.ariaPressed = isOn;
    }
    const compare = quietButton("Compare", () => page.open("compare"), "Compare the pins");
    fill(byId("pins"), pins, () => (pins.length ? [...pins.map(pinChip), compare] : []));
  };
}
