/** The frame around an answer. It draws the answer, and marks it and makes it inert whenever it is outdated. */

import { byId, darkScheme, element, fill, quietButton } from "../lib/dom.js";

/** @import { Answer } from "../lib/answer.js" */
/** @import { Frame, Question } from "../lib/types.js" */

const DIM_MS = 250; // Dimming for less would only flicker.
const PRESSES = ["mousedown", "click"];

/**
 * @template T
 * @param {Answer<T>} answer
 * @param {Pick<Question<T>, "name" | "body" | "draw" | "waiting" | "lazy" | "manual" | "graceMs">} question
 * @param {{reason: () => string | null, onVisible?: (isVisible: boolean) => void}} shell `reason` is why there can be
 *   no answer, where the page's banner has the details.
 * @returns {Frame & {update: () => void}}
 */
export function frame(
  answer,
  { name, body, draw, waiting = "Working…", lazy, manual, graceMs },
  { reason, onVisible },
) {
  const status = element("p", { class: "answer-status", role: "status" });
  const content = element("div", { class: "answer-body" }, body);
  const node = element("div", { class: "answer", "data-answer": name }, status, content);
  /** @type {typeof answer.shown} */
  let drawn = null;
  /** @type {boolean | undefined} Unknown until the first layout. */
  let isVisible;
  let isDimmed = false;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  let dimming;

  function update() {
    const { shown } = answer;
    const isNew = shown !== drawn && isVisible;
    if (isNew) drawn = shown;
    const state = !drawn ? "empty" : drawn === shown && answer.isCurrent ? "current" : "outdated";
    if (isNew || state !== node.dataset.state) mark(state);
    if (isNew) redraw();
    const isBusy = String(answer.isBusy || isVisible === undefined);
    if (node.ariaBusy !== isBusy) node.ariaBusy = isBusy;
    const [text, action] = describe(state);
    fill(status, [text, action], () => (action ? [`${text} `, quietButton(action, again)] : text ? [text] : []));
  }

  /** @param {string} state */
  function mark(state) {
    node.dataset.state = state;
    clearTimeout(dimming);
    dim(false);
    if (state === "outdated") dimming = setTimeout(() => (dim(true), update()), answer.isBusy ? DIM_MS : 0);
  }

  /** @param {boolean} isOn */
  function dim(isOn) {
    isDimmed = node.classList.toggle("dimmed", isOn);
    // `inert` restyles the whole body, which is too slow for each move of a slider. `refuse` covers the gap.
    const isInert = graceMs ? isDimmed : node.dataset.state !== "current";
    // The frame stands in for its inert body: it holds the focus, and Tab scrolls a lazy one into view.
    node.tabIndex = lazy && (isInert || !drawn) ? 0 : -1;
    if (isInert && content.contains(document.activeElement)) node.focus({ preventScroll: true });
    content.inert = isInert;
  }

  /** @param {Event} event */
  function refuse(event) {
    if (node.dataset.state === "current") return;
    event.preventDefault();
    event.stopPropagation();
  }

  /** @param {string} state @returns {[text: string, action?: string]} */
  function describe(state) {
    const { error } = answer;
    const lead = state === "outdated" ? "Outdated. " : "";
    const blocked = state !== "current" && (error || !answer.isBusy) && reason();
    if (blocked && !(manual && error)) return [lead + blocked];
    if (error?.isPassing && !manual) return [`${lead}${error.message} Trying again…`];
    if (error) return [lead + error.message, error.isFinal ? undefined : "Try again"];
    if (state === "empty") return [answer.isBusy ? waiting : ""];
    if (!isDimmed) return [""];
    return manual && answer.canStart
      ? ["Outdated: its input has changed.", "Run again"]
      : [lead + (answer.isBusy ? waiting : "")];
  }

  function again() {
    node.focus({ preventScroll: true });
    answer.start();
  }

  function redraw() {
    if (drawn && isVisible) draw(drawn.value, drawn.input);
    else if (drawn) drawn = { ...drawn }; // So that it is drawn once it can be seen.
  }

  new IntersectionObserver(
    (entries) => {
      isVisible = entries[entries.length - 1].isIntersecting;
      onVisible?.(isVisible);
      update();
    },
    { root: byId("main"), rootMargin: lazy ? "0px" : "100000px" },
  ).observe(node);
  for (const press of PRESSES) content.addEventListener(press, refuse, true);
  answer.subscribe(update);
  darkScheme.addEventListener("change", redraw);
  update();
  return { node, redraw, update };
}
