/** Searching for the fastest setting within a risk limit. */

import { sameKnobs } from "../address.js";
import { stream } from "../api.js";
import { element } from "../dom.js";
import { frontierChart } from "./search-chart.js";
import { searchForm } from "./search-form.js";
import { frontierTable } from "./search-table.js";

export const styled = true;

const REDRAW_MS = 500; // Drawing a thousand points more often would take the sliders' time.
const STAGES = { exploring: "Exploring", refining: "Running the finalists in full", confirming: "Confirming with fresh seeds" };
const INVITATION =
  "Search tries placement, the GPU split, replica size, asynchrony, formats and stabilizers for your model, GPUs and " +
  "workload. It takes a few seconds.";

/**
 * @typedef {object} Run One search, finished or not.
 * @property {import("../address.js").State} state What it started from.
 * @property {object} goal
 * @property {Map<string, object>} points By their knobs, so that a full run replaces its estimate.
 * @property {object|null} leader
 * @property {object|null} answer
 */

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {Promise<import("../tabs.js").View>} */
export async function mount(root, page) {
  /** @type {Run|null} */
  let run = null;
  let running = null;
  let redraw = null;

  const form = await searchForm(page, () => (running ? running.abort() : search()));
  const problem = element("p", { class: "problem", role: "alert" });
  const verdict = element("p", { id: "search-verdict", class: "lead", role: "status" });
  const outdated = element("p", { class: "warning" });
  const invitation = element("p", { class: "empty" }, INVITATION);
  const knobsOf = (point) => ({ ...run.state.knobs, ...point.knobs });
  const chart = frontierChart((point) => page.load(knobsOf(point)));
  const table = frontierTable(page, knobsOf);
  root.append(form.node, problem, verdict, outdated, invitation, chart.node, table.node);
  draw();

  async function search() {
    const next = { state: page.state, goal: null, points: new Map(), leader: null, answer: null };
    running = new AbortController();
    problem.textContent = "";
    form.showProgress("Starting", 0);
    try {
      await stream("search", { ...page.body(), ...form.request() }, (event) => take(next, event), running.signal);
      if (!next.answer) throw new Error("The search ended early. The server's terminal shows the cause.");
    } catch (error) {
      if (error.name !== "AbortError") problem.textContent = error.message;
    }
    running = null;
    form.showProgress(null);
    draw();
  }

  /** The last search stays on the page until this one has something to show. */
  function take(next, { error, goal, answer, point, leader, stage, progress }) {
    if (error) throw new Error(error.detail);
    run = Object.assign(next, goal && { goal }, answer && { answer }, leader && { leader });
    if (!point) return;
    run.points.set(JSON.stringify(point.knobs), point);
    form.showProgress(`${STAGES[stage]}: ${run.points.size.toLocaleString("en-US")} points`, progress);
    redraw ??= setTimeout(draw, goal ? 0 : REDRAW_MS);
  }

  function draw() {
    clearTimeout(redraw);
    redraw = null;
    invitation.hidden = run !== null;
    chart.node.hidden = table.node.hidden = run === null;
    if (!run) return;
    const stopped = `Stopped after ${run.points.size.toLocaleString("en-US")} points. The best so far is an estimate, and unconfirmed.`;
    const text = run.answer?.verdict ?? (running ? "" : stopped);
    if (verdict.textContent !== text) verdict.textContent = text;
    verdict.dataset.found = run.answer ? run.answer.best !== null : "";
    outdated.textContent = isOutdated() ? "A knob that this search kept has changed since. Search again to bring it up to date." : "";
    chart.draw(run, isOutdated() ? null : page.result);
    table.draw(run);
  }

  /** Loading a point changes only knobs that the search may set. */
  function isOutdated() {
    const kept = ({ knobs }) => Object.fromEntries(Object.entries(knobs).filter(([name]) => !form.knobs.includes(name)));
    return !sameKnobs(kept(run.state), kept(page.state)) || run.state.packedProfile !== page.state.packedProfile;
  }

  return {
    needsNoResult: true, // A search may find what fits where the present setting doesn't.
    update() {
      form.update();
      draw();
    },
  };
}
