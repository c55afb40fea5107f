/** A launch file: its knobs go into use at once, and what it can't state is asked for. */

import { call } from "../../lib/api.js";
import { element, quietButton, setText } from "../../lib/dom.js";
import { spell } from "../../lib/format.js";
import { fingerprint, omit } from "../../lib/knobs.js";
import { detail, folded, section, warningsOf } from "../../lib/sections.js";
import { table } from "../../lib/tables.js";

/** @import { Json, Knob, Knobs, Page } from "../../lib/types.js" */
/** @import { Item, Taker } from "./drop-zone.js" */
/** @typedef {{name: string, content: string}} Source */

const LIST = new Intl.ListFormat("en");
/** The user's own answer to a question, which outlasts an import. @type {Record<string, string>} */
const OWN = { model: "custom_model", gpu: "custom_gpu", mean_response_tokens: "response_lengths" };

/** @param {Page} page @param {(answer: Knobs) => void} onAnswer */
export function scriptPanel(page, onAnswer) {
  /** The launch file, and those that it names. @type {Source[]} */
  let sources = [];
  /** What the import couldn't follow. @type {{text: string}[]} */
  let unread = [];
  const isLacking = (/** @type {string} */ name) => unread.some(({ text }) => text.includes(name));
  /** @type {{config: Knobs, questions: ReturnType<typeof question>[]} | null} */
  let last = null;
  const standing = element("p", { role: "status" });
  const restore = quietButton("Go back to the file's knobs", () => page.change(last?.config ?? {}));
  const explore = element("button", { class: "primary", onclick: () => page.open("explore") }, "Explore this run");
  const [asked, account] = [element("div", { class: "questions" }), element("div", { class: "stack" })];
  const node = section("Launch file", asked, element("div", { class: "toolbar" }, standing, explore, restore), account);
  node.hidden = true;

  /** @type {Taker["take"]} */
  async function take(items, { signal }) {
    const given = await Promise.all(items.map(sourceOf));
    const isWanted = given.every(({ name }) => isLacking(name));
    const all = [
      ...(isWanted ? sources.filter(({ name }) => given.every((each) => each.name !== name)) : []),
      ...given,
    ];
    const main = all.find(({ name }) => !all.some((other) => names(other, name))) ?? all[0];
    const others = all.filter((each) => each !== main);
    const files = Object.fromEntries(others.map(({ name, content }) => [name, content]));
    const imported = await call("import", { ...main, files }, signal);

    const { knobs } = page.state;
    /** @type {string[]} */
    const missing = imported.missing;
    const own = missing.filter((name) => knobs[OWN[name]] || isWanted).flatMap((name) => [name, OWN[name]]);
    page.load({ ...Object.fromEntries(own.map((name) => [name, knobs[name]])), ...imported.config });
    [sources, unread] = [all, imported.unknown];
    const questions = missing.map((name, at) => question(page, name, imported.assumed[at].reason, onAnswer));
    last = { config: imported.config, questions };
    asked.replaceChildren(...questions.map((each) => each.node));
    account.replaceChildren(...accountOf(imported, main.name));
    update();
    const unused = others.filter(({ name }) => !all.some((other) => names(other, name))).map(({ name }) => name);
    const rest = unused.length ? ` It doesn't name ${unused.join(", ")}.` : "";
    const fit = page.state.profile?.fit ? " Your fit stays: if its log is of this run, fit it again." : "";
    return `${main.name} is for ${page.labelOf("framework", imported.framework)}. Its knobs replace the setting, and Undo goes back.${rest}${fit}`;
  }

  function update() {
    node.hidden = !last;
    if (!last) return;
    const open = last.questions.filter((each) => !each.show()).map(({ label }) => label);
    const defaults = Object.fromEntries(page.schema.knobs.map((knob) => [knob.name, knob.default]));
    const now = { ...defaults, ...page.state.knobs };
    const stated = Object.entries(
      omit(
        last.config,
        last.questions.map(({ name }) => name),
      ),
    );
    const moved = stated.filter(([name, value]) => isPlain(value) && fingerprint(now[name]) !== fingerprint(value));
    const differs = moved.length > 3 ? `${moved.length} knobs` : moved.map(([name]) => name).join(", ");
    const ready = moved.length
      ? `The setting differs from the file's in ${differs}.`
      : "The forecast above is for this file.";
    setText(standing, open.length ? `The forecast above is a guess until you give ${LIST.format(open)}.` : ready);
    standing.className = open.length || moved.length ? "warning" : "lead";
    explore.hidden = open.length > 0;
    restore.hidden = open.length > 0 || !moved.length;
  }

  /** @type {Taker["claims"]} */
  const claims = ({ file }, all) =>
    all.some(({ kind, text }) => kind === "launch" && text?.includes(file.name)) || isLacking(file.name);
  /** Makes room for what comes after it. */
  const fold = () => account.querySelectorAll("details").forEach((each) => (each.open = false));
  return { node, update, take, claims, fold };
}

/** @param {Json} value */
const isPlain = (value) => typeof value !== "object";

/** @param {Source} source @param {string} name */
const names = (source, name) => source.name !== name && source.content.includes(name);

/** @param {Item} item @returns {Promise<Source>} */
const sourceOf = async ({ file, text }) => ({
  name: file.name,
  content: text ?? (await file.slice(0, 2 ** 21).text()),
});

/** @param {Page} page @param {string} name @param {string} reason @param {(answer: Knobs) => void} onAnswer */
function question(page, name, reason, onAnswer) {
  const knob = /** @type {Knob} */ (page.schema.knobs.find((each) => each.name === name));
  const choices = knob.type === "boolean" ? { true: "On", false: "Off" } : knob.choice_labels;
  const own = element("option", { value: "custom" }, "Your own");
  const options = Object.entries(choices ?? {}).map(([value, label]) => element("option", { value }, label));
  const input = choices
    ? element("select", {}, element("option", { value: "" }, "Choose"), ...options, own)
    : element("input", { type: "text", inputmode: "decimal", autocomplete: "off" });
  /** The state leaves out a knob that is at its default. */
  let isDefaultChosen = false;
  let shown = "";

  input.addEventListener("change", () => {
    const text = input.value.trim();
    const value = /^(\d+|true|false)$/.test(text) && !/^0\d/.test(text) ? JSON.parse(text) : text || undefined;
    isDefaultChosen = value === knob.default;
    onAnswer({ [name]: value });
  });

  /** @returns {boolean} Whether it has an answer. */
  function show() {
    const { knobs } = page.state;
    const value = knobs[name] ?? (isDefaultChosen ? knob.default : undefined);
    const text = value === undefined ? "" : spell(value);
    own.hidden = own.disabled = !knobs[OWN[name]];
    if (!choices) input.setAttribute("placeholder", knobs[OWN[name]] ? "from your lengths" : (knob.unit ?? ""));
    if (text !== shown) input.value = shown = text;
    return value !== undefined || Boolean(knobs[OWN[name]]);
  }
  const label = element("label", {}, element("b", {}, knob.label), input);
  return { name, label: knob.label, show, node: element("div", {}, label, detail(reason)) };
}

/** What was read, assumed and ignored. @param {Json} imported @param {string} mainName */
function accountOf({ read, assumed, unknown, ignored, warnings, missing }, mainName) {
  /** @param {Json} entry */
  const where = ({ file, line }) => `line ${line}${file === mainName ? "" : ` of ${file}`}`;
  /** @param {Json} entry */
  const setting = ({ knob, value }) => element("code", {}, isPlain(value) ? `${knob}=${spell(value)}` : knob);
  /** @type {[string, string[], Json[], (entry: Json) => (string | Node)[]][]} */
  const lists = [
    ["Unknown, and may hold more settings", ["Text", "Where"], unknown, (each) => [each.text, where(each)]],
    ["Read", ["Knob", "From", "Where"], read, (each) => [setting(each), each.key, where(each)]],
    ["Assumed", ["Knob", "Why"], assumed.slice(missing.length), (each) => [setting(each), each.reason]],
    ["Ignored", ["Key", "Where"], ignored, (each) => [each.key, where(each)]],
  ];
  const folds = lists
    .filter(([, , entries]) => entries.length)
    .map(([title, header, entries, cells], at) => {
      const node = folded(`${title} (${entries.length})`, () => [
        table(title, [header, ...entries.map(cells)], { stacked: true }),
      ]);
      node.open = at === 0;
      return node;
    });
  return [...warningsOf(warnings), ...folds];
}
