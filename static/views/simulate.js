/** The first screen: the timeline, three charts, and the nearest published runs. */

import { byId, palette } from "../dom.js";
import { chart } from "../plot.js";
import { drawTimeline } from "../timeline.js";
import { CAUSES, causeLegend, driftChart, mismatchChart, rewardChart, thin } from "./simulate-charts.js";
import { saveResult } from "./simulate-files.js";
import { nearestRuns } from "./simulate-runs.js";

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  const byStep = (columns) => () => {
    const series = page.result?.series ?? { step: [] };
    const rows = series.step.map((step, index) => [step, ...Object.values(columns).map((key) => series[key][index])]);
    return [["step", ...Object.keys(columns)], ...rows];
  };
  const band = (name) => ({ "10th percentile": `${name}_low`, median: name, "90th percentile": `${name}_high` });
  const [axis, causes] = [byId("reward-axis"), byId("causes")];

  const reward = chart("Reward", {
    id: "reward-chart",
    fixedAxes: true,
    controls: [axis],
    note: "Median, and the middle 80% of runs. A model of a typical run, not a forecast of a benchmark score.",
    table: byStep({ "wall time, s": "time_s", ...band("reward") }),
  });
  const mismatch = chart("Mismatch by cause", {
    id: "mismatch-chart",
    fixedAxes: true,
    note: causes,
    table: byStep(Object.fromEntries(CAUSES.map(({ key, label }) => [label, key]))),
  });
  const drift = chart("Drift", {
    id: "drift-chart",
    fixedAxes: true,
    note: "Mismatch feeds drift and the optimizer corrects it. Past 1, drift tends to feed itself.",
    table: byStep(band("drift")),
  });
  root.querySelector(".charts").append(reward.node, mismatch.node, drift.node);

  let shownRuns;
  /** Rebuilding an unchanged list would take the focus from its links. */
  function showRuns(runs) {
    const key = JSON.stringify([runs, page.state.packedProfile]);
    if (key === shownRuns) return;
    shownRuns = key;
    byId("nearest").hidden = !runs.length;
    byId("nearest")
      .querySelector("ul")
      .replaceChildren(...nearestRuns(runs, page));
  }

  function update(result) {
    const colour = palette();
    const series = thin(result.series);
    drawTimeline(result);
    showRuns(result.nearest_runs ?? []);
    causes.replaceChildren(...causeLegend(result.series, colour));
    return Promise.all([
      reward.draw(...rewardChart(series, result.summary, axis.querySelector(":checked").value, colour)),
      mismatch.draw(...mismatchChart(series, result.summary, colour)),
      drift.draw(...driftChart(series, colour)),
    ]);
  }
  axis.addEventListener("change", () => page.result && update(page.result));
  byId("pin").addEventListener("click", () => page.pin());
  for (const button of root.querySelectorAll("[data-save]")) {
    button.addEventListener("click", () => page.result && saveResult(button.dataset.save, page.result));
  }
  return { update };
}
