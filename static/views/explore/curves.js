/** Reward, mismatch and drift over the run, each as a median and a band. */

import { colour, element, fill } from "../../lib/dom.js";
import { percent, timeUnit } from "../../lib/format.js";
import { optionSwitch } from "../../lib/options.js";
import { chart, decades, faded, thin } from "../../lib/plot.js";

/** @import { Layout, Trace } from "../../lib/plot.js" */
/** @import { Page, Result } from "../../lib/types.js" */

const USUAL_KL = [1e-4, 10]; // Up to a collapsed run's, so that the axis stays put under a slider.
export const AXIS_OPTION = "reward.axis";
/** @type {Record<string, string>} */
const CAUSE_COLOURS = {
  floor: "floor",
  weights: "push",
  activations: "sampling",
  staleness: "warning",
  step_size: "muted",
  gradient: "training",
};

/** @param {Page} page */
export function rewardFigure(page) {
  const picker = optionSwitch(page, AXIS_OPTION, "Reward's horizontal axis", { step: "Step", time: "Time" });
  const plot = chart("Reward", {
    id: "reward-chart",
    live: true,
    controls: [picker.node],
    note: "The median and the middle 80% of runs. It models a typical run, not a benchmark score.",
    table: () => rowsOf(page.result, "reward"),
  });

  /** @param {Result} result */
  function draw({ series, summary }) {
    const unit = timeUnit(series.time_s[series.time_s.length - 1]);
    const byTime = picker.read() === "time";
    const x = byTime ? series.time_s.map((seconds) => seconds / unit.seconds) : series.step;
    const at = summary.collapse_step ? x[Math.round(summary.collapse_step) - 1] : null;
    const side = at && at > 0.7 * x[x.length - 1] ? "left" : "right";
    const collapse = at ? [rule([at, at], [0.98, 0], " collapse ", `bottom ${side}`)] : [];
    picker.update();
    const yaxis = { title: "reward", range: [0, 1], hoverformat: ".3f" };
    plot.draw(
      [...band(x, series, "reward", "training"), ...collapse],
      axes(x, byTime ? `wall time, ${unit.name}` : "step", yaxis),
    );
  }
  return { node: plot.node, draw };
}

/** @param {Page} page */
export function mismatchFigure(page) {
  const causes = element("div", { id: "causes" });
  const plot = chart("Mismatch", {
    id: "mismatch-chart",
    live: true,
    note: causes,
    table: () => rowsOf(page.result, "kl"),
  });

  /** @param {Result} result */
  function draw(result) {
    const { series } = result;
    const range = decades([...USUAL_KL, series.kl_low[0], ...thin(series.kl_high)]);
    const yaxis = { title: "KL per token", type: "log", range, dtick: 1, tickformat: "~g", hoverformat: ".2~g" };
    plot.draw(band(series.step, series, "kl", "risk"), axes(series.step, "step", yaxis));
    const shares = result.causes
      .map(({ name, label, share, basis }) => ({
        name,
        label: label.replace(/^the /, ""),
        share: percent(share),
        basis,
      }))
      .filter(({ share }) => share !== "0%");
    fill(causes, shares, () => causeBar(shares));
  }
  return { node: plot.node, draw };
}

/** @param {{name: string, label: string, share: string, basis: string}[]} causes */
function causeBar(causes) {
  const paint = (/** @type {string} */ name) => `background: var(--${CAUSE_COLOURS[name] ?? "edge"})`;
  const parts = causes.map(({ name, share }) => element("i", { style: `width: ${share}; ${paint(name)}` }));
  const entries = causes.map(({ name, label, share, basis }) =>
    element("li", { title: `Its size is ${basis}.` }, element("i", { style: paint(name) }), `${label} ${share}`),
  );
  return [
    element("div", { class: "shares" }, ...parts),
    element("ul", { class: "legend detail", "aria-label": "Each cause's share of the harm" }, ...entries),
  ];
}

/** @param {Page} page */
export function driftFigure(page) {
  const note = "Mismatch feeds drift, and the optimizer corrects it. Past the tipping point, drift feeds itself.";
  const plot = chart("Drift", {
    id: "drift-chart",
    height: 176,
    live: true,
    note,
    table: () => rowsOf(page.result, "drift"),
  });

  /** @param {Result} result */
  function draw({ series }) {
    const { step } = series;
    const yaxis = {
      title: "drift",
      range: [0, Math.max(...thin(series.drift_high)) > 1.5 ? 8 : 1.5],
      hoverformat: ".3~g",
    };
    const tipping = rule([step.length, 0], [1, 1], "tipping point ", "top left");
    plot.draw([...band(step, series, "drift", "risk"), tipping], axes(step, "step", yaxis));
  }
  return { node: plot.node, draw };
}

/** @param {number[]} x @param {string} title @param {Layout} yaxis @returns {Layout} */
function axes(x, title, yaxis) {
  const xaxis = { title, type: "linear", range: [0, x.at(-1)], tickangle: 0, hoverformat: ".4~g" };
  return { hovermode: "x unified", xaxis, yaxis: { type: "linear", ...yaxis } };
}

/** @param {number[]} all @param {Result["series"]} series @param {string} name @param {string} tone @returns {Trace[]} */
function band(all, series, name, tone) {
  const [x, color] = [thin(all), colour(tone)];
  const edge = { x, mode: "lines", line: { width: 0, color } };
  const shade = { fill: "tonexty", fillcolor: faded(color, 0.18), meta: "middle 80% of runs" };
  return [
    { ...edge, y: thin(series[`${name}_low`]), name: "10th percentile", meta: false },
    { ...edge, y: thin(series[`${name}_high`]), name: "90th percentile", ...shade },
    {
      x,
      y: thin(series[name]),
      name: "median",
      line: { color, width: 2 },
      ...(x.length > 1 ? { mode: "lines" } : { mode: "markers", marker: { color, size: 6 } }),
    },
  ];
}

/** A dashed line, labelled at its first point. @param {number[]} x @param {number[]} y @param {string} label @param {string} textposition */
function rule(x, y, label, textposition) {
  const look = { line: { color: colour("risk"), width: 1.5, dash: "dash" }, textfont: { color: colour("text") } };
  return { x, y, text: [label, ""], textposition, mode: "lines+text", hoverinfo: "skip", ...look };
}

/** @param {Result | null} result @param {string} name */
function rowsOf(result, name) {
  const columns = ["step", "time_s", `${name}_low`, name, `${name}_high`].map((key) => result?.series[key] ?? []);
  const header = ["step", "wall time, s", "10th percentile", "median", "90th percentile"];
  return [header, ...columns[0].map((_, at) => columns.map((values) => values[at]))];
}
