/** Predicted against measured, for every published run that the model was checked on. */

import { call } from "../../lib/api.js";
import { element, fill, pageLink, quietButton, setText } from "../../lib/dom.js";
import { figure, percent } from "../../lib/format.js";
import { optionSwitch } from "../../lib/options.js";
import { chart } from "../../lib/plot.js";
import { comparisons } from "../../lib/published.js";
import { detail, folded, section } from "../../lib/sections.js";
import { table } from "../../lib/tables.js";
import { collapsePoints, collapseStepPoints, gapPoints, partPoints, reliability, scatter, strip } from "./points.js";

/** @import { Json, Page } from "../../lib/types.js" */
/** @import { Point } from "./points.js" */
/** @typedef {{key: string, name: string, field: string, score: Json, label: string}} Part */

/** @type {Record<string, string>} */
const SCHEMES = { by_study: "Study left out", by_setup: "Model and GPU left out", fitted: "Fitted to all" };
/** @type {Record<string, string>} */
const EXPLANATIONS = {
  by_study: "Each run is predicted by a fit that never saw its study.",
  by_setup:
    "Each run is predicted by a fit that never saw its model on its GPU. Parts alone, and the tables of time, leave out the study.",
  fitted:
    "The shipped constants were fitted to these very runs, so expect worse on yours. Parts alone, and the tables of time, leave out the study.",
};
const WHOLE_RUNS = ["runs", "throughput"];
const COLLAPSE = [
  "brier",
  "brier_base_rate",
  "brier_logistic",
  "sure_and_wrong",
  "collapse_order",
  "brier_knowing_none",
  "brier_knowing_one",
  "collapse_step_given",
];
const STEP_FACTOR = 2; // Repeated runs of one recipe differ by about this.
const HEIGHT_PX = 260;

/** @param {Page} page */
export function accuracyView(page) {
  const scheme = optionSwitch(page, "scheme", "Predictions", SCHEMES);
  const [lead, explanation] = [element("p", { class: "lead" }), element("span", { class: "detail" })];
  const [byPart, byStudy, brier, more] = [0, 1, 2, 3].map(() => element("div", { class: "stack" }));
  const everyRun = element("div", { class: "every-run" });
  const picked = element("div", { class: "picked", role: "status" });
  /** @param {string} title @param {string} note */
  function plot(title, note) {
    const made = chart(title, { height: HEIGHT_PX, note });
    made.onClick(({ customdata }) => customdata !== undefined && pick(customdata));
    return made;
  }
  const time = plot(
    "Predicted against measured",
    "A click on a point shows its run. For whole steps, the band is the median 80% range with no framework set.",
  );
  const risks = plot("Risk given, by outcome", "A miss is on the wrong side of one half.");
  const reliable = plot(
    "Reliability, study left out",
    "Of the runs that were given some risk, the share that collapsed. Labels count them.",
  );
  const gap = plot("Log-probability gap", "Where a source gives only KL, it is drawn as the gap that goes with it.");
  const when = plot("Collapse step", "The band is a factor of two. An unforeseen collapse is drawn at the top.");
  const pair = (/** @type {Node[]} */ ...nodes) => element("div", { class: "columns" }, ...nodes);
  const body = element(
    "div",
    { class: "view" },
    lead,
    element("div", { class: "toolbar" }, scheme.node, explanation),
    section("Time", pair(element("div", { class: "stack" }, byPart, byStudy), time.node)),
    section("Collapse", pair(brier, reliable.node), pair(risks.node, when.node)),
    section("Mismatch and other figures", pair(gap.node, more)),
    everyRun,
    picked,
  );
  const answer = page.answer({
    name: "accuracy",
    standalone: true,
    options: ["scheme", "part"],
    input: () => "all",
    ask: (_, { signal }) => call("evidence", undefined, signal),
    body,
    draw,
  });

  /** @param {Json} run */
  function linksTo(run) {
    const source = { href: run.source, target: "_blank", rel: "noreferrer", "aria-label": `source of ${run.id}` };
    const open = () => page.loadPublished(run.knobs, run.id);
    const name = run.knobs
      ? pageLink({ href: page.linkTo(run.knobs, "shipped"), title: "Open in Explore" }, open, run.id)
      : run.id;
    return element("span", {}, name, " (", element("a", source, "source"), ")");
  }

  /** @param {string} id */
  function pick(id) {
    const { cases, part_cases: parts } = answer.value;
    const run = [...cases, ...parts].find((each) => each.id === id);
    const open = run.knobs
      ? element("button", { class: "primary", onclick: () => page.loadPublished(run.knobs, id) }, "Open in Explore")
      : "";
    const header = ["Figure", "Measured", "Study left out", "Shipped"];
    picked.replaceChildren(
      element(
        "div",
        { class: "toolbar" },
        linksTo(run),
        open,
        quietButton("Close", () => picked.replaceChildren()),
      ),
      run.knobs ? table("The run's figures", [header, ...comparisons(run)], { numeric: [1, 2, 3] }) : "",
      detail(run.note),
    );
  }

  /** @param {Json} evidence */
  function draw(evidence) {
    const chosen = scheme.read();
    const { figures, cases, range_factors: factors } = evidence;
    const parts = partsOf(evidence);
    const part = parts.find(({ key }) => key === page.state.options.part) ?? parts[0];
    scheme.update();
    setText(lead, summarize(evidence));
    setText(explanation, EXPLANATIONS[chosen]);

    fill(byPart, "once", () => [
      partsTable(parts, (key) => page.setOption("part", key)),
      detail("Each is the median over studies, left out in turn, of the median within each."),
    ]);
    for (const button of byPart.querySelectorAll("button")) button.ariaPressed = String(button.value === part.key);
    byStudy.replaceChildren(folded(`${part.label}, by study`, () => [studiesTable(part)]));
    /** @param {Part} each */
    const pointsOf = ({ name, field, score }) =>
      WHOLE_RUNS.includes(name)
        ? partPoints(
            cases.filter((/** @type {Json} */ run) => run.study in score.studies),
            field,
            chosen,
            factors.time,
          )
        : partPoints(
            evidence.part_cases.filter((/** @type {Json} */ run) => run.part === name),
            field,
            "by_study",
            Infinity,
          );
    time.draw(...scatter(pointsOf(part), unitOf(part.field), WHOLE_RUNS.includes(part.name) ? factors.time : 1));

    const points = {
      "Step time": parts.filter(({ name }) => WHOLE_RUNS.includes(name)).flatMap(pointsOf),
      Outcome: collapsePoints(cases, chosen),
      "Collapse step": collapseStepPoints(cases, chosen, STEP_FACTOR),
      Gap: gapPoints(cases, chosen, factors.gap),
    };
    const others = Object.keys(figures.fitted).filter((name) => !COLLAPSE.includes(name));
    fill(brier, "once", () => [
      figuresTable("Collapse", figures, COLLAPSE),
      detail("A lower Brier score is better, and 0 is perfect."),
    ]);
    reliable.draw(...reliability(evidence.reliability));
    risks.draw(...strip(points.Outcome));
    when.draw(...scatter(points["Collapse step"], "step", STEP_FACTOR));
    gap.draw(...scatter(points.Gap, "gap", factors.gap));
    fill(more, "once", () => [figuresTable("Other error figures", figures, others)]);
    everyRun.replaceChildren(
      folded("Every published run, misses first", () => [everyComparison(points, cases, linksTo)]),
    );
  }
  return { nodes: [answer.node] };
}

/** Users' runs come first, since they are the most like the reader's. @param {Json} evidence @returns {Part[]} */
function partsOf({ parts }) {
  return [...new Set([...WHOLE_RUNS, ...Object.keys(parts)])].flatMap((name) =>
    Object.entries(parts[name]).map(([field, score]) => ({
      key: `${name}.${field}`,
      name,
      field,
      score,
      label: score.label.split(",")[0],
    })),
  );
}

/** @param {string} field */
const unitOf = (field) =>
  field.includes("per_gpu") ? "tokens/s per GPU" : field.endsWith("_ms") ? "time, ms" : "time, s";

/** @param {Json} entry */
function spell({ kind, value }) {
  if (value === null) return "a miss";
  if (kind === "error" || kind === "share") return percent(value);
  return kind === "factor" ? `${value.toFixed(2)}×` : value.toFixed(3);
}

/** @param {Json} evidence */
function summarize({ parts, figures: { by_study: figures }, range_coverage: coverage }) {
  return (
    `On studies that the fit left out, the step time of users' runs is ${spell(parts.runs.step_time_s)} off at the median, ` +
    `and the 80% range holds ${percent(coverage.with_framework)} of all step times. The collapse risk has a Brier score of ` +
    `${spell(figures.brier)}, against ${spell(figures.brier_base_rate)} for always giving the base rate.`
  );
}

/** @param {Part[]} parts @param {(key: string) => void} choose */
function partsTable(parts, choose) {
  const rows = parts.map(({ key, label, score }) => [
    Object.assign(
      quietButton(label, () => choose(key)),
      { value: key },
    ),
    Object.keys(score.studies).length,
    score.count,
    spell(score),
  ]);
  return table("Time, by part", [["Part", "Studies", "Cases", "Median error"], ...rows], { numeric: [3] });
}

/** @param {Part} part */
function studiesTable({ label, score }) {
  const rows = Object.entries(score.studies).map(([study, entry]) => [study, entry.count, spell(entry)]);
  return table(`${label}, by study`, [["Study", "Cases", "Median error"], ...rows], { numeric: [2] });
}

/** @param {string} label @param {Json} figures @param {string[]} names */
function figuresTable(label, figures, names) {
  const rows = names.map((name) => [
    figures.fitted[name].label,
    figure(figures.fitted[name].count),
    ...Object.keys(SCHEMES).map((scheme) => spell(figures[scheme][name])),
  ]);
  return table(label, [["Figure", "Count", ...Object.values(SCHEMES)], ...rows], {
    numeric: [1, 2, 3, 4],
    stacked: true,
  });
}

/** The points as rows, which the keyboard can reach. @param {Record<string, Point[]>} points @param {Json[]} cases @param {(run: Json) => Node} linksTo */
function everyComparison(points, cases, linksTo) {
  const all = Object.entries(points).flatMap(([quantity, each]) => each.map((point) => ({ ...point, quantity })));
  const rows = all
    .toSorted((a, b) => Number(b.miss) - Number(a.miss) || Math.min(b.error, 99) - Math.min(a.error, 99))
    .map(({ run, quantity, measured, predicted, miss }) => [
      linksTo(run),
      quantity,
      measured,
      predicted,
      miss ? element("span", { class: "miss" }, "miss") : "hit",
    ]);
  const plotted = new Set(all.map(({ run }) => run));
  const rest = cases
    .filter((run) => !plotted.has(run))
    .map((run) => [linksTo(run), "Only within its study", null, null, null]);
  return table("Every published run", [["Run", "Quantity", "Measured", "Predicted", "Call"], ...rows, ...rest], {
    numeric: [2, 3],
  });
}
