/** Starting, following and cancelling a real run. It lives as long as its request, so closing the tab ends it. */

import { Refusal, stream } from "../../lib/api.js";
import { element, fill, quietButton, setText } from "../../lib/dom.js";
import { describeChanges, spell } from "../../lib/format.js";
import { detail } from "../../lib/sections.js";

/** @import { AnswerView, Json, Knobs, Page } from "../../lib/types.js" */

/**
 * @typedef {{name: string, knobs: Knobs}} Order
 * @typedef {Order & {curves: Record<string, number[]>, simulated: Json, summary?: Json, warnings?: string[]}} Run
 *   Its curves are means by window, as the study's are.
 */

export const OWN = "your last run";

/**
 * @param {Page} page
 * @param {{picked: () => Order, pick: (name: string) => void, onChange: () => void}} view
 */
export function runPanel(page, { picked, pick, onChange }) {
  /** Only a run that has ended replaces another. @type {Map<string, Run>} */
  const finished = new Map();
  /** @type {Run | null} */
  let live = null;
  /** The latest that was asked for, and the latest that ended. @type {(Order | null)[]} */
  let [order, lastWhole] = [null, null];
  /** @type {Json} */
  let terms;
  let pressed = 0;

  const choices = [
    { label: "Run this setting", take: picked },
    { label: "Run your knobs", take: () => ({ name: OWN, knobs: page.state.knobs }) },
  ];
  // The pressed button becomes Cancel, so that the focus stays where it is.
  const buttons = choices.map(({ take }, index) =>
    element("button", { onclick: () => (answer.isBusy ? cancel() : start(index, take())) }),
  );
  const bar = element("progress", { "aria-label": "Lab run" });
  const [defaults, status, offer] = [detail(), element("p", { role: "status" }), element("div")];

  /** @type {AnswerView<Run>} */
  const answer = page.answer({
    name: "lab-run",
    manual: true,
    standalone: true,
    waiting: "The supervised start comes first, and takes some seconds.",
    input: () => order,
    ask: follow,
    body: status,
    draw: (run) => setText(status, describe(run)),
  });
  answer.subscribe(() => {
    if (live && !answer.isBusy) ((live = null), onChange());
    update();
  });

  /** @param {number} index @param {Order} next */
  function start(index, next) {
    [pressed, order] = [index, next];
    bar.removeAttribute("value");
    answer.start();
    buttons[index].focus();
  }

  function cancel() {
    answer.cancel();
    order = lastWhole;
    answer.refresh();
    if (order) pick(order.name);
    page.say(order ? "Cancelled. The run before it stays." : "Cancelled.");
  }

  /** @param {Order} asked @param {{signal: AbortSignal, report: (run: Run) => void}} job */
  async function follow(asked, { signal, report }) {
    /** @type {Run} */
    const run = { ...asked, curves: {}, simulated: null };
    const records = [];
    // Under gpu=local, the profile names the card that sets the lags.
    for await (const item of stream("lab/run", page.body(asked.knobs), signal)) {
      if (item.summary) {
        finished.set(run.name, Object.assign(run, item));
        lastWhole = asked;
        return { ...run };
      }
      if (item.simulated) {
        live = Object.assign(run, item);
        report({ ...run });
        pick(run.name);
      } else {
        bar.value = item.step / item.steps;
        if (records.push(item) < terms.window_steps && item.step < item.steps) continue;
        addMeans(run.curves, records.splice(0));
      }
      onChange();
    }
    throw new Refusal({ detail: "The server stopped, which ended the run." });
  }

  function update() {
    if (!terms) return;
    const { isBusy, error } = answer;
    for (const [index, button] of buttons.entries()) {
      setText(button, isBusy && index === pressed ? "Cancel" : choices[index].label);
      button.disabled = isBusy && index !== pressed;
      button.hidden = Boolean(terms.refusal);
    }
    bar.hidden = !isBusy;
    answer.node.hidden = !order;
    setText(defaults, terms.refusal ?? describeDefaults(terms.defaults, page.state.knobs));
    const fix = error?.fix ?? {};
    const retry = () => order && start(pressed, { ...order, knobs: { ...order.knobs, ...fix } });
    fill(offer, fix, () => (Object.keys(fix).length ? [quietButton(`Run with ${describeChanges(fix)}`, retry)] : []));
  }

  return {
    controls: [...buttons, bar],
    notes: [defaults, answer.node, offer],
    update,
    /** @param {Json} given What /api/lab/run says. */
    allow: (given) => ((terms = given), update()),
    /** @param {string} name */
    of: (name) => (live && live.name === name ? live : finished.get(name)),
  };
}

/** New lists, since Plotly redraws only those that it doesn't have. @param {Run["curves"]} curves @param {Json[]} records */
function addMeans(curves, records) {
  for (const name of Object.keys(records[0]))
    curves[name] = [...(curves[name] ?? []), records.reduce((sum, record) => sum + record[name], 0) / records.length];
}

/** @param {Knobs} defaults @param {Knobs} knobs */
function describeDefaults(defaults, knobs) {
  const taken = Object.fromEntries(Object.entries(defaults).filter(([name]) => !(name in knobs)));
  const isSlow = knobs.learning_rate < defaults.learning_rate / 10;
  return [
    "Runs train on the serving machine, and stop if you close this tab.",
    Object.keys(taken).length
      ? `Knobs that you left at their defaults take the lab's own: ${describeChanges(taken)}.`
      : "",
    isSlow
      ? `At your learning rate, so small a model hardly moves: the lab's is ${spell(defaults.learning_rate)}.`
      : "",
  ].join(" ");
}

/** @param {Run} run */
function describe({ name, summary, warnings = [], simulated }) {
  const subject = name === OWN ? "Your run" : `The run of ${name}`;
  if (!summary) return `${subject} is under way. The supervised start comes first, and takes some seconds.`;
  const fate = summary.collapse_step ? `collapsed at step ${summary.collapse_step}` : "held";
  const rewards = `a final reward of ${summary.final_reward.toFixed(2)} against the simulator's ${simulated.final_reward.toFixed(2)}`;
  return [`${subject} ${fate}, with ${rewards}.`, ...warnings].join(" ");
}
