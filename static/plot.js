/** Themed figures, drawn with Plotly. It reads tags in labels, so a user's text goes through `plainText`. */

import { element, fontFamily, palette } from "./dom.js";
import { download, fileName } from "./download.js";
import { openTable } from "./tables.js";

const OPTIONS = { displayModeBar: false, showSendToCloud: false, showTips: false };
const AT_ONCE = { mode: "immediate", transition: { duration: 0 }, frame: { duration: 0, redraw: false } };
const LEGEND = { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false };
const SAVED = { width: 800, height: 480, titlePx: 56, pngScale: 2 };

/** Escapes tags, entities and hover templates. @param {string} text */
export const plainText = (text) => String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);
const asText = (label) => label.replaceAll("<br>", " ").replace(/&#(\d\d);/g, (_, code) => String.fromCharCode(code));

/** @param {string} hex @param {number} opacity */
export const faded = (hex, opacity) =>
  hex +
  Math.round(255 * opacity)
    .toString(16)
    .padStart(2, "0");

/**
 * A figure with a caption, and buttons for PNG, SVG and its numbers. It follows its own width.
 * @param {string} title
 * @param {object} [options]
 * @param {string} [options.id] Of the plot's node.
 * @param {number} [options.height] In pixels.
 * @param {Node[]} [options.controls] Beside the title.
 * @param {Node|string} [options.note] Under the plot.
 * @param {() => any[][]} [options.table] Its numbers, the header first. By default, the traces' points.
 * @param {boolean} [options.fixedAxes] The layout gives both ranges, so points can move without a full redraw.
 */
export function chart(title, { id, height, controls = [], note, table, fixedAxes = false } = {}) {
  const area = element("div", { class: "chart", role: "img", "aria-label": `${title}, as a chart`, ...(id && { id }) });
  if (height) area.style.height = `${height}px`;
  let shown = { traces: [], layout: {} };
  let frame, size, clicked;
  let turn = Promise.resolve();

  async function paint() {
    if (!area.clientWidth) return; // Hidden. It is painted when it gets a size.
    size = `${area.clientWidth} ${area.clientHeight}`;
    const { traces } = shown;
    const layout = themed(shown.layout, area.clientWidth, area.clientHeight);
    const before = frame;
    frame = fixedAxes && JSON.stringify([layout, traces.map(({ x, y, ...style }) => [x.length, style])]);
    // Moving the points alone takes under half as long as `react`, which draws the axes again.
    // It rejects when a later drawing overtakes it, which is no fault.
    if (frame && frame === before)
      return Plotly.animate(area, { data: traces.map(({ x, y }) => ({ x, y })) }, AT_ONCE).catch(() => {});
    await Plotly.react(area, traces, layout, OPTIONS);
    if (before === undefined) area.on("plotly_click", (event) => clicked?.(event.points[0], event));
  }

  /** Plotly finishes a frame later, so drawings take turns, or an older one could land last. */
  function repaint() {
    const wanted = shown;
    const paintIfLatest = () => wanted === shown && paint();
    return (turn = turn.then(paintIfLatest, paintIfLatest));
  }
  new ResizeObserver(
    () => shown.traces.length && size !== `${area.clientWidth} ${area.clientHeight}` && repaint(),
  ).observe(area);

  const buttons = figureButtons(title, { svg: () => svgOf(title, shown), table: table ?? (() => pointsOf(shown)) });
  const caption = element("figcaption", {}, element("h2", {}, title), ...controls, buttons);
  const below = typeof note === "string" ? element("p", { class: "detail" }, note) : (note ?? "");
  return {
    node: element("figure", {}, caption, area, below),
    /** Resolves once drawn. An axis's title may be plain text. @param {object[]} traces @param {object} layout */
    draw(traces, layout = {}) {
      shown = { traces, layout };
      return repaint();
    },
    /** @param {(point: object, event: object) => void} listener Gets Plotly's point: x, y, customdata and so on. */
    onClick: (listener) => (clicked = listener),
  };
}

/** @param {string} title @param {{svg: () => string|Promise<string>, table: () => any[][]}} sources */
export function figureButtons(title, { svg, table }) {
  const button = (text, as, onclick) =>
    element("button", { class: "quiet", "aria-label": `${title} as ${as}`, onclick }, text);
  return element(
    "span",
    { class: "saves" },
    button("PNG", "PNG", async () => download(fileName(title, "png"), await rasterize(await svg()), "image/png")),
    button("SVG", "SVG", async () => download(fileName(title, "svg"), await svg(), "image/svg+xml")),
    button("Table", "a table", () => openTable(title, table())),
  );
}

function themed(layout, width, height) {
  const colour = palette();
  const font = { family: fontFamily(), size: 11, color: colour("muted") };
  // No zoom: the ranges follow the knobs, and Plotly would mix a zoomed range with the next one.
  const both = { nticks: 6, zeroline: false, fixedrange: true, gridcolor: colour("line"), linecolor: colour("edge") };
  const usual = {
    x: { ...both, showgrid: false, showline: true },
    y: { ...both, showline: false, ticklabelstandoff: 4 },
  };
  const names = new Set(["xaxis", "yaxis", ...Object.keys(layout).filter((key) => /^[xy]axis/.test(key))]);
  const axes = [...names].map((name) => {
    const { title, ...given } = layout[name] ?? {};
    const heading = { standoff: 6, font: { size: 11 }, ...(typeof title === "string" ? { text: title } : title) };
    return [name, { ...usual[name[0]], ...structuredClone(given), title: heading }];
  });
  return {
    font,
    paper_bgcolor: colour("page"),
    plot_bgcolor: colour("page"),
    showlegend: false,
    hoverlabel: {
      bgcolor: colour("panel"),
      bordercolor: colour("edge"),
      font: { ...font, color: colour("text") },
      namelength: -1,
    },
    dragmode: false,
    ...layout,
    width,
    height,
    margin: { l: 56, r: 16, t: 8, b: 36, ...layout.margin },
    legend: { ...LEGEND, ...layout.legend },
    ...Object.fromEntries(axes),
  };
}

/** A saved chart stands alone, so it gets its title and a legend. */
async function svgOf(title, { traces, layout }) {
  const data = traces.map((trace) => ({ showlegend: Boolean(trace.name) && trace.hoverinfo !== "skip", ...trace }));
  const heading = {
    text: plainText(title),
    x: 0.01,
    y: 0.98,
    yanchor: "top",
    font: { size: 14, color: palette()("text") },
  };
  const alone = { ...layout, title: heading, showlegend: true, margin: { ...layout.margin, t: SAVED.titlePx } };
  const { width, height } = SAVED;
  return Plotly.toImage(
    { data, layout: themed(alone, width, height) },
    { format: "svg", width, height, imageDataOnly: true },
  );
}

async function rasterize(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  await image.decode();
  const canvas = element("canvas", { width: SAVED.pngScale * image.width, height: SAVED.pngScale * image.height });
  canvas.getContext("2d").drawImage(image, 0, 0, canvas.width, canvas.height);
  return new Promise((resolve) => canvas.toBlob(resolve));
}

/** One row a point, leaving out guide lines, which have no hover. */
function pointsOf({ traces, layout }) {
  const axisName = (axis, otherwise) => axis?.title?.text ?? axis?.title ?? otherwise;
  const data = traces.filter((trace) => trace.x && trace.y && trace.hoverinfo !== "skip");
  const rows = data.flatMap(({ name = "", x, y, z, error_y: bars }) => {
    if (z) return z.flatMap((line, row) => line.map((value, column) => [name, x[column], y[row], value]));
    const ends = (at) =>
      bars?.array && y[at] !== null ? [y[at] - (bars.arrayminus ?? bars.array)[at], y[at] + bars.array[at]] : [];
    return x.map((value, at) => [name, value, y[at], ...ends(at)]);
  });
  const more = data.some(({ z }) => z) ? ["value"] : data.some((trace) => trace.error_y?.array) ? ["low", "high"] : [];
  const header = ["series", axisName(layout.xaxis, "x"), axisName(layout.yaxis, "y"), ...more];
  return [header, ...rows].map((row) =>
    header.map((_, at) => (typeof row[at] === "string" ? asText(row[at]) : (row[at] ?? null))),
  );
}
