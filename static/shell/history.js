/** The browser's history as the undo stack: one entry for each gesture, which holds the whole state. */

import { byId } from "../lib/dom.js";
import { addressOf } from "./link.js";

/** @import { State } from "../lib/types.js" */
/** @import { Store } from "./store.js" */

const REST_MS = 300;
const STEPPING_KEYS = /^(Arrow|Page|Home|End)/;

/** The state that this entry had before a reload. @returns {State | undefined} */
export const remembered = () => history.state?.state;

const depth = () => history.state?.depth ?? 0;

/** @param {Store} store @param {() => void} openAddress For an entry that holds no state. */
export function enableUndo(store, openAddress) {
  const button = byId("undo");
  /** Whether the next change belongs to the present entry. */
  let continuing = false;
  /** The slider or field that keeps it so. @type {EventTarget | null} */
  let held = null;
  /** Set while the address lags behind that control. @type {ReturnType<typeof setTimeout> | undefined} */
  let lagging;
  /** Going back takes a moment, in which a repeating key could go back further, and off the page. */
  let isLeaving = false;

  // Writing the address costs the browser about as much as drawing, and Safari limits how often it may be done.
  store.subscribe(({ amend }) => {
    if (amend || !held) return record(amend && !lagging);
    clearTimeout(lagging);
    lagging = setTimeout(record, REST_MS);
  });

  function record(amend = false) {
    const { state, schema } = store;
    const address = addressOf(schema, state);
    if (amend || continuing || address === location.search)
      history.replaceState({ state, depth: depth() }, "", address);
    else {
      history.pushState({ state, depth: depth() + 1 }, "", address);
      continuing = true;
      setTimeout(() => (continuing &&= held !== null));
    }
    forgetLag();
    isLeaving = false;
    button.ariaDisabled = String(depth() === 0);
  }

  const forgetLag = () => (lagging = void clearTimeout(lagging));
  const catchUp = () => lagging && record();

  /** @param {EventTarget | null} control */
  function beginGesture(control) {
    catchUp();
    [continuing, held] = [false, control];
  }

  function undo() {
    if (isLeaving || depth() === 0) return;
    isLeaving = true;
    history.back();
  }

  /** @param {Event} event */
  function onInput({ target }) {
    if (target !== held) beginGesture(matches(target, "[type=range]") ? target : null);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    const { target } = event;
    const steps = STEPPING_KEYS.test(event.key) && matches(target, ".knob input:is([type=range], [type=text])");
    if (!steps || held !== target) beginGesture(steps ? target : null);
    const key = (event.ctrlKey || event.metaKey) && event.key.toLowerCase();
    if ((key !== "z" && key !== "y") || isTyping(target)) return;
    event.preventDefault();
    if (key === "y" || event.shiftKey) history.forward();
    else undo();
  }

  button.addEventListener("click", undo);
  addEventListener("popstate", () => {
    forgetLag();
    beginGesture(null);
    const state = remembered();
    if (state?.refusedLink === null) store.commit(state, { amend: true });
    else openAddress();
  });
  addEventListener("pointerdown", () => beginGesture(null), true);
  addEventListener("pointerup", () => setTimeout(() => held && beginGesture(null)), true);
  addEventListener("input", onInput, true);
  addEventListener("change", catchUp);
  addEventListener("keyup", catchUp);
  addEventListener("keydown", onKey, true);
}

/** @param {EventTarget | null} target @param {string} selector */
const matches = (target, selector) => target instanceof Element && target.matches(selector);

/** A field keeps its own undo. A knob's does only until its value is entered. @param {EventTarget | null} target */
function isTyping(target) {
  if (matches(target, ".knob input")) return matches(target, "[data-typing]");
  return matches(target, "textarea, input:not([type]), input:is([type=text], [type=number], [type=search])");
}
