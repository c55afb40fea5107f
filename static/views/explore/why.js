/** Why the run is as fast as it is. */

import { call } from "../../lib/api.js";
import { element, quietButton, setText } from "../../lib/dom.js";
import { saveJson } from "../../lib/download.js";
import { figure, signedPercent } from "../../lib/format.js";
import { chart } from "../../lib/plot.js";
import { detail, saveButtons } from "../../lib/sections.js";
import { singleChanges } from "./why-changes.js";
import {
  lengthChart,
  lengthRows,
  memoryChart,
  memoryNote,
  timeChart,
  timeRows,
  waterfallChart,
  waterfallRows,
} from "./why-charts.js";

/** @import { Drawing, Trace } from "../../lib/plot.js" */
/** @import { Json, Page } from "../../lib/types.js" */

const SETTLE_MS = 300; // The answer takes a dozen runs, which a moving slider should not start.

/** @param {Page} page */
export function whySection(page) {
  const lead = element("p", { id: "bottleneck" });
  const [halved, fewer, timeNote, waterfallNote, memoryText, droppingNote] = Array.from({ length: 6 }, () => detail());
  const legend = element("ul", { class: "legend detail" });
  const time = chart("Where a step goes", { height: 216, note: timeNote, table: () => timeRows(why.value.time) });
  const waterfall = chart("From peak to realised", {
    height: 216,
    note: waterfallNote,
    table: () => waterfallRows(why.value.waterfall),
  });
  const memory = chart("Memory of one GPU", { height: 144, note: element("div", {}, legend, memoryText) });
  const dropping = chart("What dropping does to lengths", {
    height: 176,
    note: droppingNote,
    table: () => lengthRows(why.value.dropping.lengths),
  });
  const figures = element("div", { class: "columns" }, ...[time, waterfall, memory, dropping].map(({ node }) => node));
  const save = saveButtons("Why", { JSON: () => saveJson("why", why.value) });

  /** @param {Json} answer */
  function draw(answer) {
    const gains = answer.bottleneck.if_halved.map(
      (/** @type {Json} */ { label, throughput_ratio: ratio }) => `${label} ${signedPercent(ratio - 1)}`,
    );
    setText(lead, answer.bottleneck.sentence);
    setText(halved, `Throughput if each took half the time: ${gains.join(", ")}.`);
    fewer.replaceChildren(...(answer.fewer_samplers ? supposing(answer.fewer_samplers, "Halve the samplers") : []));
    timeNote.textContent =
      `Each side adds up to the step's ${figure(answer.time.step_time_s)} s. Hatched: busy, but with that share of ` +
      `the batch empty. A replica decodes ${figure(Math.round(answer.time.mean_batch_sequences))} sequences at a time.`;
    waterfallNote.replaceChildren(...supposing(answer.waterfall, `Try ${answer.waterfall.format}`));
    droppingNote.replaceChildren(...supposing(answer.dropping, "Try drop"));
    memoryText.textContent = memoryNote(answer.memory);
    const usage = memoryChart(answer.memory);
    legend.replaceChildren(...usage[0].map(legendItem));
    time.draw(...timeChart(answer.time));
    memory.draw(...usage);
    drawIf(waterfall, answer.waterfall.peak && waterfallChart(answer.waterfall));
    drawIf(dropping, answer.dropping.lengths && lengthChart(answer.dropping.lengths));
  }

  /** A sentence, and a button for the setting that it supposes, if any. @param {Json} part @param {string} label */
  function supposing({ sentence, what_if: whatIf }, label) {
    return Object.keys(whatIf).length ? [`${sentence} `, quietButton(label, () => page.change(whatIf))] : [sentence];
  }

  const why = page.answer({
    name: "why",
    input: () => page.body(),
    ask: (body, { signal }) => call("why", body, signal),
    settleMs: SETTLE_MS,
    lazy: true,
    waiting: "Looking for the bottleneck…",
    body: element("div", { class: "stack" }, element("div", {}, save, lead, halved, fewer), figures),
    draw,
  });
  return element(
    "section",
    { id: "why", class: "ruled" },
    element("h2", {}, "Why it isn't faster"),
    why.node,
    singleChanges(page),
  );
}

/** Plotly's own legend would cover the bars on a narrow screen. @param {Trace} trace */
function legendItem({ name, marker }) {
  return element("li", {}, element("i", { style: `background: ${marker.color}` }), name);
}

/** Without data, only the figure's title and note stay. @param {{node: HTMLElement, draw: (...drawing: Drawing) => void}} plot @param {Drawing | null} drawing */
function drawIf(plot, drawing) {
  plot.node.classList.toggle("bare", !drawing);
  if (drawing) plot.draw(...drawing);
}
