/** A candidate is a whole setting: a plan, a point of the frontier, a cell of the map or a pin. */

import { element, pageLink, quietButton, setText } from "../../lib/dom.js";
import { saveCsv } from "../../lib/download.js";
import { sameKnobs } from "../../lib/knobs.js";
import { knobLabel, remarked, valueText } from "./words.js";

/** @import { Child } from "../../lib/dom.js" */
/** @import { Json, Knobs, Page, Question } from "../../lib/types.js" */

/**
 * @typedef {{knobs: Knobs, profile: Json, terms: Json}} Start A setting, and what is asked about it.
 *
 * @typedef {object} Row
 * @property {string} name
 * @property {string} [remark]
 * @property {Knobs} knobs
 * @property {Child[]} figures One for each column.
 * @property {Knobs} changes
 * @property {boolean} [isPick]
 */

/** The same text for settings that have the same link. @param {Page} page @param {Knobs} knobs */
function identity(page, knobs) {
  const { searchParams } = new URL(page.linkTo(knobs, "shipped"));
  searchParams.sort();
  return String(searchParams);
}

/** @param {Start} start The body of its request. */
export const bodyOf = ({ knobs, profile, terms }) => ({ ...knobs, profile, ...terms });

/**
 * An answer that offers candidates. Loading one of them leaves it current, so that the next can be tried. Any other
 * change outdates it.
 * @template T
 * @param {Page} page
 * @param {Omit<Question<T>, "input"> & {terms: () => Json, offers: (value: T) => Knobs[]}} question What it `offers`
 *   goes on top of the start's knobs.
 */
export function candidateAnswer(page, { terms, offers, draw, ...question }) {
  /** @type {{start: Start, settings: Set<string>} | null} */
  let offered = null;

  function input() {
    const { knobs } = page.state;
    const present = { knobs, profile: page.body().profile, terms: terms() };
    const isOffered = offered?.settings.has(identity(page, knobs)) && sameKnobs({ ...offered.start, knobs }, present);
    return isOffered ? offered?.start : present;
  }

  const answer = page.answer({
    ...question,
    input,
    draw(/** @type {T} */ value, /** @type {Start} */ start) {
      const settings = offers(value).map((knobs) => identity(page, { ...start.knobs, ...knobs }));
      offered = { start, settings: new Set(settings) };
      draw(value, start);
      queueMicrotask(answer.refresh); // After a reload, only now is it known what was offered.
    },
  });

  function startHere() {
    offered = null;
    answer.start();
  }
  return { answer, startHere };
}

/** Candidates in rows, each of which can be loaded, pinned or launched. @param {Page} page @param {string} label */
export function candidateTable(page, label) {
  const node = element("table", { class: "candidates", "aria-label": label });
  /** @type {{setting: string, line: HTMLElement, pin: HTMLElement}[]} */
  let lines = [];

  /** @param {Row} row @param {string[]} columns */
  function lineOf({ name, remark, knobs, figures, changes, isPick }, columns) {
    const link = pageLink({ href: page.linkTo(knobs), title: "Load this setting" }, () => page.load(knobs), name);
    const pin = quietButton("Pin", () => page.pin(knobs), `Pin ${name}`);
    const launch = quietButton("Command", () => page.load(knobs, "export"), `Command for ${name}`);
    const listed = Object.entries(changes).map(([knob, value]) =>
      element("li", {}, `${knobLabel(page, knob)} `, element("b", {}, valueText(page, knob, value))),
    );
    const line = element(
      "tr",
      { class: isPick ? "pick" : undefined },
      element("th", { scope: "row" }, remarked(link, remark ?? "")),
      ...figures.map((figure, at) => element("td", { class: "number", "data-label": columns[at] }, figure)),
      element("td", { class: "changes" }, element("ul", {}, ...listed)),
      element("td", { class: "actions" }, pin, launch),
    );
    return { setting: identity(page, knobs), line, pin };
  }

  /** @param {string[]} columns @param {Row[]} rows */
  function draw(columns, rows) {
    lines = rows.map((row) => lineOf(row, columns));
    const header = [
      element("th", {}, "Load"),
      ...columns.map((column) => element("th", { class: "number" }, column)),
      element("th", { class: "changes" }, "Changes"),
      element("td"),
    ];
    const body = element("tbody", {}, ...lines.map(({ line }) => line));
    node.replaceChildren(element("thead", {}, element("tr", {}, ...header)), body);
    update();
  }

  function update() {
    const [present, ...pins] = [page.state.knobs, ...page.state.pins].map((knobs) => identity(page, knobs));
    for (const { setting, line, pin } of lines) {
      line.ariaCurrent = setting === present ? "true" : null;
      setText(pin, pins.includes(setting) ? "Pinned" : "Pin");
    }
  }
  return { node, draw, update };
}

/** As CSV, with a column for each field that any of them has. @param {string} title @param {Json[]} records */
export function saveRecords(title, records) {
  const names = [...new Set(records.flatMap(Object.keys))];
  saveCsv(title, [names, ...records.map((record) => names.map((name) => record[name]))]);
}

/** @param {string} title @param {...Child} beside */
export const heading = (title, ...beside) => element("div", { class: "toolbar" }, element("h2", {}, title), ...beside);
