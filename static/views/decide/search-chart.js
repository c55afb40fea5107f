/** Every point that a search has tried, with the frontier and the best one. */

import { colour } from "../../lib/dom.js";
import { describeChanges, percent, timeUnit } from "../../lib/format.js";
import { optionSwitch } from "../../lib/options.js";
import { chart, faded } from "../../lib/plot.js";
import { describePoint, riskAxis, riskPlace } from "../../lib/risk-axis.js";

/** @import { Layout, Trace } from "../../lib/plot.js" */
/** @import { Json, Page } from "../../lib/types.js" */
/** @import { Start } from "./candidates.js" */
/** @import { Job } from "./job.js" */

/** @typedef {{read: (figures: Json) => number | null, layout: Layout}} Axis */

const HEIGHT_PX = 260;
const MARGIN = { l: 48, r: 16, t: 28, b: 36 };
const CLEARANCE_PX = 14;
const LEAST_MARGIN = -1; // Points further past the critical mismatch are drawn at this edge.
const SLOWEST_SHOWN = 4; // Times the best time to the target.
const NOTE = "Click a point to load it. Grey points are estimates from a short window; the frontier's are full runs.";

/** @type {Axis} */
const BY_MARGIN = {
  read: (figures) => Math.max(figures.stability_margin, LEAST_MARGIN),
  layout: { title: "stability margin", tickformat: ".0%", range: [1.03, LEAST_MARGIN - 0.05] },
};

/** @param {Page} page */
export function searchChart(page) {
  const picker = optionSwitch(page, "search.axis", "Search's horizontal axis", {
    risk: "By risk",
    margin: "By margin",
  });
  /** @type {{job: Job, start: Start, axis: string, result: Json} | undefined} */
  let drawn;
  const plot = chart("Speed against risk", {
    id: "search-chart",
    height: HEIGHT_PX,
    controls: [picker.node],
    note: NOTE,
    table: () => [
      ["tokens/s", "collapse risk", "stability margin", "time to reward, s", "changes"],
      ...(drawn?.job.tried ?? []).map(({ figures, changes }) => [
        ...["tokens_per_s", "collapse_risk", "stability_margin", "time_to_reward_s"].map((name) => figures[name]),
        describeChanges(changes),
      ]),
    ],
  });
  plot.onClick(({ customdata }) => customdata && page.load({ ...drawn?.start.knobs, ...JSON.parse(customdata) }));

  /** @param {Job} job @param {Start} start */
  function draw(job, start) {
    drawn = { job, start, axis: picker.read(), result: page.result };
    const { answer, goal, tried } = job;
    const frontier = answer?.points ?? [];
    const pick = frontier[answer?.pick] ?? job.leader;
    const isByThroughput = goal.objective === "throughput";
    const present = page.result && isByThroughput ? [{ figures: page.result.summary }] : [];
    const all = [pick, ...frontier, ...tried, ...present];
    const x = picker.read() === "risk" ? byRisk(all, goal.max_risk) : BY_MARGIN;
    const y = isByThroughput ? throughputAxis(all) : timeAxis(pick);

    /** @param {string} name @param {Json[]} points @param {Trace} look @returns {Trace} */
    const shown = (name, points, look) => ({
      name,
      x: points.map(({ figures }) => x.read(figures)),
      y: points.map(({ figures }) => y.read(figures)),
      mode: "markers",
      hoverinfo: "skip",
      ...look,
    });
    const targets = clickable([pick, ...frontier], tried, x, y, plot.node.clientWidth);
    const pickName = answer ? (answer.best ? "best" : "nearest") : "best so far";
    const tone = colour(pickName === "nearest" ? "risk" : "training");
    const line = { color: colour("sampling"), width: 1.5 };
    const traces = [
      shown("", targets, {
        customdata: targets.map(({ knobs }) => JSON.stringify(knobs)),
        hovertext: targets.map(describe),
        hoverinfo: "text",
        marker: { size: 6, opacity: 0 },
        showlegend: false,
      }),
      shown("tried", tried, { meta: "tried", marker: { size: 5, color: faded(colour("floor"), 0.5) } }),
      shown("frontier", frontier, { meta: "frontier", mode: "lines+markers", marker: { size: 8 }, line }),
      shown(pickName, [pick], { meta: pickName, marker: { symbol: "diamond", size: 12, color: tone } }),
      shown("this setting", present, {
        meta: "this setting",
        marker: { symbol: "circle-open", size: 18, color: colour("text"), line: { width: 1.5 } },
      }),
    ];
    const layout = { xaxis: x.layout, yaxis: y.layout, showlegend: true, hovermode: "closest", margin: MARGIN };
    plot.draw(traces, { ...layout, ...(picker.read() === "risk" && limitAt(riskPlace(goal.max_risk))) });
  }

  function update() {
    picker.update();
    const hasMoved = page.result && page.result !== drawn?.result && !plot.node.closest("[inert]");
    if (drawn && (hasMoved || drawn.axis !== picker.read())) draw(drawn.job, drawn.start);
  }
  return { node: plot.node, draw, update };
}

/**
 * Plotly gives a click to the nearest point, so none may take clicks close beside a more important one.
 * @param {Json[]} leading The most important first.
 * @param {Json[]} rest
 * @param {Axis} x
 * @param {Axis} y
 * @param {number} widthPx
 */
function clickable(leading, rest, x, y, widthPx) {
  /** @param {Axis} axis @param {number} sizePx @param {Json} point */
  const place = ({ read, layout: { range } }, sizePx, point) =>
    (sizePx * (read(point.figures) ?? Infinity)) / (range[1] - range[0]);
  const [wide, high] = [widthPx - MARGIN.l - MARGIN.r, HEIGHT_PX - MARGIN.t - MARGIN.b];
  /** @param {Json} one @param {Json} other */
  const isNear = (one, other) =>
    Math.hypot(place(x, wide, one) - place(x, wide, other), place(y, high, one) - place(y, high, other)) < CLEARANCE_PX;
  const [pick, ...frontier] = leading;
  return [
    pick,
    ...frontier.filter((point) => !isNear(point, pick)),
    ...rest.filter((point) => !leading.some((other) => isNear(point, other))),
  ];
}

/** @param {number} x */
function limitAt(x) {
  const line = { color: colour("risk"), width: 1.5, dash: "dash" };
  return {
    shapes: [{ type: "line", x0: x, x1: x, yref: "paper", y0: 0, y1: 1, layer: "below", line }],
    annotations: [{ x, y: 0, yref: "paper", text: "limit", xanchor: "left", yanchor: "bottom", showarrow: false }],
  };
}

/** @param {Json[]} points @param {number} limit @returns {Axis} */
function byRisk(points, limit) {
  const highest = Math.max(limit, ...points.map(({ figures }) => figures.collapse_risk));
  return { read: (figures) => riskPlace(figures.collapse_risk), layout: riskAxis(highest) };
}

/** @param {Json[]} points @returns {Axis} */
function throughputAxis(points) {
  const read = (/** @type {Json} */ figures) => figures.tokens_per_s;
  const top = 1.1 * Math.max(...points.map(({ figures }) => read(figures)));
  return { read, layout: { title: "tokens/s", range: [0, top], tickformat: "~s" } };
}

/** A point that never reaches the target has no place on it. @param {Json} pick @returns {Axis} */
function timeAxis({ figures: { time_to_reward_s: bestS } }) {
  const { name, seconds } = timeUnit(bestS ?? 0);
  return {
    read: ({ time_to_reward_s: timeS }) => (timeS === null ? null : timeS / seconds),
    layout: { title: `time to the target, ${name}`, range: [0, (SLOWEST_SHOWN * (bestS ?? 1)) / seconds] },
  };
}

/** @param {Json} point */
function describe({ figures: { tokens_per_s: speed, collapse_risk: risk, stability_margin: margin }, changes }) {
  return describePoint(speed, risk, changes, `, margin ${percent(margin)}`);
}
