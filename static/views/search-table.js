/** The frontier as a table, which is also the way to its points by keyboard. */

import { element, pageLink } from "../dom.js";
import { download, fileName, toCsv } from "../download.js";
import { figure, percent, timeUnit } from "../format.js";
import { table } from "../tables.js";
import { valueText } from "./search-form.js";

/** @param {import("../main.js").Page} page @param {(point: object) => object} knobsOf */
export function frontierTable(page, knobsOf) {
  let shown = { answer: null, leader: null };
  const save = (kind, type, text) => {
    const onclick = () => download(fileName("frontier", kind.toLowerCase()), text(), type);
    return element("button", { class: "quiet", "aria-label": `Frontier as ${kind}`, onclick }, kind);
  };
  const csvRows = () => shown.answer.points.map((point) => ({ ...point.figures, ...point.knobs, link: page.linkTo(knobsOf(point)) }));
  const saves = element(
    "span",
    { class: "saves" },
    save("CSV", "text/csv", () => toCsv(csvRows())),
    save("JSON", "application/json", () => JSON.stringify(shown.answer)),
  );
  const body = element("div", { class: "stack" });
  const node = element("section", { class: "stack ruled frontier" }, element("div", { class: "toolbar" }, element("h2", {}, "Frontier"), saves), body);

  function row(name, point, isTimed) {
    const { figures, changes } = point;
    const link = pageLink({ href: page.linkTo(knobsOf(point)) }, () => page.load(knobsOf(point)), name);
    const time = isTimed ? [duration(figures.time_to_reward_s)] : [];
    const listed = Object.entries(changes).map(([name, value]) => {
      const knob = page.schema.knobs.find((each) => each.name === name);
      return element("li", {}, `${knob.label} `, element("b", {}, valueText(knob, value)));
    });
    const risks = [figures.collapse_risk, figures.stability_margin].map(percent);
    return [link, figure(figures.tokens_per_s), ...time, ...risks, element("ul", { class: "changes" }, ...listed)];
  }

  /** @param {import("./search.js").Run} run */
  function draw({ answer, leader, goal }) {
    if (answer === shown.answer && leader === shown.leader) return; // A link in it may have the focus.
    shown = { answer, leader };
    saves.hidden = !answer;
    const isTimed = goal.target_reward !== null;
    const header = ["Load", "Tokens/s", ...(isTimed ? [`To reward ${goal.target_reward}`] : []), "Risk", "Margin", "Changes"];
    const rows = (answer ? named(answer) : [["Best so far", leader]]).map(([name, point]) => row(name, point, isTimed));
    const numeric = header.map((_, index) => index).slice(1, -1);
    body.replaceChildren(table("Frontier", [header, ...rows], { numeric }), ...(answer ? remarks(answer) : []));
  }
  return { node, draw };
}

/** The pick first, then the others by their distance from it, and last where the search started. */
function named({ points, pick, best, start }) {
  const safer = points.slice(0, pick).toReversed();
  return [
    [best ? "Best" : "Nearest", points[pick]],
    ...safer.map((point, index) => [`Safer ${index + 1}`, point]),
    ...points.slice(pick + 1).map((point, index) => [`Faster ${index + 1}`, point]),
    ...(start ? [["Your start", { figures: start, knobs: {}, changes: {} }]] : []),
  ];
}

function remarks({ best, confirmations, trials, frontier, pick }) {
  const failed = confirmations.filter(({ passed }) => !passed).length;
  const finalists = failed ? ` Finalists that failed with fresh seeds: ${failed}.` : "";
  const flat = best && pick === frontier.length - 1 ? " None beyond the limit was faster." : "";
  const method = `${trials.toLocaleString("en-US")} points tried.${flat}${finalists} A search seeks out the model's blind spots too: try the winner on a short run.`;
  return [...frontier[pick].warnings.map((warning) => element("p", { class: "warning" }, warning)), element("p", { class: "detail" }, method)];
}

function duration(timeS) {
  if (timeS === null) return "never";
  const unit = timeUnit(timeS);
  return `${figure(timeS / unit.seconds)} ${unit.name}`;
}
