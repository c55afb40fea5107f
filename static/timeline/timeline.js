/** A few steps of the run on one time axis: rollouts, samplers, pushes and trainer. */

import { call } from "../lib/api.js";
import { byId, element } from "../lib/dom.js";
import { download, fileName } from "../lib/download.js";
import { figure, percent } from "../lib/format.js";
import { figureButtons } from "../lib/plot.js";
import { Camera, LABELS_PX } from "./camera.js";
import { KEYS, listen, ZOOM_STEP } from "./input.js";
import { paintCanvas, paintSvg } from "./paint.js";
import { buildScene } from "./scene.js";

const TIP_GAP_PX = 12;
const COLUMNS = {
  step: "step",
  "step time, s": "step_time_s",
  "mean length, tokens": "mean_response_tokens",
  "mean staleness, steps": "mean_staleness",
  "max staleness, steps": "max_staleness",
};

let timeline;

export function drawTimeline(result) {
  timeline ??= new Timeline(byId("timeline"));
  timeline.show(result);
}

class Timeline {
  camera = new Camera();
  /** A row and an index in it. */
  selected = null;
  #hovered = null;
  #wantsDetail = false;
  #result;
  #request;
  #frame;

  constructor(canvas) {
    const button = (text, label, onclick) => element("button", { class: "quiet", "aria-label": label, title: label, onclick }, text);
    const zoom = (factor) => () => (this.camera.zoom(factor), this.moved());
    this.canvas = canvas;
    this.outline = element("div", { class: "outline", hidden: "" });
    this.tip = element("div", { id: "timeline-tip", class: "tip", hidden: "" });
    this.spoken = element("p", { class: "unseen", role: "status" });
    this.problem = element("p", { class: "problem", role: "alert" });
    this.keys = element("dl", { id: "timeline-keys", class: "tip", hidden: "" });
    for (const [keys, what] of KEYS) this.keys.append(element("dt", {}, keys), element("dd", {}, what));
    this.more = element("button", { class: "quiet more", "aria-label": "More rollouts", onclick: () => this.#toggleDetail() }, "More");
    const zooms = [button("−", "Zoom out", zoom(1 / ZOOM_STEP)), button("+", "Zoom in", zoom(ZOOM_STEP))];
    const saves = figureButtons("Timeline", { svg: () => paintSvg(canvas, this.camera), table: () => this.#table() });
    saves.prepend(button("Keys", "Timeline keys", () => this.showKeys()), button("Trace", "Timeline as a Chrome trace, for Perfetto", () => this.#saveTrace()));

    canvas.parentNode.append(this.outline, this.more, element("span", { class: "zooms" }, ...zooms), this.tip, this.keys, this.spoken);
    canvas.closest("figure").append(this.problem);
    byId("timeline-caption").after(saves);
    listen(canvas, this.camera, this);
  }

  show(result) {
    if (result === this.#result) return this.#paint();
    this.#result = result;
    return this.#load();
  }

  /** Events come faster than frames. */
  moved() {
    this.#hovered = null;
    this.#paintInNextFrame();
  }

  hover(place, point) {
    this.#hovered = place && { ...place, point };
    this.#showTip();
  }

  select(place) {
    this.selected = place;
    if (place) this.camera.reveal(place);
    this.spoken.textContent = place ? this.camera.sliceAt(place).explain().join("\n") : "";
    this.moved();
  }

  showKeys(shown = this.keys.hidden) {
    this.keys.hidden = !shown;
  }

  #toggleDetail() {
    this.#wantsDetail = !this.#wantsDetail;
    this.more.textContent = this.#wantsDetail ? "Fewer" : "More";
    this.more.ariaLabel = `${this.more.textContent} rollouts`;
    this.canvas.classList.toggle("tall", this.#wantsDetail);
    this.#load();
    this.#paint(); // At its new height.
  }

  /** The result's own sample shows at once, and the detail replaces it when it comes. */
  async #load() {
    this.#request?.abort();
    this.#request = new AbortController();
    this.#use(this.#result.timeline, false);
    const detail = this.#wantsDetail && (await this.#ask("timeline", this.#request.signal));
    if (detail) this.#use(detail, true);
  }

  async #saveTrace() {
    const trace = await this.#ask("trace");
    if (trace) download(fileName("trace", "json"), JSON.stringify(trace), "application/json");
  }

  /** About the result on screen, whatever the knobs have become since. */
  #ask(path, signal) {
    return call(path, { ...this.#result.config, profile: this.#result.profile.custom }, signal).catch((error) => {
      if (!signal?.aborted) this.problem.textContent = error.message;
    });
  }

  #use(data, isDetail) {
    Object.assign(this, { scene: buildScene(data), isDetail, selected: null });
    this.#hovered = null;
    this.#paintSoon();
    this.problem.textContent = "";
    byId("timeline-caption").textContent = caption(data, this.#result.summary);
  }

  /** The canvas follows a frame after the figures, since measuring and painting it would hold them up. */
  #paintSoon() {
    const { camera } = this;
    if (!camera.scene) return this.#paint();
    camera.aim(this.scene, camera.widthPx, camera.heightPx, this.isDetail); // For the pointer and for saving.
    this.#showTip();
    requestAnimationFrame(() => this.#paintInNextFrame());
  }

  #paintInNextFrame() {
    this.#frame ??= requestAnimationFrame(() => {
      this.#frame = undefined;
      this.#paint();
    });
  }

  #paint() {
    const { canvas, camera } = this;
    camera.aim(this.scene, canvas.clientWidth || camera.widthPx, canvas.clientHeight || camera.heightPx, this.isDetail);
    paintCanvas(canvas, camera);
    canvas.classList.toggle("zoomed", camera.isZoomed);
    this.more.style.top = `${camera.lanesPx / 2 + 6}px`;
    this.#showTip();
  }

  #showTip() {
    const { camera, tip, outline } = this;
    const place = this.#hovered ?? this.selected;
    const slice = place && camera.sliceAt(place);
    const [left, right] = slice ? [Math.max(LABELS_PX, camera.x(slice.startS)), Math.min(camera.widthPx, camera.x(slice.endS))] : [];
    const { y, heightPx } = slice ? camera.band(place.row) : {};
    const isInView = right >= left && (place.row < camera.tracks || (y + heightPx > 0 && y < camera.lanesPx));
    tip.hidden = outline.hidden = !isInView;
    if (!isInView) return;

    const [title, ...lines] = slice.explain();
    tip.replaceChildren(element("b", {}, title), ...lines.map((line) => element("p", {}, line)));
    Object.assign(outline.style, { left: `${left}px`, top: `${y}px`, width: `${right - left}px`, height: `${heightPx}px` });
    const x = (place.point?.x ?? (left + right) / 2) - tip.offsetWidth / 2;
    const aboveY = y - TIP_GAP_PX - tip.offsetHeight;
    tip.style.left = `${Math.max(0, Math.min(x, camera.widthPx - tip.offsetWidth))}px`;
    tip.style.top = `${aboveY >= 0 ? aboveY : y + heightPx + 2 * TIP_GAP_PX}px`;
  }

  #table() {
    const { series } = this.#result;
    return [Object.keys(COLUMNS), ...series.step.map((_, index) => Object.values(COLUMNS).map((name) => series[name][index]))];
  }
}

function caption({ rollouts, rollouts_shown_one_in: oneIn }, summary) {
  const has = (ending) => rollouts.some((rollout) => rollout.endings.includes(ending));
  const waits = has("tool_wait") || has("preempted") ? ", thin while it waits" : "";
  const discards = rollouts.some(({ fate }) => fate === "dropped" || fate === "filtered") ? ", grey if discarded" : "";
  return (
    `${oneIn > 1 ? `One rollout in ${oneIn.toLocaleString("en-US")}` : "Every rollout"}, coloured by weight version${waits}${discards}. ` +
    `Samplers are ${percent(summary.sampler_utilization)} busy and the trainer ${percent(summary.trainer_utilization)}. ` +
    `Tokens are ${figure(summary.mean_staleness)} steps stale on average.`
  );
}
