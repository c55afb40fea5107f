/** Themed figures, drawn with Plotly. It reads tags in labels, so a user's text goes through `plainText`. */

import { colour, element, fontFamily, quietButton } from "./dom.js";
import { download, fileName } from "./download.js";
import { sketch } from "./sketch.js";
import { openTable } from "./tables.js";

/** @import { Child } from "./dom.js" */
/** @import { Rows } from "./tables.js" */

/**
 * @typedef {Record<string, any>} Trace
 * @typedef {Record<string, any>} Layout An axis's title may be plain text.
 * @typedef {[Trace[], Layout]} Drawing
 */

/** @type {any} The classic script in index.html defines it. */
const Plotly = Reflect.get(globalThis, "Plotly");
const OPTIONS = { displayModeBar: false, showSendToCloud: false, showTips: false };
const LEGEND = { orientation: "h", x: 0, y: 1, yanchor: "bottom", itemclick: false, itemdoubleclick: false };
const SAVED = { width: 800, height: 480, titlePx: 80, pngScale: 2 };
const MAX_POINTS = 100;
const REST_MS = 500;

/** Escapes tags, entities and hover templates. @param {string} text */
export const plainText = (text) => String(text).replace(/[&<>%]/g, (sign) => `&#${sign.charCodeAt(0)};`);

/** @param {string} hex @param {number} opacity */
export const faded = (hex, opacity) => hex + (256 + Math.round(255 * opacity)).toString(16).slice(1);

/** A log axis's range in whole decades, so that a flat curve has ticks and looks flat. @param {number[]} values */
export function decades(values) {
  const powers = values.filter((value) => value > 0).map(Math.log10);
  return powers.length ? [Math.floor(Math.min(...powers)) - 0.05, Math.ceil(Math.max(...powers)) + 0.05] : [-3, 0];
}

/** Averages runs of steps, since picking single ones would alias the sawtooth of rare syncs. @param {number[]} values */
export function thin(values) {
  const stride = Math.ceil(values.length / MAX_POINTS);
  return Array.from({ length: Math.ceil(values.length / stride) }, (_, at) => {
    const run = values.slice(at * stride, (at + 1) * stride);
    return run.reduce((sum, value) => sum + value) / run.length;
  });
}

/**
 * A figure with a caption, and buttons for PNG, SVG and its numbers. It follows its own size.
 * @param {string} title
 * @param {object} [options]
 * @param {string} [options.id] Of the plot's node.
 * @param {number} [options.height] In pixels.
 * @param {Node[]} [options.controls] Beside the title.
 * @param {Child} [options.note] Under the plot.
 * @param {() => Rows} [options.table] Its numbers. By default, the traces' points.
 * @param {boolean} [options.live] It follows a slider: while its layout stays, it is sketched at once, and Plotly
 *   takes over when the slider rests or the mouse arrives.
 */
export function chart(title, { id, height, controls = [], note = "", table, live = false } = {}) {
  const area = element("div", { id });
  const stage = element("div", { class: "chart", role: "img", "aria-label": `${title}, as a chart` }, area);
  if (height) stage.style.height = `${height}px`;
  /** @type {Drawing} */
  let [traces, layout] = [[], {}];
  let size = { width: 0, height: 0 };
  /** @type {string | undefined} */
  let paintedLayout;
  /** @type {((point: any) => void) | undefined} */
  let clicked;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let resting;

  function paint() {
    clearTimeout(resting);
    stage.ariaBusy = null;
    stage.querySelector(".sketch")?.remove();
    if (!size.width || !traces.length) return; // It is painted when it gets a size.
    const full = themed(layout, size);
    const isFirst = paintedLayout === undefined;
    paintedLayout = JSON.stringify(full);
    Plotly.react(area, traces, full, OPTIONS);
    if (isFirst) Reflect.get(area, "on")("plotly_click", (/** @type {any} */ event) => clicked?.(event.points[0]));
  }

  /** @param {Drawing} drawing */
  function draw(...drawing) {
    [traces, layout] = drawing;
    const full = themed(layout, size);
    if (!live || JSON.stringify(full) !== paintedLayout) return paint();
    stage.querySelector(".sketch")?.remove();
    stage.append(sketch(traces, full));
    stage.ariaBusy = "true";
    clearTimeout(resting);
    resting = setTimeout(paint, REST_MS);
  }

  new ResizeObserver(([{ contentRect }]) => {
    size = { width: Math.floor(contentRect.width), height: Math.floor(contentRect.height) };
    paint();
  }).observe(stage);
  stage.addEventListener("pointermove", ({ buttons }) => stage.ariaBusy && !buttons && paint());
  // Plotly looks under the pointer at most every 50 ms, and would give a quicker click to the point that it saw last.
  stage.addEventListener("pointerdown", () => paintedLayout && Plotly.Fx.unhover(area));

  const buttons = figureButtons(title, {
    svg: () => svgOf(title, traces, layout),
    table: table ?? (() => pointsOf(traces, layout)),
  });
  const caption = element("figcaption", {}, element("h2", {}, title), ...controls, buttons);
  const below = note && typeof note === "string" ? element("p", { class: "detail" }, note) : note;
  return {
    node: element("figure", {}, caption, stage, below),
    draw,
    /** @param {(point: any) => void} listener Gets Plotly's point: x, y, customdata and so on. */
    onClick: (listener) => void (clicked = listener),
  };
}

/** @param {string} title @param {{svg: () => string | Promise<string>, table: () => Rows}} sources */
export function figureButtons(title, { svg, table }) {
  const savePng = async () => download(fileName(title, "png"), await rasterize(await svg()), "image/png");
  const saveSvg = async () => download(fileName(title, "svg"), await svg(), "image/svg+xml");
  return element(
    "span",
    { class: "saves" },
    quietButton("PNG", savePng, `${title} as PNG`),
    quietButton("SVG", saveSvg, `${title} as SVG`),
    quietButton("Table", () => openTable(title, table()), `${title} as a table`),
  );
}

/** @param {Layout} layout @param {{width: number, height: number}} size @returns {Layout} */
function themed(layout, { width, height }) {
  const font = { family: fontFamily(), size: 11, color: colour("muted") };
  // No zoom: the ranges follow the knobs, and Plotly would mix a zoomed range with the next one.
  const both = { nticks: 6, zeroline: false, fixedrange: true, gridcolor: colour("line"), linecolor: colour("edge") };
  const names = new Set(["xaxis", "yaxis", ...Object.keys(layout).filter((key) => /^[xy]axis/.test(key))]);
  const axes = [...names].map((name) => {
    const { title, ...given } = layout[name] ?? {};
    const usual = name.startsWith("x") ? { showgrid: false, showline: true } : { ticklabelstandoff: 4 };
    const heading = { standoff: 6, font: { size: 11 }, ...(typeof title === "string" ? { text: title } : title) };
    return [name, { ...both, ...usual, ...structuredClone(given), title: heading }];
  });
  const hoverFont = { ...font, color: colour("text") };
  return {
    font,
    paper_bgcolor: colour("page"),
    plot_bgcolor: colour("page"),
    showlegend: false,
    hoverlabel: { bgcolor: colour("panel"), bordercolor: colour("edge"), font: hoverFont, namelength: -1 },
    dragmode: false,
    ...layout,
    width,
    height,
    margin: { l: 56, r: 16, t: 8, b: 36, ...layout.margin },
    legend: { ...LEGEND, ...layout.legend },
    ...Object.fromEntries(axes),
  };
}

/**
 * A saved chart stands alone, so it gets its title and a legend. A trace's `meta` is its name there, or false for none.
 * @param {string} title
 * @param {Drawing} drawing
 * @returns {Promise<string>}
 */
function svgOf(title, ...[traces, layout]) {
  const data = traces.map((trace) => {
    const name = trace.meta ?? (trace.hoverinfo !== "skip" && trace.name);
    return { showlegend: Boolean(name), ...trace, ...(name && { name }) };
  });
  const font = { size: 14, color: colour("text") };
  const heading = { text: plainText(title), x: 0.01, y: 0.98, yanchor: "top", font };
  const alone = { ...layout, title: heading, showlegend: true, margin: { ...layout.margin, t: SAVED.titlePx } };
  const { width, height } = SAVED;
  return Plotly.toImage({ data, layout: themed(alone, SAVED) }, { format: "svg", width, height, imageDataOnly: true });
}

/** @param {string} svg @returns {Promise<Blob>} */
async function rasterize(svg) {
  const image = new Image();
  image.src = `data:image/svg+xml,${encodeURIComponent(svg)}`;
  await image.decode();
  const canvas = new OffscreenCanvas(SAVED.pngScale * image.width, SAVED.pngScale * image.height);
  canvas.getContext("2d")?.drawImage(image, 0, 0, canvas.width, canvas.height);
  return canvas.convertToBlob();
}

/** One row a point, leaving out guide lines, which have no hover. @param {Drawing} drawing @returns {Rows} */
function pointsOf(...[traces, { xaxis, yaxis }]) {
  const data = traces.filter((trace) => trace.x && trace.y && trace.hoverinfo !== "skip");
  const rows = data.flatMap(({ name = "", x, y, z, error_y: bars }) => {
    if (z) return [...y.keys()].flatMap((row) => [...x.keys()].map((at) => [name, x[at], y[row], z[row][at]]));
    const ends = (/** @type {number} */ at) =>
      bars?.array && y[at] !== null ? [y[at] - (bars.arrayminus ?? bars.array)[at], y[at] + bars.array[at]] : [];
    return [...x.keys()].map((at) => [name, x[at], y[at], ...ends(at)]);
  });
  const more = data.some(({ z }) => z) ? ["value"] : data.some((trace) => trace.error_y?.array) ? ["low", "high"] : [];
  const [x, y] = [xaxis, yaxis].map((axis) => axis?.title?.text ?? axis?.title);
  const header = ["series", x ?? "x", y ?? "y", ...more];
  return [header, ...rows].map((row) => header.map((_, at) => unescaped(row[at] ?? null)));
}

/** @param {string | number | null} cell */
function unescaped(cell) {
  if (typeof cell !== "string") return cell;
  return cell.replaceAll("<br>", " ").replace(/&#(\d\d);/g, (_, code) => String.fromCharCode(code));
}
