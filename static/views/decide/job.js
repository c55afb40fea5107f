/** What a plan and a search share: a stream of ever better leaders that ends in an answer, and the words around it. */

import { stream } from "../../lib/api.js";
import { element, setText } from "../../lib/dom.js";
import { sameKnobs } from "../../lib/knobs.js";
import { detail } from "../../lib/sections.js";
import { bodyOf } from "./candidates.js";

/** @import { AnswerView, Json, Page } from "../../lib/types.js" */
/** @import { Start } from "./candidates.js" */

/**
 * @typedef {object} Job
 * @property {number} progress
 * @property {Json} goal
 * @property {Json[]} tried A search's points.
 * @property {Json} leader The best so far.
 * @property {Json} answer Null until the end.
 */

const REPORT_MS = 600; // Drawing a thousand points more often would take the sliders' time.

/** @param {"plan" | "search"} route @returns {import("../../lib/answer.js").Asking<Job>["ask"]} */
export function runJob(route) {
  return async (start, { signal, report }) => {
    /** By their knobs, so that a full run replaces its estimate. */
    const tried = new Map();
    let [goal, leader, reportedMs] = [null, null, -Infinity];
    for await (const { point, progress, answer = null, ...event } of stream(route, bodyOf(start), signal)) {
      [goal, leader] = [answer?.goal ?? event.goal ?? goal, event.leader ?? leader];
      if (point) tried.set(JSON.stringify(point.knobs), { ...point, difference: null });
      if (answer) return { progress, goal, leader, tried: [...tried.values()], answer };
      if (!leader || performance.now() - reportedMs < REPORT_MS) continue;
      reportedMs = performance.now();
      report({ progress, goal, leader, tried: [...tried.values()], answer });
    }
    throw new Error(`The ${route} ended early. The server's terminal shows the cause.`);
  };
}

/** A job's verdict, and the invitation that stands in for it at first. @param {Page} page @param {string} invitation */
export function jobWords(page, invitation) {
  const verdict = element("p", { class: "lead", role: "status" });
  const moved = detail("You have loaded a candidate. “Your setting” is still the start.");
  const empty = element("p", { class: "empty" }, invitation);
  /** @type {{job: Job, start: Start} | undefined} */
  let drawn;

  /** @param {AnswerView<Job>} view */
  function update({ value, isBusy, error }) {
    empty.hidden = Boolean(drawn || isBusy || error || page.state.refusedLink !== null);
    if (!drawn) return;
    const { answer } = drawn.job;
    const unfinished = `${isBusy ? "Still looking" : "Stopped early"}. The best so far is an estimate, and unconfirmed.`;
    setText(verdict, answer?.verdict ?? unfinished);
    verdict.dataset.found = answer ? String(answer.best !== null) : "";
    moved.hidden = !value?.answer?.verdict.includes("your setting") || sameKnobs(drawn.start.knobs, page.state.knobs);
  }
  return {
    empty,
    node: element("div", { class: "stack" }, verdict, moved),
    update,
    /** @param {Job} job @param {Start} start */
    take: (job, start) => void (drawn = { job, start }),
  };
}
