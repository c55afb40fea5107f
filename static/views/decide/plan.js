/** The setup that meets a deadline or a budget, and the sizes around it. */

import { element } from "../../lib/dom.js";
import { saveJson } from "../../lib/download.js";
import { figure, span, timeUnit } from "../../lib/format.js";
import { detail, saveButtons, warningsOf } from "../../lib/sections.js";
import { candidateAnswer, candidateTable, heading, saveRecords } from "./candidates.js";
import { jobForm } from "./fields.js";
import { jobWords, runJob } from "./job.js";
import { limitsIn, locksField, riskField } from "./limits.js";
import { pricesField, questionFields, questionIn } from "./plan-form.js";
import { chance, gainOf, remarked } from "./words.js";

/** @import { Child } from "../../lib/dom.js" */
/** @import { Json, Page } from "../../lib/types.js" */
/** @import { Start } from "./candidates.js" */
/** @import { Searchable } from "./index.js" */
/** @import { Job } from "./job.js" */

const INVITATION =
  "Give a deadline, such as 5d, to find the fewest GPUs for this workload, or with prices the cheapest. " +
  "Give a budget to find the soonest finish.";
const dayFormat = new Intl.DateTimeFormat("en-US", { month: "short", day: "numeric", timeZone: "UTC" });
const day = (/** @type {string} */ iso) => dayFormat.format(new Date(iso));
const dollars = (/** @type {number} */ usd) => `$${usd < 10 ? usd.toFixed(2) : figure(Math.round(usd))}`;

/** A column is left out where its field is null. @type {Record<string, [string, (value: any, ends: any[], best: any) => Child]>} */
const COLUMNS = {
  duration_s: [
    "Duration",
    (spanS, ends, bestS) => {
      const { name, seconds } = timeUnit(bestS); // One unit for the column.
      return remarked(`${figure(spanS / seconds)} ${name}`, span(ends.map((end) => end / seconds)));
    },
  ],
  finish: ["Finish", (iso, ends) => remarked(day(iso), ends[0] === ends[1] ? "" : ends.map(day).join(" to "))],
  gpu_hours: ["GPU-hours", (hours, ends) => remarked(figure(hours), span(ends))],
  cost_usd: ["Cost", (usd, ends) => remarked(dollars(usd), span(ends, dollars))],
  on_time_chance: ["On time", chance],
  within_budget_chance: ["In budget", chance],
  collapse_risk: ["Risk", chance],
};

/** @param {Job} job @returns {Json[]} */
const plansOf = ({ answer, leader }) => answer?.options ?? [leader];

/** @param {Page} page @param {Searchable} searchable */
export function planView(page, searchable) {
  const words = jobWords(page, INVITATION);
  const table = candidateTable(page, "Plans");
  const [top, remarks] = [element("div"), element("div", { class: "stack notes" })];

  const { answer, startHere } = candidateAnswer(page, {
    name: "plan",
    terms: () => ({ ...limitsIn(page, searchable), ...questionIn(page) }),
    ask: runJob("plan"),
    offers: (job) => plansOf(job).map(({ knobs }) => knobs),
    manual: true,
    keep: true,
    waiting: "Planning…",
    body: element("div", { class: "view" }, words.node, element("div", { class: "stack" }, top, table.node, remarks)),
    draw,
  });
  answer.subscribe(() => words.update(answer));

  /** @param {Job} job @param {Start} start */
  function draw(job, start) {
    words.take(job, start);
    words.update(answer);
    const plans = plansOf(job);
    const pick = job.answer?.pick ?? 0;
    const fields = Object.keys(COLUMNS).filter((field) => plans[0][field] !== null);
    const rows = plans.map((plan, at) => ({
      name: plan.label,
      remark: at === job.answer?.pick ? (plan.feasible ? "best" : "nearest") : plan.feasible ? "" : "misses",
      knobs: { ...start.knobs, ...plan.knobs },
      changes: plan.changes,
      isPick: at === pick,
      figures: [
        ...fields.map((field) => COLUMNS[field][1](plan[field], plan.ranges[field], plans[pick][field])),
        gainOf(plan.difference),
      ],
    }));
    table.draw([...fields.map((field) => COLUMNS[field][0]), "Speed"], rows);
    const record = (/** @type {Json} */ plan, /** @type {number} */ at) => ({
      plan: plan.label,
      feasible: plan.feasible,
      ...Object.fromEntries(fields.flatMap((field) => withRange(plan, field))),
      link: page.linkTo(rows[at].knobs),
    });
    const saves = saveButtons("Plans", {
      CSV: () => saveRecords("plans", plans.map(record)),
      JSON: () => saveJson("plans", job.answer),
    });
    top.replaceChildren(heading("Plans", job.answer ? saves : ""));
    remarks.replaceChildren(...(job.answer ? remarksOn(job.answer) : []));
  }

  const { first, more } = questionFields(page);
  const form = jobForm("Plan", answer, [...first, pricesField(page)], startHere);
  const locks = locksField(page, searchable, [riskField(page), ...more]);
  return {
    nodes: [element("div", { class: "stack" }, form.node, locks.node), answer.node, words.empty],
    update() {
      for (const part of [form, locks, table]) part.update();
      words.update(answer);
    },
  };
}

/** @param {Json} plan @param {string} field */
function withRange(plan, field) {
  const ends = ["low", "high"].map((end, at) => [`${field}_${end}`, plan.ranges[field]?.[at]]);
  return [[field, plan[field]], ...(field in plan.ranges ? ends : [])];
}

/** @param {Json} answer */
function remarksOn({ gain, warnings, unknowns, question, options, pick }) {
  const { label } = options[pick];
  const parts = gain?.asynchrony && gain.precision;
  const gains = [
    gain && `Against the best synchronous BF16 setup on ${label}, throughput is ${gain.total.words}.`,
    parts && `From asynchrony: ${gain.asynchrony.words}. From precision: ${gain.precision.words}.`,
  ];
  const begin = question.begin.replace("T", " at ").replace(/[+-]\d\d:\d\d$/, " UTC$&");
  const method = [`Ranges hold 80%. Speed is against ${label}. The run begins on ${begin}.`, ...unknowns];
  return [element("p", {}, gains.filter(Boolean).join(" ")), ...warningsOf(warnings), detail(method.join(" "))];
}
