/** "My run held": an outcome without a log, which narrows the risk of every other setting. */

import { call, Refusal } from "../../lib/api.js";
import { element, fill, quietButton, setText } from "../../lib/dom.js";
import { whole } from "../../lib/format.js";
import { detail, section } from "../../lib/sections.js";

/** @import { Json, Page } from "../../lib/types.js" */

const HINT =
  "Teams' stacks differ. A run whose outcome you know, with or without a log, moves every setting's risk toward yours.";
const MOST_NAMED = 6;

/** @param {Page} page */
export function outcomePanel(page) {
  const fates = Object.entries({ held: "held up to step", collapsed: "collapsed at step" });
  const fate = element(
    "select",
    { "aria-label": "Outcome" },
    ...fates.map(([value, text]) => element("option", { value }, text)),
  );
  const step = element("input", {
    type: "number",
    min: 1,
    step: 1,
    required: "",
    placeholder: "step",
    "aria-label": "Step",
  });
  const problem = element("p", { class: "problem", role: "alert" });
  const known = element("ul", { id: "outcomes" });
  const fields = [element("span", {}, "With these knobs, my run"), fate, step, element("button", {}, "Add this run")];
  const form = element("form", { class: "toolbar", onsubmit }, ...fields);
  const forget = quietButton("Remove your outcomes", () => (step.focus(), attempt(page.removeProfilePart("outcomes"))));

  /** @param {Event} event */
  function onsubmit(event) {
    event.preventDefault();
    const { knobs, profile } = page.state;
    const fitted = call("fit", { ...knobs, profile, [fate.value]: step.valueAsNumber });
    attempt(fitted.then((report) => page.addProfile(report.profile)));
  }

  /** @param {Promise<void>} change */
  async function attempt(change) {
    setText(problem, "");
    form.ariaBusy = "true";
    await change.catch((error) => setText(problem, Refusal.from(error).message));
    form.ariaBusy = null;
  }

  /** @param {Json} run */
  function describe({ knobs, steps, collapsed }) {
    const labels = new Set(
      Object.entries(knobs).flatMap(([name, value]) => (name === "steps" ? [] : [page.labelOf(name, value)])),
    );
    const named = [...labels].slice(0, MOST_NAMED).join(", ") + (labels.size > MOST_NAMED ? "…" : "");
    const words = element("b", {}, `${collapsed ? "Collapsed at" : "Held up to"} step ${whole(steps)}`);
    return element(
      "li",
      {},
      words,
      " with ",
      quietButton(named || "the default knobs", () => page.load(knobs)),
    );
  }

  function update() {
    const runs = page.state.profile?.outcomes ?? [];
    forget.hidden = !runs.length;
    fill(known, runs, () => runs.map(describe));
  }
  return { node: section("How a run ended", detail(HINT), form, problem, known, element("div", {}, forget)), update };
}
