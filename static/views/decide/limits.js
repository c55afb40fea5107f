/** What plans, searches and reports all keep to: the limits on risk and reward, and the locks. */

import { element, setText } from "../../lib/dom.js";
import { percent } from "../../lib/format.js";
import { detail } from "../../lib/sections.js";
import { listIn, textField } from "./fields.js";
import { knobLabel, valueText } from "./words.js";

/** @import { Page } from "../../lib/types.js" */
/** @import { Field } from "./fields.js" */
/** @import { Searchable } from "./index.js" */

const NEVER = "The workload, the memory share, the optimizer and the learning rate never change.";

/** As the routes take them. @param {Page} page @param {Searchable} searchable */
export function limitsIn(page, { knobs }) {
  const { options } = page.state;
  return {
    max_risk: options["search.risk"],
    max_reward_loss: options["search.loss"],
    research: options["search.research"] === "on",
    fix: knobs.filter((name) => listIn(page, "search.fix").includes(name)),
  };
}

/** @param {Page} page */
export function riskField(page) {
  const title = "The highest collapse risk, such as 10%. Left out, it is a little over synchronous BF16's.";
  return textField(page, "search.risk", "Risk limit", { placeholder: "auto", title });
}

/**
 * The rest, folded under a line that says what is set.
 * @param {Page} page
 * @param {Searchable} searchable
 * @param {Field[]} more
 * @returns {Field}
 */
export function locksField(page, searchable, more = []) {
  const loss = textField(page, "search.loss", "Reward to give up", {
    placeholder: percent(searchable.goal.max_reward_loss),
    title: "The share of synchronous BF16's final reward that the winner may lose.",
  });
  const fields = [...more, loss];
  const research = element("input", {
    type: "checkbox",
    onchange: () => page.setOption("search.research", research.checked ? "on" : null),
  });
  const locks = searchable.knobs.map((name) => {
    const [box, value] = [element("input", { type: "checkbox" }), element("span", { class: "detail" })];
    return { name, box, value, node: element("label", {}, box, `${knobLabel(page, name)} `, value) };
  });
  function onchange() {
    const names = locks.filter(({ box }) => box.checked).map(({ name }) => name);
    page.setOption("search.fix", names.join(","));
  }
  const summary = element("summary");
  const researchLabel = element("label", {}, research, "Research formats and corrections, which no framework runs");
  const node = element(
    "details",
    {},
    summary,
    element("div", { class: "toolbar" }, ...fields.map((field) => field.node), researchLabel),
    element(
      "div",
      { class: "locks", role: "group", "aria-label": "Locks", onchange },
      ...locks.map((lock) => lock.node),
    ),
    detail(`A locked knob keeps its present value. ${NEVER}`),
  );

  function update() {
    const limits = limitsIn(page, searchable);
    const values = { ...page.result?.config, ...page.state.knobs };
    for (const field of fields) field.update();
    research.checked = limits.research;
    for (const { name, box, value } of locks) {
      box.checked = limits.fix.includes(name);
      setText(value, name in values ? valueText(page, name, values[name]) : "");
    }
    const set = [
      ...limits.fix.map((name) => `${knobLabel(page, name)} locked`),
      ...fields.map((field) => field.summary?.()),
      limits.research && "with research formats",
    ].filter(Boolean);
    setText(summary, `Locks and limits${set.length ? `: ${set.join(", ")}` : ""}`);
  }
  return { node, update };
}
