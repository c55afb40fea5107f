/** Draws what the camera sees, on a canvas or as SVG. The work is bounded by the pixels, not by the rollouts. */

import { colour as themed, fontFamily } from "../lib/dom.js";
import { roundUp, timeUnit } from "../lib/format.js";
import { AXIS_PX, GAP_PX, LABELS_PX, TRACK_PX } from "./camera.js";

const FONT_PX = 11;
const TICK_PX = 72;

/** @typedef {import("./camera.js").Camera} Camera */

/** @param {HTMLCanvasElement} canvas @param {Camera} camera */
export function paintCanvas(canvas, camera) {
  canvas.width = camera.widthPx * devicePixelRatio;
  canvas.height = camera.heightPx * devicePixelRatio;
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  Object.assign(context, { font: `${FONT_PX}px ${fontFamily()}`, textBaseline: "middle" });
  let held; // Setting a colour costs more than filling a bar.
  const dip = (ink) => ink === held || (context.fillStyle = held = ink);
  paint(camera, context, {
    rect(x, y, width, height, ink) {
      dip(ink);
      context.fillRect(x, y, width, height);
    },
    text(text, x, y, align, ink) {
      dip(ink);
      context.textAlign = align;
      context.fillText(text, x, y);
    },
  });
}

/** @param {HTMLCanvasElement} canvas Measures the text. @param {Camera} camera */
export function paintSvg(canvas, camera) {
  const svg = document.createElementNS("http://www.w3.org/2000/svg", "svg");
  const set = (node, attributes) => Object.entries(attributes).forEach(([name, value]) => node.setAttribute(name, value));
  function add(tag, attributes, text = "") {
    const node = svg.appendChild(document.createElementNS(svg.namespaceURI, tag));
    set(node, attributes);
    node.textContent = text;
  }
  const short = (px) => Number(px.toFixed(2));
  const rect = (x, y, width, height, fill) => add("rect", { x: short(x), y: short(y), width: short(width), height: short(height), fill });
  const text = (words, x, y, align, fill) =>
    add("text", { x: short(x), y: short(y), fill, "text-anchor": align === "center" ? "middle" : "start", "dominant-baseline": "middle" }, words);
  set(svg, { width: camera.widthPx, height: camera.heightPx, "font-family": fontFamily(), "font-size": FONT_PX });
  rect(0, 0, camera.widthPx, camera.heightPx, themed("page"));
  paint(camera, canvas.getContext("2d"), { rect, text });
  return new XMLSerializer().serializeToString(svg);
}

function paint(camera, ruler, surface) {
  const [read, known] = [themed, {}];
  const colour = (name) => (known[name] ??= read(name));
  const pen = {
    ...surface,
    colour,
    fits: (text, widthPx) => widthPx > FONT_PX && ruler.measureText(text).width + 6 < widthPx,
    /** Cut to the plot. */
    bar(left, right, y, heightPx, name) {
      const [from, to] = [Math.max(LABELS_PX, left), Math.min(camera.widthPx, right)];
      if (to > from) surface.rect(from, y, to - from, heightPx, colour(name));
    },
  };
  const lanes = lanesInView(camera);
  const periods = camera.scene.periods.map((period) => ({ ...period, left: camera.x(period.startS), right: camera.x(period.endS) }));
  paintThreads(camera, pen, lanes, periods);
  paintAxis(camera, pen);
  pen.text("Rollouts", 0, camera.lanesPx / 2, "left", colour("muted"));
  paintSpans(camera, pen, lanes, periods);
  for (const [row, name] of Object.keys(camera.scene.tracks).reverse().entries()) paintTrack(camera, pen, row, name);
}

/** Times count from the start of the scene. */
function paintAxis(camera, pen) {
  const [fromS, toS] = [LABELS_PX, camera.widthPx].map((x) => camera.timeAt(x) - camera.scene.startS);
  const unit = timeUnit(toS - fromS);
  const interval = roundUp((toS - fromS) / unit.seconds / Math.max(2, camera.plotPx / TICK_PX));
  const digits = Math.max(0, -Math.floor(Math.log10(interval)));
  const y = camera.heightPx - AXIS_PX;
  for (let tick = Math.max(0, Math.ceil(fromS / unit.seconds / interval - 1e-9)); tick * interval * unit.seconds < toS; tick++) {
    const x = Math.round(camera.x(camera.scene.startS + tick * interval * unit.seconds));
    const label = `${(tick * interval).toFixed(digits)} ${unit.name}`;
    pen.rect(x, 0, 1, y + GAP_PX, pen.colour("line"));
    // The zoom buttons end a little left of the plot.
    if (pen.fits(label, 2 * Math.min(camera.widthPx - x, x - LABELS_PX + 14))) pen.text(label, x, y + 12, "center", pen.colour("muted"));
  }
}

function lanesInView(camera) {
  const lanes = [];
  for (let row = camera.tracks; row < camera.rows.length; row += camera.laneStride) {
    const { y, heightPx } = camera.band(row);
    if (y + heightPx < 0 || y + heightPx > camera.lanesPx) continue;
    const rollouts = camera.rows[row].filter(({ startS, endS }) => camera.x(endS) > LABELS_PX && camera.x(startS) < camera.widthPx);
    lanes.push({ y, heightPx, rollouts });
  }
  return lanes;
}

/** Just short of its end, to part it from the next in its lane. */
const lastPxOf = (camera, { startS, endS }) => camera.x(endS) - Math.min(1.5, (camera.x(endS) - camera.x(startS)) / 4);

/** A thread joins a rollout's spans across its waits. Like them, it is blank where the samplers pause. */
function paintThreads(camera, pen, lanes, periods) {
  for (const { y, heightPx, rollouts } of lanes) {
    const threadPx = Math.min(1, heightPx / 2);
    for (const rollout of rollouts.filter(({ startS, endS, spans }) => spans[0][0] > startS || spans[0][1] < endS)) {
      pen.bar(camera.x(rollout.startS), lastPxOf(camera, rollout), y + (heightPx - threadPx) / 2, threadPx, "edge");
    }
  }
  for (const [index, { right }] of periods.entries()) pen.bar(right, periods[index + 1]?.left ?? camera.widthPx, 0, camera.lanesPx, "page");
}

function paintSpans(camera, pen, lanes, periods) {
  for (const { y, heightPx, rollouts } of lanes) {
    let at = 0; // A lane's spans come in order, so the search for their periods goes on from the last.
    for (const rollout of rollouts) {
      const lastPx = lastPxOf(camera, rollout);
      for (const [fromS, toS] of rollout.spans) {
        const [left, right] = [camera.x(fromS), Math.min(lastPx, camera.x(toS))];
        while (periods[at]?.right <= left) at++;
        for (let next = at; periods[next]?.left < right; next++) {
          const period = periods[next];
          pen.bar(Math.max(left, period.left), Math.min(right, period.right), y, heightPx, rollout.colour ?? period.colour);
        }
      }
    }
  }
  // Where the lanes in view lie among all of them.
  const share = camera.lanesPx / camera.allLanesPx;
  if (share < 0.999) pen.rect(LABELS_PX - 6, camera.lanesPx * (1 - camera.bottom - share), 3, camera.lanesPx * share, pen.colour("edge"));
}

function paintTrack(camera, pen, row, name) {
  const { y } = camera.band(row);
  const middle = y + TRACK_PX / 2 + 0.5;
  pen.text(name, 0, middle, "left", pen.colour("muted"));
  for (const { startS, endS, colour, captions = [] } of camera.rows[row]) {
    const [left, right] = [camera.x(startS), camera.x(endS)];
    if (colour) pen.bar(Math.min(left, right - 2), right - (right - left > 4 ? 1 : 0), y, TRACK_PX, colour);
    const [from, to] = [Math.max(LABELS_PX, left), Math.min(camera.widthPx, right)];
    const caption = captions.find((text) => pen.fits(text, to - from));
    if (caption) pen.text(caption, (from + to) / 2, middle, "center", colour ? inkOn(pen.colour(colour)) : pen.colour("muted"));
  }
}

function inkOn(hex) {
  const green = parseInt(hex.slice(3, 5), 16); // Most of a colour's brightness.
  return green > 128 ? "#000000" : "#ffffff";
}
