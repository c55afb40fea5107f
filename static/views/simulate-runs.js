/** The published runs that are nearest to a result. */

import { element, pageLink } from "../dom.js";
import { describeChanges, figure } from "../format.js";

const MOST_FIGURES = 2;
const MOST_NAMED = 2;
const MEASURED = {
  step_time_s: (seconds) => `${figure(seconds)} s a step`,
  tokens_per_s: (rate) => `${figure(rate)} tokens/s`,
  tokens_per_s_per_gpu: (rate) => `${figure(rate)} tokens/s per GPU`,
  generation_s: (seconds) => `sample ${figure(seconds)} s`,
  train_s: (seconds) => `train ${figure(seconds)} s`,
  sync_s: (seconds) => `push ${figure(seconds)} s`,
  logprob_gap: (gap) => `gap ${figure(gap)}`,
  kl: (kl) => `KL ${figure(kl)}`,
  collapsed: (collapsed) => (collapsed ? "collapsed" : "held"),
  collapse_step: (step) => `at step ${step}`,
  score: (score) => `score ${figure(score)}`,
};

/** @param {object[]} runs A result's `nearest_runs`. @param {import("../main.js").Page} page */
export function nearestRuns(runs, page) {
  return runs.map(({ id, study, source, config, measured, differences }) => {
    // Only what the source states.
    const cluster = config.gpu ? [" on", config.gpus, page.labelOf("gpu", config.gpu)].filter(Boolean).join(" ") : "";
    const setup = (config.model ? page.labelOf("model", config.model) : id) + cluster;
    const open = pageLink({ href: page.linkTo(config), title: `Simulate ${id}` }, () => page.load(config), setup);
    const figures = Object.keys(MEASURED)
      .filter((key) => key in measured)
      .map((key) => MEASURED[key](measured[key]));
    const cited = element("a", { href: source, target: "_blank", rel: "noreferrer" }, study);
    const names = page.schema.knobs.filter(({ name }) => name in differences).map(({ label }) => label);
    const apart =
      names.length > MOST_NAMED
        ? `${names.length} knobs differ`
        : names.length
          ? `other ${names.join(", ")}`
          : "stated knobs match";
    return element(
      "li",
      {},
      open,
      element("p", { class: "detail" }, figures.slice(0, MOST_FIGURES).join(", ")),
      element("p", { class: "detail", title: describeChanges(differences) }, cited, ` · ${apart}`),
    );
  });
}
