/** An answer, tied to the input that asked for it. This file knows nothing of the DOM. */

import { Refusal } from "./api.js";
import { fingerprint } from "./knobs.js";

/** @import { Json } from "./types.js" */

const RETRY_MS = 1000;
const MOST_KEPT = 6;

/**
 * @template T
 * @typedef {object} Asking
 * @property {(input: Json, run: {signal: AbortSignal, report: (partial: T) => void}) => Promise<T>} ask
 * @property {boolean} [manual] Only `start` asks, and a change of input doesn't stop it.
 * @property {number} [settleMs] How long an input must stand before it is asked about.
 * @property {number} [graceMs] How long an overtaken request may go on, so that a dragged slider sees answers.
 */

/**
 * @template T
 * @typedef {{key: string, input: Json, value: T}} Entry
 */

/**
 * @template T
 * @typedef {{read: () => Entry<T>[], write: (entries: Entry<T>[]) => void}} Shelf
 */

/** @template T */
export class Answer {
  /** Why the wanted input has no answer. @type {Refusal | null} */
  error = null;
  /** @type {{key: string, input: Json} | null} */
  #wanted = null;
  /** The one on show comes last. @type {Entry<T>[]} */
  #whole;
  /** @type {Entry<T> | null} */
  #partial = null;
  /** @type {{key: string, controller: AbortController} | null} */
  #run = null;
  /** @type {ReturnType<typeof setTimeout> | undefined} */
  #timer;
  #isPaused = false;
  /** @type {Set<() => void>} */
  #listeners = new Set();
  #asking;
  #shelf;

  /** @param {Asking<T>} asking @param {Shelf<T>} [shelf] Without one, only the last value is kept. */
  constructor(asking, shelf) {
    this.#asking = asking;
    this.#shelf = shelf;
    this.#whole = shelf?.read() ?? [];
  }

  /** The latest value with its input, which may be an older one. */
  get shown() {
    return this.#partial ?? this.#whole.at(-1) ?? null;
  }

  get isCurrent() {
    return this.shown !== null && this.shown.key === this.#wanted?.key;
  }

  /** Null unless it answers the wanted input. */
  get value() {
    return this.isCurrent ? (this.shown?.value ?? null) : null;
  }

  get isBusy() {
    return this.#run !== null || (this.#isDue && !this.error);
  }

  get canStart() {
    return this.#wanted !== null && this.#run === null;
  }

  get #isAnswered() {
    return this.#whole.at(-1)?.key === this.#wanted?.key;
  }

  get #isDue() {
    return !this.#asking.manual && !this.#isPaused && this.#wanted !== null && !this.#isAnswered;
  }

  /** @param {() => void} listener */
  subscribe(listener) {
    this.#listeners.add(listener);
  }

  /** @param {Json} input Null for nothing to ask. */
  want(input) {
    const wanted = input === null ? null : { key: fingerprint(input), input };
    if (wanted?.key === this.#wanted?.key) return;
    this.#wanted = wanted;
    this.error = null;
    const known = this.#whole.find(({ key }) => key === wanted?.key);
    if (known && !(this.#asking.manual && this.#run)) this.#accept(known);
    this.#plan();
  }

  /** @param {boolean} isPaused */
  pause(isPaused) {
    if (isPaused === this.#isPaused) return;
    this.#isPaused = isPaused;
    if (!this.#asking.manual && !this.error?.isFinal) this.error = null;
    this.#plan();
  }

  async start() {
    if (!this.#wanted) return;
    this.#stop();
    const { key, input } = this.#wanted;
    const controller = new AbortController();
    const { signal } = controller;
    this.#run = { key, controller };
    if (!this.error?.isPassing || this.#asking.manual) this.error = null; // Or it would flicker with each retry.

    const report = (/** @type {T} */ value) => {
      if (signal.aborted) return;
      this.#partial = { key, input, value };
      this.error = null;
      this.#notify();
    };
    try {
      const asked = this.#asking.ask(input, { signal, report });
      this.#notify(); // Second, so that the server works while the page does.
      const value = await asked;
      if (signal.aborted) return;
      this.#accept({ key, input, value });
      this.#shelf?.write(this.#whole);
      this.error = null;
    } catch (error) {
      if (signal.aborted) return;
      if (key === this.#wanted?.key) this.error = Refusal.from(error);
      this.#dropPartial();
    }
    this.#run = null;
    this.#plan();
  }

  cancel() {
    this.#stop();
    this.#dropPartial();
    this.#notify();
  }

  /** Brings the request that is out, and the next one, in line with what is wanted. */
  #plan() {
    const { manual, settleMs = 0, graceMs = 0 } = this.#asking;
    clearTimeout(this.#timer);
    if (manual || (this.#isDue && this.#run?.key === this.#wanted?.key)) return this.#notify();
    if (!this.#isDue || !graceMs) this.#stop();
    if (this.#isDue && (!this.error || this.error.isPassing)) {
      const delayMs = this.error ? RETRY_MS : this.#run ? graceMs : settleMs;
      if (!delayMs) return void this.start();
      this.#timer = setTimeout(() => this.start(), delayMs);
    }
    this.#notify();
  }

  /** @param {Entry<T>} entry */
  #accept(entry) {
    const others = this.#shelf ? this.#whole.filter(({ key }) => key !== entry.key) : [];
    this.#whole = [...others, entry].slice(-MOST_KEPT);
    this.#partial = null;
  }

  /** Part of an answer is better than none, but never replaces a whole one. */
  #dropPartial() {
    if (this.#whole.length) this.#partial = null;
  }

  #stop() {
    clearTimeout(this.#timer);
    this.#run?.controller.abort();
    this.#run = null;
  }

  #notify() {
    for (const listener of this.#listeners) listener();
  }
}
