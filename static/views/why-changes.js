/** The ranked changes, each with what it gives and a button that applies it. */

import { sameKnobs } from "../address.js";
import { element } from "../dom.js";
import { describeChanges, figure, percent } from "../format.js";
import { table } from "../tables.js";

const LISTS = {
  faster: { title: "Faster", none: "No single change adds notably to the throughput." },
  safer: { title: "Safer", none: "No single change adds notably to the margin." },
};
const NOTABLE_DROPPED_SHARE = 0.05;
const NOTABLE_REWARD_LOSS = 0.02;

export const signedPercent = (share) => `${Math.round(100 * share) >= 0 ? "+" : ""}${percent(share)}`;

/** @param {import("../main.js").Page} page */
export function changeLists(page) {
  const node = element("div", { id: "why-changes", class: "columns ruled result", tabindex: -1, role: "group", "aria-label": "Single changes" });
  const progress = element("progress", { "aria-label": "Changes tried", hidden: "" });
  const say = (text) => node.replaceChildren(progress, element("p", { class: "detail" }, text));
  let knobs;

  /** The figures hold only for the knobs that they were worked out from. */
  function apply(change) {
    if (node.ariaBusy === "true" || !sameKnobs(knobs, page.state.knobs)) return;
    node.focus({ preventScroll: true }); // The button is about to go.
    page.change(change);
  }

  function list(name, suggestions, present) {
    const { title, none } = LISTS[name];
    const rows = suggestions.map((each) => row(each, present, apply));
    const header = ["Change", "Tokens/s", "Margin", "Risk", element("span", { class: "unseen" }, "Apply")];
    const body = rows.length ? table(`${title} changes`, [header, ...rows], { numeric: [1, 2, 3, 4] }) : element("p", { class: "detail" }, none);
    return element("section", { id: `why-${name}` }, element("h2", {}, `${title}, with one change`), body);
  }

  return {
    node,
    wait() {
      knobs = page.state.knobs;
      node.ariaBusy = "true";
      if (!node.querySelector("section")) say("Trying single changes…");
    },
    advance({ done, total }) {
      Object.assign(progress, { hidden: false, max: total, value: done });
    },
    fail() {
      progress.hidden = true;
      node.ariaBusy = "false";
      say("No changes were tried.");
    },
    /** @param {object} ranking @param {object} present The summary that they start from. */
    show(ranking, present) {
      const order = ranking.at_risk ? ["safer", "faster"] : ["faster", "safer"];
      progress.hidden = true;
      node.replaceChildren(progress, ...order.map((name) => list(name, ranking[name], present)));
      if (ranking.shortage) node.append(element("p", { class: "warning" }, ranking.shortage));
      if (ranking.tried < ranking.candidates) {
        node.append(element("p", { class: "warning" }, `The run is so large that only ${ranking.tried} of ${ranking.candidates} changes were tried.`));
      }
      node.ariaBusy = "false";
    },
  };
}

function row({ change, label, followers, summary, throughput_ratio: ratio, margin_gain: gain, at_risk: isAtRisk }, present, apply) {
  const notes = [
    Object.keys(followers).length && `with ${describeChanges(followers)}`,
    summary.dropped_share > present.dropped_share + NOTABLE_DROPPED_SHARE && `drops ${percent(summary.dropped_share)}`,
    !isAtRisk && summary.final_reward < present.final_reward - NOTABLE_REWARD_LOSS && `final reward ${summary.final_reward.toFixed(2)}`,
  ].filter(Boolean);
  const both = (value, difference) => element("span", {}, element("span", { class: "value" }, value), " ", element("span", { class: "detail" }, difference));
  return [
    element("span", {}, label, element("span", { class: "detail notes" }, notes.join("; "))),
    both(figure(summary.tokens_per_s), signedPercent(ratio - 1)),
    both(percent(summary.stability_margin), signedPercent(gain).replace("%", " pt")),
    element("span", isAtRisk ? { class: "at-risk" } : {}, percent(summary.collapse_risk)),
    element("button", { class: "quiet", "aria-label": `Apply ${label}`, onclick: () => apply(change) }, "Apply"),
  ];
}
