/** The guided tour. A step is a link with its knobs, and its figures come from the result on the screen. */

import { sameKnobs } from "./address.js";
import { byId, element, pageLink } from "./dom.js";

/**
 * @param {{scenarios: {name: string, config: object}[], tour: {title: string, scenario: string, story: string}[]}} schema
 * @param {(changes: object) => string} addressWith The present link, with some of its state changed.
 * @param {(changes: object) => void} commit
 */
export function buildTour({ scenarios, tour: STEPS }, addressWith, commit) {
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
    figures.textContent = !isOnStep ? "The knobs have moved since." : result ? result.verdict : "";
    again.point("Restore this step", !isOnStep && goTo(number));
    back.point("Previous", number > 1 && goTo(number - 1));
    if (number < STEPS.length) next.point(`Next: ${STEPS[number].title.toLowerCase()}`, goTo(number + 1));
    else next.point("Search for a faster setting", { tour: null, view: "search" });
    leave.point("End the tour", { tour: null });
  }
  return { show, knobsAt: (tour) => knobsOf(stepAt(tour)) };
}
