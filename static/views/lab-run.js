/** Starting, following and cancelling a real run. It lives as long as its request, so closing the tab ends it. */

import { Refusal, stream } from "../api.js";
import { element } from "../dom.js";
import { describeChanges, spell } from "../format.js";

/**
 * @typedef {object} Run
 * @property {object} knobs
 * @property {Record<string, number[]>} curves Means by window, as the study's are.
 * @property {object} [simulated]
 */

/**
 * @param {import("../main.js").Page} page
 * @param {{refusal: string|null, defaults: object, window_steps: number}} terms
 * @param {object} view
 * @param {{label: string, take: () => [string, object]}[]} view.choices A button each, which gives a name and knobs.
 * @param {(name: string, run: Run) => void} view.onStart
 * @param {(name: string) => void} view.onCurves
 */
export function runPanel(page, terms, { choices, onStart, onCurves }) {
  let stopper = null;
  const bar = element("progress", { "aria-label": "Lab run", hidden: "" });
  const defaults = element("p", { class: "detail" });
  const status = element("p", { role: "status" });
  const problem = element("p", { class: "problem", role: "alert" });
  const buttons = choices.map(({ label, take }, index) =>
    element("button", { onclick: () => (stopper ? stopper.abort() : start(index, ...take())) }, label),
  );

  /** The pressed button becomes Cancel, so that the focus stays where it is. */
  function showRunning(pressed) {
    for (const [index, button] of buttons.entries()) {
      button.textContent = index === pressed ? "Cancel" : choices[index].label;
      button.disabled = pressed !== null && index !== pressed;
    }
    bar.hidden = pressed === null;
    bar.removeAttribute("value");
  }

  async function start(pressed, name, knobs) {
    const { signal } = (stopper = new AbortController());
    showRunning(pressed);
    buttons[pressed].focus();
    problem.textContent = "";
    status.textContent = `Running ${name}. The supervised start comes first, and takes some seconds.`;
    try {
      const outcome = await follow(name, knobs, signal);
      status.textContent = describeOutcome(name, outcome);
    } catch (error) {
      status.textContent = signal.aborted ? "Cancelled." : "";
      if (!signal.aborted) showProblem(error, (fix) => start(pressed, name, { ...knobs, ...fix }));
    }
    stopper = null;
    showRunning(null);
  }

  async function follow(name, knobs, signal) {
    const run = { knobs, curves: {} };
    const records = [];
    let outcome;
    function receive(item) {
      if (item.error) throw new Refusal(item.error);
      if (item.simulated) return onStart(name, Object.assign(run, { simulated: item.simulated }));
      if (item.summary) return (outcome = { ...item, predicted: run.simulated.final_reward });
      if (item.step === 1) status.textContent = `Running ${name}.`;
      bar.value = item.step / item.steps;
      if (records.push(item) < terms.window_steps && item.step < item.steps) return;
      addMeans(run.curves, records.splice(0));
      onCurves(name);
    }
    // Under gpu=local, the profile names the card that sets the lags.
    await stream("lab/run", { ...knobs, profile: page.state.profile }, receive, signal);
    if (!outcome) throw new Refusal({ detail: "The server stopped, which ended the run." });
    return outcome;
  }

  function showProblem({ message, fix = {} }, retry) {
    const offer = element("button", { class: "quiet", onclick: () => retry(fix) }, `Run with ${describeChanges(fix)}`);
    problem.replaceChildren(message, ...(Object.keys(fix).length ? [" ", offer] : []));
  }

  return {
    controls: terms.refusal ? [] : [...buttons, bar],
    notes: [defaults, status, problem],
    explain: () => (defaults.textContent = terms.refusal ?? describeDefaults(terms.defaults, page.state.knobs)),
  };
}

/** New lists, since Plotly redraws only those that are not the ones it has. */
function addMeans(curves, records) {
  for (const name of Object.keys(records[0])) {
    curves[name] = [...(curves[name] ?? []), records.reduce((sum, record) => sum + record[name], 0) / records.length];
  }
}

function describeDefaults(defaults, knobs) {
  const taken = Object.fromEntries(Object.entries(defaults).filter(([name]) => !(name in knobs)));
  const isSlow = knobs.learning_rate < defaults.learning_rate / 10;
  return [
    "Runs train on the serving machine, and stop if you close this tab.",
    Object.keys(taken).length ? `Knobs that you left at their defaults take the lab's own: ${describeChanges(taken)}.` : "",
    isSlow ? `At your learning rate, so small a model hardly moves: the lab's is ${spell(defaults.learning_rate)}.` : "",
  ].join(" ");
}

function describeOutcome(name, { summary, warnings, predicted }) {
  const fate = summary.collapse_step ? `collapsed at step ${summary.collapse_step}` : "held";
  const rewards = `a final reward of ${summary.final_reward.toFixed(2)} against the simulator's ${predicted.toFixed(2)}`;
  return [`The run of ${name} ${fate}, with ${rewards}.`, ...warnings].join(" ");
}
