/** Every point that a search has tried, with the frontier and the best one. */

import { palette, radios } from "../dom.js";
import { figure, percent, spell, timeUnit } from "../format.js";
import { chart, faded } from "../plot.js";

const LEAST_MARGIN = -1; // Points further past the critical mismatch are drawn at this edge.
const SLOWEST_SHOWN = 4; // Times the best time to the target.
const NOTE = "Click a point to load it. Grey points are estimates from a short window; the frontier's are full runs.";

/** @param {(point: object) => void} load */
export function frontierChart(load) {
  let last = null;
  const across = radios("Search's horizontal axis", { risk: "By risk", margin: "By margin" }, () => draw(...last));
  const figureOf = chart("Speed against risk", { id: "search-chart", height: 300, controls: [across.node], note: NOTE });
  figureOf.onClick(({ customdata }) => customdata && load({ knobs: JSON.parse(customdata) }));

  /** @param {import("./search.js").Run} run @param {object|null} result The present one, if it compares. */
  function draw(run, result) {
    last = [run, result];
    const colour = palette();
    const x = across.value() === "risk" ? riskAxis() : marginAxis();
    const y = run.goal.objective === "throughput" ? throughputAxis() : timeAxis(run.leader);
    const trace = (name, points, style) => ({
      name,
      x: points.map(({ figures }) => x.read(figures)),
      y: points.map(({ figures }) => y.read(figures)),
      customdata: points.map(({ knobs }) => knobs && JSON.stringify(knobs)),
      hovertext: points.map(describe),
      hoverinfo: "text",
      mode: "markers",
      ...style,
    });
    const frontier = run.answer?.points ?? [];
    const pick = frontier[run.answer?.pick] ?? run.leader;
    const pickName = run.answer ? (run.answer.best ? "best" : "nearest") : "best so far";
    const present = result && run.goal.objective === "throughput" ? [{ figures: result.summary }] : [];
    const ring = { symbol: "circle-open", size: 18, color: colour("text"), line: { width: 1.5 } };
    const limit = { type: "line", x0: run.goal.max_risk, x1: run.goal.max_risk, yref: "paper", y0: 0, y1: 1 };
    const traces = [
      trace("tried", [...run.points.values()], { marker: { size: 5, color: faded(colour("floor"), 0.5) } }),
      trace("frontier", frontier, { mode: "lines+markers", marker: { size: 8 }, line: { color: colour("sampling"), shape: "hv" } }),
      trace(pickName, [pick], { marker: { symbol: "diamond", size: 12, color: colour(pickName === "nearest" ? "risk" : "training") } }),
      trace("present setting", present, { marker: ring, hoverinfo: "skip" }),
    ];
    const isByRisk = across.value() === "risk";
    return figureOf.draw(traces, {
      xaxis: x.layout,
      yaxis: y.layout,
      showlegend: true,
      hovermode: "closest",
      margin: { t: 28 },
      shapes: isByRisk ? [{ ...limit, layer: "below", line: { color: colour("risk"), width: 1.5, dash: "dash" } }] : [],
      annotations: isByRisk ? [{ x: limit.x0, y: 0, yref: "paper", text: "limit", xanchor: "left", yanchor: "bottom", showarrow: false }] : [],
    });
  }
  return { node: figureOf.node, draw };
}

function riskAxis() {
  return { read: (figures) => figures.collapse_risk, layout: { title: "collapse risk", tickformat: ".0%", range: [-0.03, 1.03] } };
}

function marginAxis() {
  return {
    read: (figures) => Math.max(figures.stability_margin, LEAST_MARGIN),
    layout: { title: "stability margin", tickformat: ".0%", range: [1.03, LEAST_MARGIN - 0.05] },
  };
}

function throughputAxis() {
  return { read: (figures) => figures.tokens_per_s, layout: { title: "tokens/s", rangemode: "tozero" } };
}

/** A point that never reaches the target has no place on it. */
function timeAxis(leader) {
  const bestS = leader.figures.time_to_reward_s;
  const unit = timeUnit(bestS ?? 0);
  return {
    read: ({ time_to_reward_s: timeS }) => (timeS === null ? null : timeS / unit.seconds),
    layout: { title: `time to the target, ${unit.name}`, range: [0, (SLOWEST_SHOWN * (bestS ?? 1)) / unit.seconds] },
  };
}

function describe({ figures, changes = {} }) {
  const { tokens_per_s: speed, collapse_risk: risk, stability_margin: margin } = figures;
  const lines = Object.entries(changes).map(([name, value]) => `${name}=${spell(value)}`);
  return [`<b>${figure(speed)} tokens/s, risk ${percent(risk)}, margin ${percent(margin)}</b>`, ...lines].join("<br>");
}
