/** What the forecast rests on: the nearest published runs, and the profile. */

import { Refusal } from "../../lib/api.js";
import { element, fill, pageLink, quietButton } from "../../lib/dom.js";
import { describeChanges, figure } from "../../lib/format.js";
import { detail } from "../../lib/sections.js";
import { driftFigure } from "./curves.js";

/** @import { Json, Page, Result } from "../../lib/types.js" */

const MOST_FIGURES = 2;
const MOST_NAMED = 2;
/** @type {Record<string, (value: Json) => string>} */
const MEASURED = {
  step_time_s: (seconds) => `${figure(seconds)} s a step`,
  tokens_per_s: (rate) => `${figure(rate)} tokens/s`,
  tokens_per_s_per_gpu: (rate) => `${figure(rate)} tokens/s per GPU`,
  generation_s: (seconds) => `sampling ${figure(seconds)} s`,
  train_s: (seconds) => `training ${figure(seconds)} s`,
  sync_s: (seconds) => `weight sync ${figure(seconds)} s`,
  logprob_gap: (gap) => `gap ${figure(gap)}`,
  kl: (kl) => `KL ${figure(kl)}`,
  collapsed: (collapsed) => (collapsed ? "collapsed" : "held"),
  collapse_step: (step) => `at step ${step}`,
  score: (score) => `score ${figure(score)}`,
};

/** @param {Page} page */
export function evidenceFor(page) {
  const drift = driftFigure(page);
  const [runs, profile] = [element("ul", { id: "nearest" }), element("div", { id: "profile", class: "stack" })];
  const nearest = element("section", {}, element("h2", {}, "Nearest published runs"), runs);
  const pair = element("div", { class: "columns ruled" }, drift.node, nearest);
  const body = element(
    "div",
    { class: "view" },
    pair,
    element("section", { class: "ruled" }, element("h2", {}, "Profile"), profile),
  );

  /** @param {Result} result */
  function draw(result) {
    drift.draw(result);
    fill(runs, result.nearest_runs, () => result.nearest_runs.map((run) => describeRun(run, page)));
    const { model, device, shipped, notes } = result.profile;
    fill(profile, [model, device, notes, page.state.profileParts], () => [
      element(
        "div",
        { class: "toolbar" },
        element("span", {}, `${shipped ? "Shipped" : "Custom"}: ${model}, on ${device}`),
        ...page.state.profileParts.map((part) => quietButton(`Remove your ${part}`, () => remove(part))),
        quietButton("Add your own run or calibration", () => page.open("my-run")),
      ),
      detail(notes.join(" ")),
    ]);
  }

  /** @param {string} part */
  const remove = (part) => page.removeProfilePart(part).catch((error) => page.say(Refusal.from(error).message));
  return page.showResult(body, draw, { lazy: true }).node;
}

/** @param {Json} run @param {Page} page */
function describeRun({ id, study, source, config, measured, differences }, page) {
  // Only what the source states.
  const cluster = config.gpu ? [" on", config.gpus, page.labelOf("gpu", config.gpu)].filter(Boolean).join(" ") : "";
  const setup = (typeof config.model === "string" ? page.labelOf("model", config.model) : id) + cluster;
  const properties = { href: page.linkTo(config, "shipped"), title: `Simulate ${id}` };
  const figures = Object.entries(MEASURED).flatMap(([key, write]) => (key in measured ? [write(measured[key])] : []));
  const cited = element("a", { href: source, target: "_blank", rel: "noreferrer" }, study);
  const names = page.schema.knobs.filter(({ name }) => name in differences).map(({ label }) => label);
  const few = names.length ? `differs in ${names.join(", ")}` : "stated knobs match";
  const apart = names.length > MOST_NAMED ? `${names.length} knobs differ` : few;
  return element(
    "li",
    {},
    pageLink(properties, () => page.loadPublished(config, id), setup),
    detail(figures.slice(0, MOST_FIGURES).join(", ")),
    element("p", { class: "detail", title: describeChanges(differences) }, cited, ` · ${apart}`),
  );
}
