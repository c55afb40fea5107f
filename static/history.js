/** The browser's history as the undo stack: one entry per gesture, each holding the whole state. */

import { byId } from "./dom.js";

const STEPPING_KEYS = /^(Arrow|Page|Home|End)/;

/** Whether the next change belongs to the present entry, and the slider or field that keeps it so. */
let continuing = false;
let held = null;
/** Going back takes a moment, in which a repeating key could go back further, and off the page. */
let isLeaving = false;

const depth = () => history.state?.depth ?? 0;

/** The state that this entry had before a reload. */
export const remembered = () => history.state?.state;

/** @param {object} state @param {string} address @param {boolean} amend Never start an entry. */
export function record(state, address, amend) {
  if (amend || continuing || address === location.search) history.replaceState({ state, depth: depth() }, "", address);
  else {
    history.pushState({ state, depth: depth() + 1 }, "", address);
    continuing = true;
    setTimeout(() => (continuing &&= held !== null));
  }
  isLeaving = false;
  byId("undo").disabled = depth() === 0;
}

/** @param {(state: object|undefined) => void} restore */
export function enableUndo(restore) {
  byId("undo").addEventListener("click", undo);
  addEventListener("popstate", () => {
    beginGesture(null);
    restore(remembered());
  });
  addEventListener("pointerdown", ({ target }) => beginGesture(target.type === "range" ? target : null), true);
  addEventListener("pointerup", () => setTimeout(() => held && beginGesture(null)), true);
  addEventListener("keydown", onKey, true);
}

function beginGesture(control) {
  [continuing, held] = [false, control];
}

function undo() {
  if (isLeaving || depth() === 0) return;
  isLeaving = true;
  history.back();
}

function onKey(event) {
  const { target } = event;
  const steps = STEPPING_KEYS.test(event.key) && target.matches(".knob input:is([type=range], [type=text])");
  if (!steps || held !== target) beginGesture(steps ? target : null);

  const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
  if ((key !== "z" && key !== "y") || isTyping(target)) return;
  event.preventDefault();
  if (key === "y" || event.shiftKey) history.forward();
  else undo();
}

/** A field with text of its own keeps its own undo. A knob's field does only until its value is entered. */
function isTyping(target) {
  if (target.matches(".knob input")) return "typing" in target.dataset;
  return target.matches("textarea, input:not([type]), input:is([type=text], [type=number], [type=search])");
}
