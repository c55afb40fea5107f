/** Where files and pasted text come in. It says what each was taken for, and shows the work on them. */

import { call, Refusal } from "../../lib/api.js";
import { element, quietButton, setText } from "../../lib/dom.js";
import { describeChanges } from "../../lib/format.js";
import { detail } from "../../lib/sections.js";

/** @import { Json, Knobs } from "../../lib/types.js" */

/**
 * @typedef {{file: File, kind: string, text?: string, knobs?: Knobs}} Item A file, as the server identified it.
 *
 * @typedef {object} Task
 * @property {AbortSignal} signal
 * @property {(text: string, share?: number) => void} progress
 * @property {string} [run] The user's choice among several in a log.
 * @property {Knobs} [fix] What the user accepted after a refusal.
 *
 * @typedef {object} Taker
 * @property {string} noun
 * @property {string} view Where its effect shows.
 * @property {(items: Item[], task: Task) => Promise<string>} take Says what it did. A refusal changes nothing.
 * @property {boolean} [takesMany]
 * @property {(item: Item, all: Item[]) => boolean} [claims] A file of no known kind.
 *
 * @typedef {(name: string, act: (task: Task) => Promise<string>) => Promise<void>} Work
 */

const HEAD_BYTES = 2 ** 22;
const MOST_FILES = 32;
const HINT =
  "A launch script or YAML, logs, a config.json, response lengths or a profile. Nothing is run, and the server keeps nothing.";
const UNKNOWN = "It looks like nothing that halfbyte reads, so nothing has changed. If it is, choose its kind.";

/** @param {Record<string, Taker>} takers By kind, in the order in which they act. @param {(view: string) => void} show */
export function dropZone(takers, show) {
  /** @type {AbortController | undefined} */
  let stopper;
  let queue = Promise.resolve();

  const picker = element("input", { type: "file", multiple: "", hidden: "", onchange: takePicked });
  const pick = element("button", { class: "primary", onclick: () => picker.click() }, "Choose files");
  const box = element("textarea", {
    rows: 1,
    "aria-label": "Paste a command or a log",
    placeholder: "or paste a command",
  });
  box.addEventListener("paste", takePasted);
  box.addEventListener("keydown", (event) => {
    if (event.key !== "Enter" || event.shiftKey) return;
    event.preventDefault();
    takeText(box.value);
  });
  const words = element("div", {}, element("h2", {}, "Drop your run's files anywhere"), detail(HINT));
  const bar = element("progress", { "aria-label": "Progress" });
  const stage = element("span", { role: "status" });
  const stop = element("button", { onclick: () => stopper?.abort() }, "Stop");
  const working = element("div", { class: "toolbar", hidden: "" }, bar, stage, stop);
  const rows = element("ul", { id: "taken", "aria-label": "What your files were taken for", "aria-live": "polite" });
  const zone = element("div", { class: "zone" }, words, pick, box, picker);
  const node = element("div", { class: "stack" }, zone, rows, working);

  function takePicked() {
    drop([...(picker.files ?? [])]);
    picker.value = ""; // So that the same file, grown meanwhile, can be picked again.
  }

  /** @param {ClipboardEvent} event */
  function takePasted(event) {
    event.preventDefault();
    const { files = [] } = event.clipboardData ?? {};
    if (files.length) drop([...files]);
    else takeText(event.clipboardData?.getData("text") ?? "");
  }
  document.addEventListener("paste", (event) => {
    const isInField = event.target instanceof Element && event.target.matches("input, textarea");
    if (node.checkVisibility() && !isInField && !event.defaultPrevented) takePasted(event);
  });

  /** @param {string} text */
  function takeText(text) {
    box.value = "";
    if (text.trim()) drop([new File([text], "pasted text")]);
  }

  /** @type {Task["progress"]} */
  function progress(text, share) {
    working.hidden = false;
    setText(stage, text);
    if (share === undefined) bar.removeAttribute("value");
    else bar.value = share;
  }

  /** One job at a time, so that a second drop never loses the first. @param {(signal: AbortSignal) => Promise<unknown>} job */
  function enqueue(job) {
    node.ariaBusy = "true";
    const own = (queue = queue.then(async () => {
      await job((stopper = new AbortController()).signal).catch(reportError);
      if (own !== queue) return;
      const hadFocus = working.contains(document.activeElement) || document.activeElement === document.body;
      [working.hidden, node.ariaBusy] = [true, null];
      if (hadFocus) pick.focus({ preventScroll: true });
    }));
    return own;
  }

  /**
   * Writes how it went into `outcome`, with a button for each way out of a refusal.
   * @param {HTMLElement} outcome
   * @param {(task: Task) => Promise<string>} act
   * @param {Omit<Task, "progress">} task
   */
  async function attempt(outcome, act, task) {
    try {
      task.signal.throwIfAborted();
      outcome.replaceChildren(await act({ ...task, progress }));
      outcome.className = "detail";
    } catch (error) {
      outcome.className = "problem";
      if (task.signal.aborted) return outcome.replaceChildren("Stopped, and nothing has changed.");
      const { message, fix, isFinal, runs = [] } = /** @type {Refusal & {runs?: string[]}} */ (Refusal.from(error));
      /** @param {string} text @param {Json} choice */
      const way = (text, choice) =>
        quietButton(text, () => enqueue((signal) => attempt(outcome, act, { ...task, ...choice, signal })));
      const ways = runs.map((run) => way(run, { run }));
      if (Object.keys(fix).length) ways.push(way(`Set ${describeChanges(fix)}`, { fix: { ...task.fix, ...fix } }));
      if (!isFinal) ways.push(way("Try again", {}));
      outcome.replaceChildren(element("span", { role: "alert" }, message), ...ways);
    }
  }

  /** @param {string} name @param {Node | string} kind */
  function addRow(name, kind) {
    const outcome = element("p");
    rows.append(element("li", {}, element("b", {}, name), kind, outcome));
    return outcome;
  }

  /** @param {Item[]} items @param {string} kind @param {AbortSignal} signal */
  function takeAs(items, kind, signal) {
    const names = items.map(({ file }) => file.name).join(", ");
    const onchange = () => enqueue((next) => attempt(outcome, act, { signal: next }));
    const options = Object.entries(takers).map(([value, { noun }]) => element("option", { value }, noun));
    const none = element("option", { value: "unknown", hidden: "" }, "not used");
    const menu = element("select", { "aria-label": `What ${names} is`, onchange }, none, ...options);
    menu.value = kind;
    const outcome = addRow(names, menu);

    /** @param {Task} task */
    async function act(task) {
      const taker = takers[menu.value];
      if (!taker) throw new Refusal({ detail: items[0].file.size ? UNKNOWN : "It is empty.", status: 422 });
      task.progress(`Reading ${names}`);
      const done = await taker.take(items, task);
      show(taker.view);
      return done;
    }
    return attempt(outcome, act, { signal });
  }

  /** @param {File[]} files */
  function drop(files) {
    // All that a model's folder holds may come at once.
    const isModelFolder = files.some(({ name }) => /\.safetensors$|^tokenizer/.test(name));
    const config = files.filter(({ name }) => isModelFolder && name === "config.json");
    if (!files.length) return;
    if (!node.ariaBusy) rows.replaceChildren();
    enqueue(async (signal) => {
      const outcome = addRow(files.length > 1 ? `${files.length} files` : files[0].name, element("span"));
      await attempt(outcome, (task) => takeAll(config.length ? config : files, task, outcome), { signal });
    });
  }

  /** @param {File[]} files @param {Task} task @param {HTMLElement} placeholder Gives way to a row for each file. */
  async function takeAll(files, { signal }, placeholder) {
    if (files.length > MOST_FILES) throw new Refusal({ detail: `Give at most ${MOST_FILES} at once.`, status: 422 });
    /** @type {Item[]} */
    const items = [];
    for (const file of files) {
      progress(`Looking at ${file.name}`);
      const head = await file
        .slice(0, HEAD_BYTES)
        .arrayBuffer()
        .catch(() => {
          throw new Refusal({
            detail: `${file.name} can't be read. If it is a folder, give the files in it.`,
            status: 422,
          });
        });
      items.push({
        file,
        ...(await call(`identify?${new URLSearchParams({ name: file.name })}`, new Blob([head]), signal)),
      });
    }
    placeholder.parentElement?.remove();
    for (const item of items.filter(({ kind }) => kind === "unknown" || kind === "knobs"))
      item.kind = Object.keys(takers).find((kind) => takers[kind].claims?.(item, items)) ?? item.kind;
    for (const kind of [...Object.keys(takers), "unknown"]) {
      const own = items.filter((item) => item.kind === kind);
      const groups = takers[kind]?.takesMany && own.length ? [own] : own.map((item) => [item]);
      for (const group of groups) await takeAs(group, kind, signal);
    }
    return "";
  }

  /** @type {Work} */
  function work(name, act) {
    if (!node.ariaBusy) rows.replaceChildren();
    return enqueue((signal) => attempt(addRow(name, element("span")), act, { signal }));
  }
  return { node, drop, work };
}
