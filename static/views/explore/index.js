/** Explore: the tradeoff, reward and mismatch, the timeline, and why the run is as it is. */

import { element, fill, setText } from "../../lib/dom.js";
import { detail, warningsOf } from "../../lib/sections.js";
import { drawTimeline } from "../../timeline/timeline.js";
import { AXIS_OPTION, mismatchFigure, rewardFigure } from "./curves.js";
import { evidenceFor } from "./evidence.js";
import { saveSection } from "./files.js";
import { tradeoffFigure } from "./tradeoff.js";
import { whySection } from "./why.js";

/** @type {import("../../lib/types.js").Mount} */
export function mount(root, page) {
  const tradeoff = tradeoffFigure(page);
  const [reward, mismatch] = [rewardFigure(page), mismatchFigure(page)];
  const warnings = element("div", { id: "warnings" });
  const timeline = timelineFigure();
  const charts = element("div", { class: "charts" }, tradeoff.node, reward.node, mismatch.node);
  const unknowns = detail();
  const body = element("div", { class: "stack" }, charts, warnings, timeline, unknowns);

  /** @param {import("../../lib/types.js").Result} result */
  function draw(result) {
    for (const figure of [tradeoff, reward, mismatch]) figure.draw(result);
    const texts = result.warnings.filter((text) => text !== result.wont_start?.reason);
    fill(warnings, texts, () => warningsOf(texts));
    setText(unknowns, result.unknowns.join(" "));
    drawTimeline(result);
  }
  const first = page.showResult(body, draw, { options: [AXIS_OPTION] });
  const why = whySection(page);
  root.append(first.node, why, evidenceFor(page), saveSection(page));

  /** What a step of the tour, or a link's `view`, can point at. @type {Record<string, HTMLElement>} */
  const targets = { tradeoff: tradeoff.node, reward: reward.node, mismatch: mismatch.node, timeline, why };
  /** @type {HTMLElement | undefined} */
  let target;
  let [lastStep, lastWidthPx] = ["", 0];

  function update() {
    const { tour, view } = page.state;
    const step = `${tour} ${view}`;
    if (step === lastStep || first.node.dataset.state === "empty") return;
    lastStep = step;
    target?.classList.remove("toured");
    target = targets[page.schema.tour[Number(tour) - 1]?.shows ?? view];
    target?.classList.toggle("toured", Boolean(tour));
    target?.scrollIntoView({ block: tour ? "center" : "start" });
  }
  new ResizeObserver(([{ contentRect }]) => {
    const isResized = lastWidthPx !== (lastWidthPx = contentRect.width);
    if (isResized && page.result && first.node.dataset.state === "current") drawTimeline(page.result);
    update(); // The figures have no place on the screen until the first result is drawn.
  }).observe(first.node);
  return { update };
}

function timelineFigure() {
  const canvas = element("canvas", {
    id: "timeline",
    tabindex: 0,
    role: "application",
    "aria-label": "Timeline. Arrows select a slice, W and S zoom, A and D pan, F fits.",
    "aria-describedby": "timeline-caption",
  });
  const caption = [element("h2", {}, "Timeline"), element("span", { id: "timeline-caption", class: "detail" })];
  const stage = element("div", { class: "stage" }, canvas);
  return element("figure", { class: "timeline ruled" }, element("figcaption", {}, ...caption), stage);
}
