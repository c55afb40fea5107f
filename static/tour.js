/** The guided tour. A step is a link with its knobs, and its figures come from the result on the screen. */

import { sameKnobs } from "./address.js";
import { byId, element, pageLink } from "./dom.js";
import { figure, percent } from "./format.js";

const speed = ({ summary }) => `${figure(summary.speedup)} times the synchronous speed`;
const margin = ({ summary }) => `a stability margin of ${percent(summary.stability_margin)}`;

function fate({ summary, config }) {
  const share = `${percent(summary.collapse_risk)} of runs collapse by step ${config.steps}`;
  return summary.collapse_step === null
    ? share
    : `${share}, and the median run at step ${Math.round(summary.collapse_step)}`;
}

const STEPS = [
  {
    title: "Synchronous",
    scenario: "Synchronous BF16",
    story:
      "Samplers and trainer take turns, and each step waits for its longest rollout. Blank space in the timeline is idle GPUs.",
    figures: ({ summary }) =>
      `The samplers are ${percent(summary.sampler_utilization)} busy and the trainer ${percent(summary.trainer_utilization)}.`,
  },
  {
    title: "Asynchronous",
    scenario: "Asynchronous BF16",
    story:
      "Now the samplers may run ahead, so the gaps close. Their tokens come from older weights, and that staleness adds to the mismatch.",
    figures: (result) => `That gives ${speed(result)}, at ${margin(result)}.`,
  },
  {
    title: "Low precision",
    scenario: "MXFP8",
    story:
      "With eight bits on both sides, decoding reads fewer bytes. Rounding adds to the mismatch, which must stay under the dashed line.",
    figures: (result) => `That gives ${speed(result)}, at ${margin(result)}.`,
  },
  {
    title: "Collapse",
    scenario: "Naive NVFP4",
    story:
      "Four-bit samplers under a BF16 trainer get the same weight error with every push. Such a bias feeds drift, and runaway drift takes the reward with it.",
    figures: (result) => `At ${margin(result)}, ${fate(result)}.`,
  },
  {
    title: "Recovery",
    scenario: "NVFP4 recipe",
    story:
      "Round the trainer's weights the same way, and that error cancels. A dequantized backward, Four Over Six and BF16 last layers trim the rest.",
    figures: (result) => `At ${speed(result)}, ${fate(result)}.`,
  },
];

/**
 * @param {{name: string, config: object}[]} scenarios
 * @param {(changes: object) => string} addressWith The present link, with some of its state changed.
 * @param {(changes: object) => void} commit
 */
export function buildTour(scenarios, addressWith, commit) {
  const knobsOf = (step) => step && scenarios.find(({ name }) => name === step.scenario).config;
  const stepAt = (tour) => STEPS[Number(tour) - 1];
  const goTo = (number) => ({ tour: String(number), view: null, knobs: knobsOf(stepAt(number)) });

  /** The links stay in place from step to step, and so does the focus. */
  function movingLink(properties) {
    let changes;
    const node = pageLink(properties, () => {
      commit(changes);
      if (!node.checkVisibility() || node === start.node) (changes.tour ? next : start).node.focus();
    });
    function point(text, to) {
      changes = to;
      Object.assign(node, { textContent: text, hidden: !to, href: addressWith(to || {}) });
    }
    return { node, point };
  }
  const [start, again, back, next, leave] = [{ id: "start-tour" }, {}, {}, { class: "next" }, {}].map(movingLink);
  const [title, story, figures] = [element("h2"), element("span"), element("b")];
  const text = element("div", { role: "status" }, title, element("p", {}, story, " ", figures));
  byId("tour").append(
    text,
    element("div", { class: "toolbar" }, ...[again, back, next, leave].map(({ node }) => node)),
  );
  byId("undo").before(start.node);

  /** @param {import("./address.js").State} state @param {object|null} result Null unless it is that state's. */
  function show({ tour, knobs }, result) {
    const [step, number] = [stepAt(tour), Number(tour)];
    start.point("Tour", goTo(1));
    byId("tour").hidden = !step;
    if (!step) return;
    const isOnStep = sameKnobs(knobs, knobsOf(step));
    title.textContent = `${number} of ${STEPS.length}: ${step.title}`;
    story.textContent = step.story;
    figures.textContent = !isOnStep ? "The knobs have moved since." : result ? step.figures(result) : "";
    again.point("Restore this step", !isOnStep && goTo(number));
    back.point("Previous", number > 1 && goTo(number - 1));
    if (number < STEPS.length) next.point(`Next: ${STEPS[number].title.toLowerCase()}`, goTo(number + 1));
    else next.point("Search for a faster setting", { tour: null, view: "search" });
    leave.point("End the tour", { tour: null });
  }
  return { show, knobsAt: (tour) => knobsOf(stepAt(tour)) };
}
