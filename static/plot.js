/** Drawing with Plotly. No text from a user reaches it. */

import { fontFamily } from "./dom.js";

const OPTIONS = { displayModeBar: false, showSendToCloud: false, showTips: false };
const AT_ONCE = { mode: "immediate", transition: { duration: 0 }, frame: { duration: 0, redraw: false } };

/** All but the points of what each node shows. */
const frames = new WeakMap();

/**
 * @param {HTMLElement} node
 * @param {{traces: object[], x: object, y: object}} chart Plotly's traces, and what is special about each axis.
 * @param {(name: string) => string} colour
 */
export function plot(node, { traces, x, y }, colour) {
  const font = { family: fontFamily(), size: 11, color: colour("muted") };
  // A fixed angle and free overflow spare Plotly from measuring each label.
  const labels = { nticks: 6, tickangle: 0, ticklabeloverflow: "allow" };
  // No zoom: the ranges follow the knobs, and Plotly would mix a zoomed range with the next one.
  const axis = { ...labels, type: "linear", zeroline: false, fixedrange: true };
  const layout = {
    width: node.clientWidth,
    height: node.clientHeight,
    margin: { l: 56, r: 16, t: 8, b: 36 },
    font,
    paper_bgcolor: colour("page"),
    plot_bgcolor: colour("page"),
    showlegend: false,
    hovermode: "x unified",
    hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("edge"), font: { ...font, color: colour("text") } },
    dragmode: false,
    xaxis: { ...axis, showgrid: false, showline: true, linecolor: colour("edge"), ...x },
    yaxis: { ...axis, gridcolor: colour("line"), ticklabelstandoff: 4, ...y },
  };

  const frame = JSON.stringify([layout, traces.map(({ x, y, ...style }) => [x.length, style])]);
  if (frame !== frames.get(node)) {
    frames.set(node, frame);
    return Plotly.react(node, traces, layout, OPTIONS);
  }
  // Moving the points alone takes under half as long as `react`, which draws the axes again.
  // It rejects when a later drawing overtakes it, which is no fault.
  return Plotly.animate(node, { data: traces.map(({ x, y }) => ({ x, y })) }, AT_ONCE).catch(() => {});
}
