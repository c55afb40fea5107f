/** Why the run is as fast as it is, and the single changes that help most. */

import { call, patiently } from "../api.js";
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

  const lead = element("p", { id: "bottleneck", class: "lead", role: "status" }, "Looking for the bottleneck…");
  const halved = element("p", { class: "detail" });
  const problem = element("p", { class: "problem", role: "alert" });
  const [timeNote, waterfallNote, memoryText, droppingNote] = ["time", "waterfall", "memory", "dropping"].map((name) =>
    element("p", { id: `why-${name}`, class: "detail" }),
  );
  const time = chart("Where a step goes", { height: 216, note: timeNote, table: () => timeRows(why.time) });
  const waterfall = chart("From peak to realised", { height: 216, note: waterfallNote, table: () => waterfallRows(why.waterfall) });
  const memory = chart("Memory of one GPU", { height: 176, note: memoryText });
  const dropping = chart("What dropping does to lengths", { height: 176, note: droppingNote, table: () => lengthRows(why.dropping.lengths) });
  const changes = changeLists(page);
  const saveJson = () => download(fileName("why", "json"), JSON.stringify({ ...why, changes: ranking }), "application/json");
  const saves = element("span", { class: "saves" }, element("button", { class: "quiet", "aria-label": "Why as JSON", onclick: saveJson }, "JSON"));
  const words = element("div", { class: "stack result" }, element("div", { class: "words" }, lead, saves), halved);
  const rows = [[time, waterfall], [memory, dropping]].map((pair) =>
    element("div", { class: "columns ruled result", hidden: "" }, ...pair.map(({ node }) => node)),
  );
  root.append(problem, words, rows[0], changes.node, rows[1]);

  function showWhy() {
    const colour = palette();
    const gains = why.bottleneck.if_halved.map(({ label, throughput_ratio: ratio }) => `${label} ${signedPercent(ratio - 1)}`);
    lead.textContent = why.bottleneck.sentence;
    halved.textContent = `Throughput if each took half the time: ${gains.join(", ")}.`;
    timeNote.textContent =
      `Each side adds up to the step's ${figure(why.time.step_time_s)} s. Hatched: busy, but on the empty part of a batch. ` +
      `A replica decodes ${figure(Math.round(why.time.mean_batch_sequences))} sequences at a time.`;
    waterfallNote.replaceChildren(why.waterfall.sentence, ...offer(why.waterfall.what_if));
    droppingNote.replaceChildren(why.dropping.sentence, ...offer(why.dropping.what_if));
    memoryText.textContent = memoryNote(why.memory);
    for (const row of rows) row.hidden = false;
    time.draw(...timeChart(why.time, colour));
    memory.draw(...memoryChart(why.memory, colour));
    drawIf(waterfall, why.waterfall.peak && waterfallChart(why.waterfall, colour));
    drawIf(dropping, why.dropping.lengths && lengthChart(why.dropping.lengths, colour));
  }

  /** A button for the setting that a chart supposes. */
  function offer(whatIf) {
    const labels = new Set(Object.entries(whatIf).map(([name, value]) => page.labelOf(name, value)));
    const button = element("button", { class: "quiet", onclick: () => page.change(whatIf) }, `Try ${[...labels].join(", ")}`);
    return labels.size ? [" ", button] : [];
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
    ranking = await patiently(() => call("why/changes", body, signal));
    changes.show(ranking, summary);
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

/** Without data, only the figure's title and note stay. */
function drawIf(plot, drawing) {
  plot.node.classList.toggle("bare", !drawing);
  if (drawing) plot.draw(...drawing);
}
