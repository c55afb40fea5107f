/** Every answer on the page follows the store: the result, and those that the places ask for. */

import { Answer } from "../lib/answer.js";
import { call } from "../lib/api.js";
import { frame } from "./frame.js";

/** @import { Shelf } from "../lib/answer.js" */
/** @import { Page, Result } from "../lib/types.js" */
/** @import { Store } from "./store.js" */

const GRACE_MS = 400;

/** @param {Store} store */
export function followStore(store) {
  /** @type {Answer<Result>} */
  const result = new Answer({ ask: (body, { signal }) => call("simulate", body, signal), graceMs: GRACE_MS });
  store.subscribe(() => result.want(store.hasSetting ? store.body() : null));

  /** @param {Answer<any>} answer */
  function reasonFor({ error }) {
    if (!store.hasSetting) return "There is no setting, since the link can't be opened.";
    if (!error || error.message !== result.error?.message) return null;
    return error.isFinal ? "This setting is refused." : null;
  }

  /** @param {() => void} redraw @param {string[]} names */
  function followOptions(redraw, names = []) {
    const read = () => JSON.stringify(names.map((name) => store.state.options[name]));
    let seen = read();
    store.subscribe(() => seen !== (seen = read()) && redraw());
  }

  /** @type {Page["showResult"]} */
  function showResult(body, draw, { lazy, options } = {}) {
    const reason = () => reasonFor(result) ?? (result.error && "There is no result yet.");
    const framed = frame(
      result,
      { name: "result", body, draw, waiting: "Simulating…", graceMs: GRACE_MS, lazy },
      { reason },
    );
    store.subscribe(framed.update);
    followOptions(framed.redraw, options);
    return framed;
  }

  /** @type {Page["answer"]} */
  function answer(question) {
    const { name, input, keep, standalone } = question;
    const own = new Answer(question, keep ? shelf(`${name} ${store.schema.model_revision}`) : undefined);
    own.pause(true);
    const { node, redraw, update } = frame(own, question, {
      reason: () => (standalone ? null : reasonFor(own)),
      onVisible: (isVisible) => own.pause(!isVisible),
    });
    function refresh() {
      own.want(standalone || store.hasSetting ? input() : null);
      update();
    }
    store.subscribe(refresh);
    followOptions(redraw, question.options);
    result.subscribe(refresh); // An input may hold part of the result.
    queueMicrotask(refresh); // By then the caller has defined all that `input` reads.
    return {
      node,
      redraw,
      refresh,
      get value() {
        return own.value;
      },
      get isBusy() {
        return own.isBusy;
      },
      get error() {
        return own.error;
      },
      start: () => (refresh(), void own.start()),
      cancel: () => own.cancel(),
      subscribe: (listener) => own.subscribe(listener),
    };
  }
  return { result, showResult, answer };
}

/** Storage may be full or switched off, and then an answer lasts until a reload. @param {string} key @returns {Shelf<any>} */
function shelf(key) {
  /** @type {Shelf<any>["write"]} */
  function write(entries) {
    try {
      sessionStorage.setItem(key, JSON.stringify(entries));
    } catch {
      if (entries.length > 1) write(entries.slice(1));
    }
  }
  function read() {
    try {
      return JSON.parse(sessionStorage.getItem(key) ?? "[]");
    } catch {
      return [];
    }
  }
  return { read, write };
}
