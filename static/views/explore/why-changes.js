/** The single changes that help most, each with what it gives and a button that applies it. */

import { stream } from "../../lib/api.js";
import { element, quietButton } from "../../lib/dom.js";
import { describeChanges, figure, percent, signedPercent } from "../../lib/format.js";
import { detail, warningsOf } from "../../lib/sections.js";
import { table } from "../../lib/tables.js";

/** @import { Json, Page } from "../../lib/types.js" */

const SETTLE_MS = 500; // They take dozens of runs.
const NOTABLE_DROPPED_SHARE = 0.05;
const NOTABLE_REWARD_LOSS = 0.02;

/** @param {Page} page */
export function singleChanges(page) {
  const body = element("div", { class: "columns ruled" });

  /** @param {Json} ranking @param {{summary: Json}} input */
  function draw(ranking, { summary }) {
    const lists = [
      list("Faster", ranking.faster, summary, "No single change adds notably to the throughput."),
      list("Safer", ranking.safer, summary, "No single change lowers the risk notably."),
    ];
    const warnings = warningsOf(ranking.shortage ? [ranking.shortage] : []);
    body.replaceChildren(...(ranking.at_risk ? lists.reverse() : lists), ...warnings);
  }

  /** @param {string} title @param {Json[]} suggestions @param {Json} present @param {string} none */
  function list(title, suggestions, present, none) {
    const header = ["Change", "Tokens/s", "Risk", element("span", { class: "unseen" }, "Apply")];
    const rows = suggestions.map((each) => [
      ...describe(each, present),
      quietButton("Apply", () => page.change(each.change), `Apply ${each.label}`),
    ]);
    const found = table(`${title} changes`, [header, ...rows], { numeric: [1, 2, 3] });
    const heading = element("h3", {}, `${title}, with one change`);
    return element("section", {}, heading, rows.length ? found : detail(none));
  }

  return page.answer({
    name: "changes",
    input: () => page.result && { body: page.body(), summary: page.result.summary },
    async ask(input, { signal }) {
      for await (const item of stream("why/changes", input.body, signal)) if (!("done" in item)) return item;
      throw new Error("The answer ended early. The server's terminal shows the cause.");
    },
    settleMs: SETTLE_MS,
    lazy: true,
    waiting: "Trying single changes…",
    body,
    draw,
  }).node;
}

/** @param {Json} suggestion @param {Json} present The summary that it starts from. */
function describe({ label, followers, summary, throughput_ratio: ratio, at_risk: isAtRisk }, present) {
  const notes = [
    Object.keys(followers).length && `with ${describeChanges(followers)}`,
    summary.dropped_share > present.dropped_share + NOTABLE_DROPPED_SHARE && `drops ${percent(summary.dropped_share)}`,
    summary.final_reward < present.final_reward - NOTABLE_REWARD_LOSS &&
      `final reward ${summary.final_reward.toFixed(2)}`,
  ].filter(Boolean);
  const aside = (/** @type {string} */ text) => element("span", { class: "detail" }, text);
  const added = signedPercent(summary.collapse_risk - present.collapse_risk).replace("%", " pt");
  return [
    element("span", {}, label, element("span", { class: "detail notes" }, notes.join("; "))),
    element("span", {}, `${figure(summary.tokens_per_s)} `, aside(signedPercent(ratio - 1))),
    element("span", isAtRisk ? { class: "at-risk" } : {}, `${percent(summary.collapse_risk)} `, aside(added)),
  ];
}
