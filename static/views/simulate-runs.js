/** The published runs that are nearest to a result. */

import { element, pageLink } from "../dom.js";
import { figure } from "../format.js";

const MOST_RUNS = 3;
const MOST_DIFFERENCES = 3;
const MEASURED = {
  step_time_s: (seconds) => `${figure(seconds)} s a step`,
  tokens_per_s: (rate) => `${figure(rate)} tokens/s`,
  tokens_per_s_per_gpu: (rate) => `${figure(rate)} tokens/s per GPU`,
  logprob_gap: (gap) => `gap ${figure(gap)}`,
  kl: (kl) => `KL ${figure(kl)}`,
  collapsed: (collapsed) => (collapsed ? "collapsed" : "held"),
};

/** @param {object[]} runs A result's `nearest_runs`. @param {import("../main.js").Page} page */
export function nearestRuns(runs, page) {
  const knobOf = (name) => page.schema.knobs.find((knob) => knob.name === name);
  return runs.slice(0, MOST_RUNS).map(({ id, study, source, config, measured, differences }) => {
    const label = (name) => page.labelOf(name, config[name] ?? knobOf(name).default);
    const setup = `${label("model")} on ${[config.gpus, label("gpu")].filter(Boolean).join(" ")}`;
    const open = pageLink({ href: page.linkTo(config), title: `Simulate ${id}` }, () => page.load(config), setup);
    const cited = /^https?:\/\//.test(source) ? element("a", { href: source, target: "_blank", rel: "noreferrer" }, `${study} ↗`) : study;
    const figures = Object.keys(MEASURED).filter((key) => key in measured).map((key) => MEASURED[key](measured[key]));
    const names = Object.keys(differences).map((name) => knobOf(name)?.label ?? name);
    const more = names.length > MOST_DIFFERENCES ? ` and ${names.length - MOST_DIFFERENCES} more` : "";
    const apart = names.length ? `differs in ${names.slice(0, MOST_DIFFERENCES).join(", ")}${more}` : "the same knobs";
    return element("li", {}, open, figures.length ? `: ${figures.slice(0, 2).join(", ")}` : "", element("p", { class: "detail", title: names.join(", ") }, cited, ` · ${apart}`));
  });
}
