/** The log's curves over the simulated ones. The simulated ones follow the knobs, so they answer "what if". */

import { element, palette } from "../dom.js";
import { chart, faded } from "../plot.js";

const HEIGHT_PX = 216;
const MAX_REACH_STEPS = 20;
const MAX_PLAIN_STEPS = 60; // Past this, long and short steps would blur into a block, so lines are smoothed.

/** Each line is a field, its colour, and its name where a chart has several. */
const CHARTS = [
  { title: "Step time", unit: "s", lines: [["step_time_s", "text"]], unfitted: true },
  {
    title: "Parts of a step",
    unit: "s",
    lines: [["generation_s", "sampling", "sampling"], ["train_s", "training", "training"], ["sync_s", "push", "push"], ["waiting_s", "floor", "trainer's wait"]],
  },
  { title: "KL", unit: "per token", lines: [["kl", "risk"]], unfitted: true, note: "The simulated level is that before any drift." },
  { title: "Log-probability gap", unit: "per token", lines: [["logprob_gap", "risk"]], unfitted: true },
  { title: "Reward", unit: "reward", lines: [["reward", "training"]], note: "Not fitted: the simulated curve is a typical run's, from 0 to 1." },
  { title: "Response length", unit: "tokens", lines: [["mean_response_tokens", "sampling"]] },
  { title: "Staleness", unit: "steps", lines: [["mean_staleness", "warning"]] },
];

export function buildCharts() {
  const figures = CHARTS.map((spec) => {
    const legend = element("ul", { class: "legend detail" });
    const note = element("div", {}, legend, element("p", { class: "detail" }, spec.note ?? ""));
    return { spec, legend, ...chart(spec.title, { height: HEIGHT_PX, note }) };
  });
  return {
    node: element("div", { class: "columns" }, ...figures.map(({ node }) => node)),
    draw(report, result) {
      const colour = palette();
      for (const { spec, legend, node, draw } of figures) {
        const lines = spec.lines.filter(([field]) => field in report.series);
        node.hidden = lines.length === 0;
        if (node.hidden) continue;
        legend.replaceChildren(...lines.filter(([, , name]) => name).map(([, hue, name]) => swatch(colour(hue), name)));
        draw(tracesOf(spec, lines, report, result, colour), layoutOf(spec, lines[0][0], report, colour));
      }
    },
  };
}

function swatch(colour, name) {
  const square = element("i");
  square.style.background = colour;
  return element("li", {}, square, name);
}

function tracesOf(spec, lines, report, result, colour) {
  const steps = report.series.step;
  return lines.flatMap(([field, hue, part]) => {
    const named = (kind) => (part ? `${part}, ${kind}` : kind);
    const model = simulated(field, steps, result);
    const unfitted = spec.unfitted && level(steps, report.unfitted[field]);
    const logged = { x: steps, y: report.series[field], name: named("logged") };
    const line = { color: colour(hue), width: 1.25 };
    const isLong = steps.length > MAX_PLAIN_STEPS;
    return [
      unfitted && { ...unfitted, name: named("unfitted"), mode: "lines", line: { color: colour("muted"), width: 1, dash: "dash" } },
      model && { ...(isLong ? smoothed(model) : model), name: named("simulated"), mode: "lines", line: { color: faded(colour(hue), 0.35), width: 4 } },
      isLong && { ...logged, mode: "markers", marker: { color: faded(colour(hue), 0.35), size: 3 } },
      isLong && { ...smoothed(logged), name: named("logged, smoothed"), mode: "lines", line, hoverinfo: "skip" },
      !isLong && { ...logged, mode: "lines+markers", connectgaps: true, line, marker: { size: 5 } },
    ].filter(Boolean);
  });
}

/** The simulation's own curve where it covers the log's steps, and otherwise its steady level. */
function simulated(field, steps, { series, summary }) {
  const [first, last] = [Math.max(steps[0], 1), steps.at(-1)];
  if (series[field] && first < last && last <= series.step.length) {
    return { x: series.step.slice(first - 1, last), y: series[field].slice(first - 1, last) };
  }
  return level(steps, summary[field] ?? series[field]?.at(-1));
}

/** Weighted by a triangle, which lets less of a schedule's rhythm through than a plain running mean. */
function smoothed({ x, y }) {
  const reach = Math.min(Math.ceil(y.length / 25), MAX_REACH_STEPS);
  const meanAround = (_, centre) => {
    let [sum, weights] = [0, 0];
    for (let at = Math.max(0, centre - reach); at <= Math.min(y.length - 1, centre + reach); at++) {
      const weight = y[at] === null ? 0 : reach + 1 - Math.abs(at - centre);
      [sum, weights] = [sum + weight * y[at], weights + weight];
    }
    return weights ? sum / weights : null;
  };
  return { x, y: y.length > 2 ? y.map(meanAround) : y };
}

const level = (steps, value) => value !== undefined && { x: [steps[0] - 0.5, steps.at(-1) + 0.5], y: [value, value] };

function layoutOf(spec, field, report, colour) {
  const isMismatch = field === "kl" || field === "logprob_gap";
  const rise = isMismatch && report.rise_step !== null;
  const at = { x0: report.rise_step, x1: report.rise_step, yref: "paper", y0: 0, y1: 1 };
  const label = { text: " the rise begins", textposition: "end", textangle: 0, xanchor: "left", yanchor: "top", font: { color: colour("text") } };
  return {
    hovermode: "x unified",
    xaxis: { title: "step" },
    yaxis: { title: spec.unit, hoverformat: ".3~g", exponentformat: "none", ...(rise ? { type: "log", tickformat: ".2~g", nticks: 4 } : { rangemode: "tozero" }) },
    shapes: rise ? [{ type: "line", ...at, label, line: { color: colour("risk"), width: 1.5, dash: "dot" } }] : [],
  };
}
