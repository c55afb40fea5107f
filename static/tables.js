/** Each chart's numbers as a table. */

import { CAUSES } from "./charts.js";
import { byId, element } from "./dom.js";
import { figure } from "./format.js";

const band = (series, name) => ({
  "10th percentile": series[`${name}_low`],
  median: series[name],
  "90th percentile": series[`${name}_high`],
});

const TABLES = {
  reward: ({ series }) => ({ "wall time, s": series.time_s, ...band(series, "reward") }),
  drift: ({ series }) => band(series, "drift"),
  mismatch: ({ series }) => Object.fromEntries(CAUSES.map(({ key, label }) => [label, series[key]])),
  timeline: ({ series }) => ({
    "step time, s": series.step_time_s,
    "mean length, tokens": series.mean_response_tokens,
    "mean staleness, steps": series.mean_staleness,
    "max staleness, steps": series.max_staleness,
  }),
};

/** @param {keyof TABLES} name @param {object} result */
export function openTable(name, result) {
  const columns = TABLES[name](result);
  const row = (tag, cells) => element("tr", {}, ...cells.map((cell) => element(tag, {}, cell)));
  const body = element("tbody");
  for (const [index, step] of result.series.step.entries()) {
    body.append(row("td", [String(step), ...Object.values(columns).map((values) => figure(values[index]))]));
  }
  const dialog = byId("table-dialog");
  byId("table-title").textContent = `${name[0].toUpperCase()}${name.slice(1)}, by step`;
  dialog.querySelector("table").replaceChildren(element("thead", {}, row("th", ["step", ...Object.keys(columns)])), body);
  dialog.showModal();
}
