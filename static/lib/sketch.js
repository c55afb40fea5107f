/** Plotly's lines, bands and dots as plain SVG. That takes a millisecond, where Plotly takes a few dozen. */

import { colour } from "./dom.js";

/** @import { Layout, Trace } from "./plot.js" */

/** @type {Record<string, string>} */
const DASHES = { dash: "9,9", dot: "3,3" };
const FONT_PX = 11;

/**
 * @param {Trace[]} traces Scatter traces, with round markers and at most `fill: "tonexty"`.
 * @param {Layout} layout With its size, its margins and both axes' ranges.
 */
export function sketch(traces, { width, height, margin, xaxis, yaxis }) {
  const [widthPx, heightPx] = [width - margin.l - margin.r, height - margin.t - margin.b];
  /** @param {number} value @param {Layout} axis */
  const share = (value, { type, range: [from, to] }) =>
    ((type === "log" ? Math.log10(value) : value) - from) / (to - from);
  const places = traces.map(({ x, y }) =>
    /** @type {number[]} */ (x).map((value, at) => [
      Math.round(10 * widthPx * share(value, xaxis)) / 10,
      Math.round(10 * heightPx * (1 - share(y[at], yaxis))) / 10,
    ]),
  );
  const svg = shape("svg", { class: "sketch", width: widthPx, height: heightPx });
  svg.style.translate = `${margin.l}px ${margin.t}px`;
  svg.append(...traces.flatMap((trace, at) => shapesOf(trace, places[at], places[at - 1])));
  return svg;
}

/** @param {Trace} trace @param {number[][]} points @param {number[][]} before Of the trace before. */
function shapesOf({ mode, line, marker, fill, fillcolor, text, textposition }, points, before) {
  const shapes = [];
  if (fill) shapes.push(shape("polygon", { points: [...points, ...before.toReversed()], fill: fillcolor }));
  if (mode.includes("lines")) {
    const stroke = { stroke: line.color, "stroke-width": line.width, "stroke-dasharray": DASHES[line.dash] ?? "none" };
    shapes.push(shape("polyline", { points, fill: "none", ...stroke }));
  }
  if (mode.includes("markers")) {
    const look = { fill: marker.color, stroke: marker.line?.color ?? "none", "stroke-width": marker.line?.width ?? 0 };
    shapes.push(...points.map(([cx, cy]) => shape("circle", { cx, cy, r: marker.size / 2, ...look })));
  }
  if (mode.includes("text")) {
    const gapPx = mode.includes("markers") ? marker.size / 1.6 + 1 : 0;
    shapes.push(...points.flatMap((point, at) => (text[at] ? [label(text[at], point, textposition, gapPx)] : [])));
  }
  return shapes;
}

/** @param {string} text @param {number[]} point @param {string} position As in "top right". @param {number} gapPx */
function label(text, [x, y], position, gapPx) {
  const across = position.includes("right") ? 1 : position.includes("left") ? -1 : 0;
  const down = position.includes("bottom") ? 1 : position.includes("top") ? -1 : 0;
  const node = shape("text", {
    x: x + across * gapPx,
    y: y + FONT_PX / 4 + down * (gapPx + FONT_PX / 2),
    "text-anchor": ["end", "middle", "start"][across + 1],
    "font-size": FONT_PX,
    fill: colour("text"),
  });
  node.textContent = text;
  return node;
}

/** @param {string} tag @param {Record<string, unknown>} attributes */
function shape(tag, attributes) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, String(value));
  return node;
}
