/** The fastest setting within the limits, and the frontier around it. */

import { element } from "../../lib/dom.js";
import { saveJson } from "../../lib/download.js";
import { duration, figure, percent, whole } from "../../lib/format.js";
import { choiceIn } from "../../lib/options.js";
import { detail, saveButtons, warningsOf } from "../../lib/sections.js";
import { candidateAnswer, candidateTable, heading, saveRecords } from "./candidates.js";
import { jobForm, menuField, textField } from "./fields.js";
import { jobWords, runJob } from "./job.js";
import { limitsIn, locksField, riskField } from "./limits.js";
import { searchChart } from "./search-chart.js";
import { chance, gainOf } from "./words.js";

/** @import { Json, Page } from "../../lib/types.js" */
/** @import { Start } from "./candidates.js" */
/** @import { Searchable } from "./index.js" */
/** @import { Job } from "./job.js" */

const OBJECTIVES = { throughput: "Throughput", time_to_reward: "Time to a reward" };
const INVITATION =
  "Search tries placement, layouts, asynchrony, formats and stabilizers for your model, GPUs and workload. " +
  "It takes a few seconds.";

/** @param {Page} page @param {Searchable} searchable */
export function searchView(page, searchable) {
  const objective = () => choiceIn(page, "search.objective", OBJECTIVES);
  const words = jobWords(page, INVITATION);
  const chart = searchChart(page);
  const table = candidateTable(page, "Frontier");
  const [top, remarks] = [element("div"), element("div", { class: "stack notes" })];
  const frontier = element("div", { class: "stack ruled" }, top, table.node, remarks);

  const { answer, startHere } = candidateAnswer(page, {
    name: "search",
    terms: () => ({
      ...limitsIn(page, searchable),
      objective: objective(),
      target_reward: objective() === "throughput" ? undefined : page.state.options["search.target"],
    }),
    ask: runJob("search"),
    offers: (job) => [...job.tried, ...(job.answer?.points ?? [])].map(({ knobs }) => knobs),
    manual: true,
    keep: true,
    waiting: "Searching…",
    body: element("div", { class: "view" }, words.node, chart.node, frontier),
    draw,
  });
  answer.subscribe(() => words.update(answer));

  /** @param {Job} job @param {Start} start */
  function draw(job, start) {
    words.take(job, start);
    words.update(answer);
    chart.draw(job, start);
    const isTimed = job.goal.target_reward !== null;
    const columns = ["Tokens/s", "Gain", ...(isTimed ? [`To reward ${job.goal.target_reward}`] : [])];
    const rows = named(job).map(([name, { knobs, changes, figures, difference }], at) => ({
      name,
      knobs: { ...start.knobs, ...knobs },
      changes,
      isPick: at === 0,
      figures: [
        figure(figures.tokens_per_s),
        gainOf(difference),
        ...(isTimed ? [figures.time_to_reward_s === null ? "never" : duration(figures.time_to_reward_s)] : []),
        chance(figures.collapse_risk),
        percent(figures.stability_margin),
        figures.final_reward.toFixed(2),
      ],
    }));
    table.draw([...columns, "Risk", "Margin", "Reward"], rows);
    const record = (/** @type {Json} */ { figures, knobs, difference }) => ({
      ...figures,
      gain: difference?.words,
      ...knobs,
      link: page.linkTo({ ...start.knobs, ...knobs }),
    });
    const saves = saveButtons("Frontier", {
      CSV: () => saveRecords("frontier", job.answer.points.map(record)),
      JSON: () => saveJson("frontier", job.answer),
    });
    top.replaceChildren(heading("Frontier", job.answer ? saves : ""));
    remarks.replaceChildren(...(job.answer ? remarksOn(job.answer) : []));
  }

  const target = textField(page, "search.target", "Target reward", { placeholder: "auto" });
  const fields = [menuField(page, "search.objective", "Objective", OBJECTIVES), target, riskField(page)];
  const form = jobForm("Search", answer, fields, startHere);
  const locks = locksField(page, searchable);
  return {
    nodes: [element("div", { class: "stack" }, form.node, locks.node), answer.node, words.empty],
    update() {
      target.node.hidden = objective() === "throughput";
      for (const part of [form, locks, table, chart]) part.update();
      words.update(answer);
    },
  };
}

/** The pick first, then the others by their distance from it, and last the start. @param {Job} job @returns {[string, Json][]} */
function named({ answer, leader }) {
  if (!answer) return [["Best so far", leader]];
  const { points, pick, best, start } = answer;
  /** @param {string} word @param {Json[]} some */
  const numbered = (word, some) =>
    some.map((point, at) => /** @type {[string, Json]} */ ([`${word} ${at + 1}`, point]));
  const rows = [
    ...numbered("Safer", points.slice(0, pick).toReversed()),
    ...numbered("Faster", points.slice(pick + 1)),
  ];
  if (start) rows.push(["Your start", { figures: start, knobs: {}, changes: {} }]);
  return [[best ? "Best" : "Nearest", points[pick]], ...rows];
}

/** @param {Json} answer */
function remarksOn({ best, confirmations, trials, frontier, pick }) {
  const failed = confirmations.filter((/** @type {Json} */ { passed }) => !passed).length;
  const sentences = [
    `Gains are in throughput, over your start, with 80% ranges. ${whole(trials)} points were tried.`,
    best && pick === frontier.length - 1 && "None beyond the limit was faster.",
    failed && `Finalists that failed with fresh seeds: ${failed}.`,
    "A search seeks out the model's blind spots too: try the winner on a short run.",
  ];
  const method = detail(sentences.filter(Boolean).join(" "));
  return [...warningsOf(frontier[pick].warnings), method];
}
