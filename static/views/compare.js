/** Pinned configurations beside the present one: what differs, what it changes, and their curves. */

import { sameKnobs } from "../address.js";
import { call, patiently } from "../api.js";
import { element, palette } from "../dom.js";
import { download, fileName, toCsv } from "../download.js";
import { timeUnit } from "../format.js";
import { chart, plainText } from "../plot.js";
import { comparisonRows, comparisonTable } from "./compare-table.js";
import { CAUSES, thin } from "./simulate-charts.js";

export const styled = true;

/** The first pin is the baseline, so it is grey and dashed. Each dash differs, so that hue never works alone. */
const PIN_LINES = [
  { colour: "muted", dash: "dash" },
  { colour: "sampling", dash: "dot" },
  { colour: "training", dash: "dashdot" },
  { colour: "push", dash: "longdash" },
];
const PRESENT_LINE = { colour: "text", dash: "solid" };

const MAX_DRIFT = 8; // A run that has got this far is lost, and would flatten the others.
const mismatch = (series) =>
  series.step.map((_, index) => CAUSES.reduce((sum, { key }) => sum + series[key][index], 0));
const CURVES = [
  { title: "Reward by wall time", axis: "median reward", byTime: true, read: (series) => series.reward },
  { title: "Reward by step", axis: "median reward", read: (series) => series.reward },
  { title: "Mismatch by step", axis: "harm-weighted KL", read: mismatch },
  { title: "Drift by step", axis: "median drift", read: (series) => series.drift, top: MAX_DRIFT },
];

/**
 * @typedef {object} Entry One column, and one line of each chart.
 * @property {string} name
 * @property {{colour: string, dash: string}} line
 * @property {object} knobs
 * @property {number|null} pin Its place among the pins.
 * @property {boolean} isPresent
 * @property {object} [result]
 * @property {string} [refusal] Why it has no result.
 */

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  /** @type {Entry[]} */
  let entries = [];
  let answers = new Map();
  let latest = 0;

  const pinButton = element("button", { class: "primary", onclick: () => page.pin() }, "Pin the present setting");
  const hint = element("span", { class: "detail", role: "status" });
  const save = (kind, type, text) => {
    const onclick = () => download(fileName("comparison", kind.toLowerCase()), text(), type);
    return element("button", { class: "quiet", "aria-label": `Comparison as ${kind}`, onclick }, kind);
  };
  const saves = element(
    "span",
    { class: "saves" },
    save("CSV", "text/csv", () => toCsv(comparisonRows(entries, page.schema))),
    save("JSON", "application/json", () =>
      JSON.stringify(entries.map(({ name, result, refusal }) => ({ name, refusal, ...result }))),
    ),
  );
  const empty = element("p", { class: "empty" }, "Pin a setting, then move the knobs: both show here, side by side.");
  const differences = element("div");
  const charts = CURVES.map(({ title }) => chart(title, { height: 240 }));
  const filled = element(
    "div",
    { class: "view" },
    differences,
    element("div", { class: "columns" }, ...charts.map(({ node }) => node)),
  );
  root.append(element("div", { class: "toolbar" }, pinButton, hint, saves), empty, filled);

  /** Each pin is simulated once for each profile, one after another, so that the sliders keep a worker. */
  function askForPins() {
    const known = answers;
    let turn = Promise.resolve();
    answers = new Map();
    return page.state.pins.map((knobs) => {
      const key = JSON.stringify([knobs, page.state.packedProfile]);
      const body = { ...knobs, profile: page.state.profile };
      const refused = (error) => {
        if (error.status !== 422) answers.delete(key); // A busy server may answer the next time.
        return { refusal: error.message };
      };
      const ask = () => patiently(() => call("simulate", body)).then((result) => ({ result }), refused);
      turn = answers.get(key) ?? known.get(key) ?? turn.then(ask);
      answers.set(key, turn);
      return turn;
    });
  }

  function nameOf(knobs, letter) {
    const scenario = page.schema.scenarios.find(({ config }) => sameKnobs(config, knobs));
    return scenario ? `${letter}: ${scenario.name}` : `Pin ${letter}`;
  }

  async function update(result) {
    const { pins, knobs } = page.state;
    const isPinned = pins.some((pin) => sameKnobs(pin, knobs));
    const isFull = pins.length >= page.maxPins;
    pinButton.setAttribute("aria-disabled", isPinned || isFull); // A disabled button would drop the focus.
    hint.textContent = isFull
      ? "All places are taken. Remove a pin to add another."
      : `${pins.length} of ${page.maxPins} pinned.`;
    empty.hidden = pins.length > 0;
    filled.hidden = saves.hidden = !pins.length;

    const mine = ++latest;
    const outcomes = await Promise.all(askForPins());
    if (mine !== latest || !pins.length) return;
    entries = pins.map((pin, index) => {
      const isPresent = sameKnobs(pin, knobs);
      return {
        name: nameOf(pin, "ABCD"[index]),
        line: PIN_LINES[index],
        knobs: pin,
        pin: index,
        isPresent,
        ...outcomes[index],
      };
    });
    const outcome = page.refusal ? { refusal: page.refusal.message } : { result };
    if (!isPinned) entries.push({ name: "Present", line: PRESENT_LINE, knobs, pin: null, isPresent: true, ...outcome });

    const hadFocus = differences.contains(document.activeElement);
    differences.replaceChildren(comparisonTable(entries, page));
    if (hadFocus) differences.querySelector(".scroll").focus({ preventScroll: true });
    drawCurves(
      charts,
      entries.filter((entry) => entry.result),
    );
  }
  return { update, needsNoResult: true };
}

function drawCurves(charts, entries) {
  const colour = palette();
  const thinned = entries.map(({ result }) => thin(result.series));
  const unit = timeUnit(Math.max(...thinned.map((series) => series.time_s.at(-1))));
  for (const [index, { axis, byTime, read, top }] of CURVES.entries()) {
    const traces = thinned.map((series, at) => ({
      x: byTime ? series.time_s.map((seconds) => seconds / unit.seconds) : series.step,
      y: read(series),
      name: plainText(entries[at].name),
      mode: series.step.length > 1 ? "lines" : "markers",
      line: { color: colour(entries[at].line.colour), dash: entries[at].line.dash, width: 2 },
    }));
    charts[index].draw(traces, {
      showlegend: true,
      hovermode: "x unified",
      xaxis: { title: byTime ? `wall time, ${unit.name}` : "step", rangemode: "tozero", hoverformat: ".4~g" },
      yaxis: { title: axis, rangemode: "tozero", autorangeoptions: { clipmax: top }, hoverformat: ".3~g" },
    });
  }
}
