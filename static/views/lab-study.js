/** The study's settings in words and in rows. */

import { element } from "../dom.js";
import { table } from "../tables.js";

const reward = (value) => value.toFixed(2);

/** Over the seeds. */
export function finalReward({ seeds }) {
  const sorted = seeds.final_reward.toSorted((a, b) => a - b);
  const middle = (sorted.length - 1) / 2;
  return { median: (sorted[Math.floor(middle)] + sorted[Math.ceil(middle)]) / 2, low: sorted[0], high: sorted.at(-1) };
}

function collapses({ seeds: { collapse_step: steps } }) {
  return `${steps.filter((step) => step !== null).length} of ${steps.length}`;
}

export function describeSetting(setting) {
  const { median, low, high } = finalReward(setting);
  return (
    `The study ended at a median reward of ${reward(median)} (${reward(low)} to ${reward(high)}), and ${collapses(setting)} seeds collapsed. ` +
    `The simulator gives ${reward(setting.simulated.final_reward)}, ${setting.held_out ? "without having seen" : "but was fitted to"} this setting.`
  );
}

/** @param {(name: string) => void} pick */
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
  return table("The group's settings", [["Setting", "Measured", "Predicted", "Collapsed"], ...rows], { numeric: [1, 2, 3] });
}
