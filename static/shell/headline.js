/** The result in four figures and a verdict, above every place. */

import { byId, element, fill, quietButton, setText } from "../lib/dom.js";
import { describeChanges, duration, figure, percent, span, whole } from "../lib/format.js";

/** @import { Page, Result } from "../lib/types.js" */

/**
 * Each figure's value, its unit, its 80% range, and one more line.
 * @type {Record<string, {label: string, read: (result: Result) => string[]}>}
 */
const FIGURES = {
  speed: {
    label: "Speed",
    read({ summary, ranges, gain }) {
      const rate = figure(summary.tokens_per_s);
      if (!gain) return [rate, "tokens/s", span(ranges.tokens_per_s), "BF16 doesn't fit"];
      const [low, high] = gain.ratio_range.map((end) => end.toFixed(2));
      return [`${gain.ratio.toFixed(2)}×`, gain.over, low === high ? "" : `${low} to ${high}×`, `${rate} tokens/s`];
    },
  },
  risk: {
    label: "Collapse risk",
    read: ({ risk, ranges, config, alarms }) => [
      alarms.length ? "Alarm" : risk.level[0].toUpperCase() + risk.level.slice(1),
      alarms.length ? `forecast ${risk.percent}` : risk.percent,
      span(ranges.collapse_risk, percent),
      `by step ${whole(config.steps)}`,
    ],
  },
  step: {
    label: "Step time",
    read: ({ summary, ranges }) => [
      figure(summary.step_time_s),
      "s",
      `${span(ranges.step_time_s)} s`,
      `${duration(summary.duration_s)} in all`,
    ],
  },
  reward: {
    label: "Final reward",
    read: ({ summary, ranges }) => [
      summary.final_reward.toFixed(2),
      "",
      span(ranges.final_reward, (end) => end.toFixed(2)),
      `KL ${figure(summary.kl)}/token`,
    ],
  },
};

/** @param {Page} page */
export function buildHeadline(page) {
  const cells = Object.entries(FIGURES).map(([name, { label, read }]) => {
    const parts = [
      element("b", { id: `figure-${name}` }),
      element("span", { class: "unit" }),
      element("span", { class: "range", title: "The 80% range" }),
      element("span", { class: "more" }),
    ];
    const [value, unit, ...details] = parts;
    const lines = [element("dd", {}, value, " ", unit), element("dd", { class: "detail" }, ...details)];
    return { read, parts, node: element("div", { class: name }, element("dt", {}, label), ...lines) };
  });
  const verdict = element("span", { id: "verdict" });
  const action = element("span");
  const figures = element("dl", {}, ...cells.map(({ node }) => node));
  const body = element("div", {}, figures, element("p", { class: "lead", role: "status" }, verdict, " ", action));

  /** @param {Result} result */
  function draw(result) {
    const { wont_start: shortage, risk, config, alarms } = result;
    for (const { read, parts } of cells) read(result).forEach((text, at) => setText(parts[at], text));
    body.dataset.level = shortage ? "wont-start" : alarms.length ? "high" : risk.level;
    setText(verdict, result.verdict);
    fill(action, [shortage, alarms.length, risk.assumes_bf16_holds, config.assume_bf16_holds], () => [offer(result)]);
  }

  /** @param {Result} result */
  function offer({ wont_start: shortage, risk, config, alarms }) {
    const assume = (/** @type {boolean} */ isOn) => () => page.change({ assume_bf16_holds: isOn });
    if (shortage) {
      const properties = { title: `Set ${describeChanges(shortage.fix)}`, onclick: () => page.change(shortage.fix) };
      return Object.keys(shortage.fix).length ? element("button", properties, "Make it fit") : "";
    }
    if (alarms.length) return "";
    if (risk.assumes_bf16_holds) return quietButton("Don't assume that", assume(false));
    return config.assume_bf16_holds ? "" : quietButton("Assume that BF16 holds", assume(true));
  }
  byId("headline").append(page.showResult(body, draw).node);
}
