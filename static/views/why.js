/** Why the run is as fast as it is, and the single changes that help most. */

import { call, patiently, stream } from "../api.js";
import { element, palette } from "../dom.js";
import { download, fileName } from "../download.js";
import { figure } from "../format.js";
import { chart } from "../plot.js";
import { changeLists, signedPercent } from "./why-changes.js";
import { lengthChart, lengthRows, memoryChart, memoryNote, timeChart, timeRows, waterfallChart, waterfallRows } from "./why-charts.js";

export const styled = true;

const SETTLE_MS = 300; // The changes take dozens of runs, which a moving slider should not start.

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  /** The body that was last asked about, and the answers to it or to the one before. */
  let asked, request, why, ranking;

  const lead = element("p", { id: "bottleneck", class: "lead", role: "status", tabindex: -1 }, "Looking for the bottleneck…");
  const problem = element("p", { class: "problem", role: "alert" });
  const [halved, fewer, timeNote, waterfallNote, memoryText, droppingNote] = ["halved", "fewer", "time", "waterfall", "memory", "dropping"].map((name) =>
    element("p", { id: `why-${name}`, class: "detail" }),
  );
  const memoryLegend = element("ul", { class: "legend detail" });
  const time = chart("Where a step goes", { height: 216, note: timeNote, table: () => timeRows(why.time) });
  const waterfall = chart("From peak to realised", { height: 216, note: waterfallNote, table: () => waterfallRows(why.waterfall) });
  const memory = chart("Memory of one GPU", { height: 144, note: element("div", { class: "stack" }, memoryLegend, memoryText) });
  const dropping = chart("What dropping does to lengths", { height: 176, note: droppingNote, table: () => lengthRows(why.dropping.lengths) });
  const changes = changeLists(page);
  const saveJson = () => download(fileName("why", "json"), JSON.stringify({ ...why, changes: ranking }), "application/json");
  const saves = element("span", { class: "saves" }, element("button", { class: "quiet", "aria-label": "Why as JSON", onclick: saveJson }, "JSON"));
  const words = element("div", { class: "result" }, element("div", { class: "words" }, lead, saves), halved, fewer);
  const rows = [[time, waterfall], [memory, dropping]].map((pair) =>
    element("div", { class: "columns ruled result", hidden: "" }, ...pair.map(({ node }) => node)),
  );
  root.append(problem, words, rows[0], changes.node, rows[1]);

  function showWhy() {
    const colour = palette();
    const gains = why.bottleneck.if_halved.map(({ label, throughput_ratio: ratio }) => `${label} ${signedPercent(ratio - 1)}`);
    lead.textContent = why.bottleneck.sentence;
    halved.textContent = `Throughput if each took half the time: ${gains.join(", ")}.`;
    fewer.replaceChildren(...(why.fewer_samplers ? supposing(why.fewer_samplers, "Halve the samplers") : []));
    timeNote.textContent =
      `Each side adds up to the step's ${figure(why.time.step_time_s)} s. Hatched: busy, but with that share of the batch empty. ` +
      `A replica decodes ${figure(Math.round(why.time.mean_batch_sequences))} sequences at a time.`;
    waterfallNote.replaceChildren(...supposing(why.waterfall, `Try ${why.waterfall.format}`));
    droppingNote.replaceChildren(...supposing(why.dropping, "Try drop"));
    memoryText.textContent = memoryNote(why.memory);
    for (const row of rows) row.hidden = false;
    time.draw(...timeChart(why.time, colour));
    const [parts, layout] = memoryChart(why.memory, colour);
    memory.draw(parts, layout);
    memoryLegend.replaceChildren(...parts.map(legendItem));
    drawIf(waterfall, why.waterfall.peak && waterfallChart(why.waterfall, colour));
    drawIf(dropping, why.dropping.lengths && lengthChart(why.dropping.lengths, colour));
  }

  /** A sentence, and a button for the setting that it supposes, if any. */
  function supposing({ sentence, what_if: whatIf }, label) {
    function onclick() {
      if (words.ariaBusy === "true" || page.refusal) return;
      lead.focus({ preventScroll: true }); // The button is about to go.
      page.change(whatIf);
    }
    return Object.keys(whatIf).length ? [sentence, " ", element("button", { class: "quiet", onclick }, label)] : [sentence];
  }

  function showBusy(isBusy) {
    for (const node of [words, ...rows]) node.setAttribute("aria-busy", isBusy);
  }

  async function ask(body, signal) {
    const settled = new Promise((resolve) => setTimeout(resolve, SETTLE_MS));
    const { summary } = page.result;
    problem.replaceChildren();
    showBusy(true);
    changes.wait();
    ranking = undefined;
    why = await patiently(() => call("why", body, signal));
    showWhy();
    showBusy(false);
    await settled;
    await patiently(() => stream("why/changes", body, take, signal));
    changes.show(ranking, summary);
  }

  function take(item) {
    if (item.error) throw new Error(item.error.detail);
    if ("done" in item) changes.advance(item);
    else ranking = item;
  }

  function update() {
    const body = page.body();
    const key = JSON.stringify([page.state.knobs, page.state.packedProfile, page.result.summary]);
    if (key === asked) return why && showWhy();
    stop();
    [asked, request] = [key, new AbortController()];
    const { signal } = request;
    return ask(body, signal).catch((error) => {
      if (signal.aborted) return;
      asked = undefined;
      changes.fail();
      problem.replaceChildren(error.message, " ", element("button", { onclick: update }, "Try again"));
    });
  }

  function stop() {
    request?.abort();
    if (!ranking) asked = undefined;
  }
  return { update, hide: stop };
}

/** Plotly's own legend would cover the bars on a narrow screen. */
function legendItem({ name, marker }) {
  const swatch = element("i");
  swatch.style.background = marker.color;
  return element("li", {}, swatch, name);
}

/** Without data, only the figure's title and note stay. */
function drawIf(plot, drawing) {
  plot.node.classList.toggle("bare", !drawing);
  if (drawing) plot.draw(...drawing);
}
