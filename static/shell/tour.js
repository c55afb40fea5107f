/** The guided tour. A step is a link with its knobs, and names the figure that it talks about. */

import { byId, element, pageLink, setText } from "../lib/dom.js";
import { sameKnobs } from "../lib/knobs.js";
import { addressOf } from "./link.js";

/** @import { Schema, State } from "../lib/types.js" */
/** @import { Store } from "./store.js" */

/** @param {Schema} schema @param {string | number | null} number From 1. */
export function knobsAtStep({ tour, scenarios }, number) {
  return scenarios.find(({ name }) => name === tour[Number(number) - 1]?.scenario)?.config;
}

/** @param {Store} store @returns {() => void} Draws the tour. */
export function buildTour(store) {
  const { schema } = store;
  const goTo = (/** @type {number} */ at) => ({ tour: String(at), view: null, knobs: knobsAtStep(schema, at) });

  /** The links stay in place from step to step, and so does the focus. @param {Record<string, string>} properties */
  function movingLink(properties) {
    /** @type {Partial<State>} */
    let changes = {};
    const node = pageLink(properties, () => {
      store.commit(changes);
      if (!node.checkVisibility() || node === start.node) (changes.tour ? next : start).node.focus();
    });
    /** @param {string} text @param {Partial<State> | false} to */
    function point(text, to) {
      changes = to || {};
      setText(node, text);
      node.toggleAttribute("hidden", !to);
      node.href = addressOf(schema, { ...store.state, refusedLink: null, ...changes });
    }
    return { node, point };
  }
  const [start, next] = [movingLink({ id: "start-tour" }), movingLink({ class: "next" })];
  const [again, back, leave] = [{}, {}, {}].map(movingLink);
  const [title, story] = [element("h2"), element("p")];
  const links = [again, back, next, leave].map(({ node }) => node);
  byId("tour").append(element("div", { role: "status" }, title, story), element("div", { class: "toolbar" }, ...links));
  byId("undo").before(start.node);

  return () => {
    const number = Number(store.state.tour);
    const step = schema.tour[number - 1];
    start.point("Tour", goTo(1));
    byId("tour").toggleAttribute("hidden", !step);
    if (!step) return;
    const isOnStep = sameKnobs(store.state.knobs, knobsAtStep(schema, number) ?? {});
    setText(title, `${number} of ${schema.tour.length}: ${step.title}`);
    setText(story, isOnStep ? step.story : "The knobs have moved since this step.");
    again.point("Restore it", !isOnStep && goTo(number));
    back.point("Previous", number > 1 && goTo(number - 1));
    const following = schema.tour[number];
    if (following) next.point(`Next: ${following.title.toLowerCase()}`, goTo(number + 1));
    else next.point("Find a faster setting", { tour: null, view: "search" });
    leave.point("End the tour", { tour: null });
  };
}
