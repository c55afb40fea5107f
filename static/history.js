/** The browser's history as the undo stack: one entry per gesture, each holding the whole state. */

import { byId } from "./dom.js";

const STEPPING_KEYS = /^(Arrow|Page|Home|End)/;

/** Whether the next change belongs to the present entry, and whether a slider keeps it so. */
let continuing = false;
let held = false;

const depth = () => history.state?.depth ?? 0;

/** The state that this entry had before a reload. */
export const remembered = () => history.state?.state;

/** @param {object} state @param {string} address @param {boolean} amend Never start an entry. */
export function record(state, address, amend) {
  if (amend || continuing || address === location.search) history.replaceState({ state, depth: depth() }, "", address);
  else {
    history.pushState({ state, depth: depth() + 1 }, "", address);
    continuing = true;
    setTimeout(() => (continuing &&= held));
  }
  byId("undo").disabled = depth() === 0;
}

/** @param {(state: object|undefined) => void} restore */
export function enableUndo(restore) {
  const undo = () => depth() > 0 && history.back();
  const begin = (holds) => ([continuing, held] = [false, holds]);
  byId("undo").addEventListener("click", undo);
  addEventListener("popstate", () => {
    begin(false);
    restore(remembered());
  });
  addEventListener("pointerdown", ({ target }) => begin(target.type === "range"), true);
  addEventListener("focusin", ({ target }) => target.type === "range" && target.matches(":active") || begin(false), true);
  addEventListener("pointerup", () => setTimeout(() => held && begin(false)), true);
  addEventListener("keydown", (event) => {
    const steps = STEPPING_KEYS.test(event.key) && event.target.matches(".knob input:is([type=range], [type=text])");
    if (!(steps && held)) begin(steps);
    const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
    if ((key !== "z" && key !== "y") || isTyping(event.target)) return;
    event.preventDefault();
    if (key === "y" || event.shiftKey) history.forward();
    else undo();
  }, true);
}

/** A field with text of its own keeps its own undo. A knob's field does only until its value is entered. */
function isTyping(target) {
  if (target.matches(".knob input")) return "typing" in target.dataset;
  return target.matches("textarea, input:not([type]), input:is([type=text], [type=number], [type=search])");
}
