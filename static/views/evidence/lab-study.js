/** The study's settings in words and in rows. */

import { element } from "../../lib/dom.js";
import { detail } from "../../lib/sections.js";
import { table } from "../../lib/tables.js";

/** @import { Json } from "../../lib/types.js" */

const reward = (/** @type {number} */ value) => value.toFixed(2);

/** Over the seeds. @param {{seeds: {final_reward: number[]}}} setting */
export function finalReward({ seeds }) {
  const sorted = seeds.final_reward.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return {
    median: (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2,
    low: sorted[0],
    high: sorted[sorted.length - 1],
  };
}

/** @param {{seeds: {collapse_step: (number | null)[]}}} setting */
function collapses({ seeds: { collapse_step: steps } }) {
  return `${steps.filter((step) => step !== null).length} of ${steps.length}`;
}

/** @param {{settings: Json[], rank_correlation: number, command: string, hardware: string}} study */
export function introduce({ settings, rank_correlation: correlation, command, hardware }) {
  const heldOut = settings.filter((setting) => setting.held_out).length;
  const lead =
    `On the ${heldOut} settings that its fit never saw, the simulator's final reward has a rank correlation ` +
    `of ${correlation.toFixed(2)} with the measured one. The right order would give 1, and chance 0.`;
  const method =
    "A two-layer mixture of experts learns to sort digits by GRPO, from weights that really lag and are really quantized. " +
    "So small a model tests the simulator's shape, not its thresholds for a large one. " +
    "We chose that shape with all settings in view, which flatters the correlation. " +
    `${settings.length} settings, ${settings[0].seeds.final_reward.length} seeds each, by `;
  return [element("p", { class: "lead" }, lead), detail(method, element("code", {}, command), ` on ${hardware}.`)];
}

/** @param {Json} setting */
export function describeSetting(setting) {
  const { median, low, high } = finalReward(setting);
  return (
    `The study ended at a median reward of ${reward(median)} (${reward(low)} to ${reward(high)}), and ${collapses(setting)} seeds collapsed. ` +
    `The simulator gives ${reward(setting.simulated.final_reward)}, ${setting.held_out ? "without having seen" : "but was fitted to"} this setting.`
  );
}

/** @param {Json[]} settings @param {(name: string) => void} pick */
export function groupTable(settings, pick) {
  const rows = settings.map((setting) => [
    element(
      "span",
      {},
      element("button", { class: "quiet", value: setting.name, onclick: () => pick(setting.name) }, setting.name),
      element("span", { class: "detail" }, setting.held_out ? "" : " fitted"),
    ),
    reward(finalReward(setting).median),
    reward(setting.simulated.final_reward),
    collapses(setting),
  ]);
  return table("The group's settings", [["Setting", "Measured", "Predicted", "Collapsed"], ...rows], {
    numeric: [1, 2, 3],
  });
}
