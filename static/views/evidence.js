/** Predicted against measured, for every published run that the model was checked on. */

import { call, patiently } from "../api.js";
import { element, palette, radios } from "../dom.js";
import { figure, percent } from "../format.js";
import { chart } from "../plot.js";
import { table } from "../tables.js";
import { PLOTS, drawPoints, pointsOf } from "./evidence-charts.js";
import { caseLinks, casesTable } from "./evidence-table.js";

const SCHEMES = { by_study: "Study left out", by_setup: "Model and GPU left out", fitted: "Fitted to all" };
const EXPLANATIONS = {
  by_study: "Each run is predicted by a fit that never saw its study.",
  by_setup: "Each run is predicted by a fit that never saw its model on its GPU: the harder test.",
  fitted: "These are the shipped constants, which were fitted to these very runs. Expect worse on yours.",
};

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  const loading = patiently(() => call("evidence"));
  const scheme = radios("Predictions", SCHEMES, () => {
    page.setOption("scheme", scheme.value());
    update();
  });
  const lead = element("p", { class: "lead" });
  const explanation = element("span", { class: "detail" });
  const picked = element("div", { class: "stack", role: "status" });
  const figures = element("div");
  const everyCase = element("div");
  const charts = PLOTS.map(({ title, note }) => chart(title, { height: 280, note }));
  root.append(
    lead,
    element("div", { class: "toolbar" }, scheme.node, explanation),
    picked,
    element("div", { class: "columns" }, ...charts.map(({ node }) => node)),
    element("section", { class: "stack ruled" }, element("h2", {}, "Error figures"), figures),
    element("section", { class: "stack ruled" }, element("h2", {}, "Every comparison, misses first"), everyCase),
  );

  function open(run) {
    page.load(run.config);
    const heading = element("p", {}, "The knobs are now those of ", ...caseLinks(run, page));
    picked.replaceChildren(element("div", { class: "card" }, heading, element("p", { class: "detail" }, run.note)));
  }
  for (const each of charts) each.onClick(async (point) => open((await loading).cases[point.customdata]));

  let drawn = null;
  async function update() {
    const evidence = await loading;
    const chosen = Object.hasOwn(SCHEMES, page.option("scheme") ?? "") ? page.option("scheme") : "by_study";
    const colour = palette();
    if (drawn === `${chosen} ${colour("page")}`) return; // Nothing here depends on the knobs.
    drawn = `${chosen} ${colour("page")}`;

    scheme.node.querySelector(`[value="${chosen}"]`).checked = true;
    lead.textContent = summarize(evidence.figures[chosen]);
    explanation.textContent = `${EXPLANATIONS[chosen]} A click on a point opens its run.`;
    figures.replaceChildren(figuresTable(evidence.figures));
    const points = PLOTS.map((plot) => pointsOf(plot, evidence, chosen));
    everyCase.replaceChildren(casesTable(points.flat(), page));
    await Promise.all(PLOTS.map((plot, index) => drawPoints(charts[index], plot, points[index], evidence, colour)));
  }
  return { update };
}

function spell({ kind, value }) {
  if (value === null) return "a miss";
  return kind === "error" ? percent(value) : `${value.toFixed(2)}${kind === "factor" ? "×" : ""}`;
}

function summarize({ step_time: time, gap, collapsed }) {
  return (
    `The median step time is ${spell(time)} off, and the median gap ${spell(gap)}. ` +
    `Collapse is called with a balanced accuracy of ${spell(collapsed)}, where a coin gets 0.50.`
  );
}

function figuresTable(figures) {
  const rows = Object.entries(figures.fitted).map(([name, { label, count }]) => [
    label,
    figure(count),
    ...Object.keys(SCHEMES).map((scheme) => spell(figures[scheme][name])),
  ]);
  return table("Error figures", [["Figure", "Comparisons", ...Object.values(SCHEMES)], ...rows], { numeric: [1, 2, 3, 4] });
}
