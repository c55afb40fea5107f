/** The figures and sentences of a result, and the banner for a problem. */

import { byId, element } from "./dom.js";
import { figure, percent } from "./format.js";

const SLOW_MS = 400;
let dimLater;

/** Only a slow answer dims the result. A delayed CSS transition would cost a repaint on every quick one. */
export function showBusy(busy) {
  const results = byId("results");
  results.setAttribute("aria-busy", busy);
  results.classList.remove("slow");
  clearTimeout(dimLater);
  if (busy) dimLater = setTimeout(() => results.classList.add("slow"), SLOW_MS);
}

/** @param {object} result @param {(name: string, value: string) => string} labelOf */
export function showHeadline({ config, summary, ranges, verdict, outlook, warnings }, labelOf) {
  const isSplit = config.placement === "split";
  const against = (ratio, how) =>
    ratio === null ? `BF16 doesn't fit, ${how}` : `${figure(ratio)}× synchronous BF16, ${how}`;
  const texts = {
    throughput: figure(summary.tokens_per_s),
    speedup: against(summary.speedup, isSplit ? "same split" : "colocated"),
    "speedup-colocated": isSplit ? against(summary.speedup_over_colocated, "colocated") : "",
    "step-time": figure(summary.step_time_s),
    "step-parts": `sample ${figure(summary.generation_s)} · train ${figure(summary.train_s)} · push ${figure(summary.sync_s)}`,
    cluster: `${labelOf("model", config.model)} on ${config.gpus} ${labelOf("gpu", config.gpu)}`,
    margin: percent(summary.stability_margin),
    kl: `KL ${figure(summary.kl)} per token`,
    gap: `log-probability gap ${figure(summary.logprob_gap)}`,
    risk: percent(summary.collapse_risk),
    "risk-steps": `by step ${config.steps.toLocaleString("en-US")}`,
    "final-reward": `final reward ${summary.final_reward.toFixed(2)}`,
    verdict,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  for (const node of document.querySelectorAll("[data-range]")) showRange(node, ranges?.[node.dataset.range]);
  byId("margin").classList.toggle("at-risk", outlook === "collapses");
  byId("risk").classList.toggle("at-risk", outlook !== "holds");
  byId("verdict").dataset.outlook = outlook;
  byId("warnings").replaceChildren(...warnings.map((warning) => element("li", {}, warning)));
}

/** Two digits, since a third would claim more than a range knows. */
function showRange(node, range) {
  const ends = range?.map((end) => figure(Number(end.toPrecision(2)))).join(" to ");
  node.title = "Four in five published runs that the fit had not seen lay this close to their prediction.";
  node.replaceChildren(...(range ? [element("span", { class: "wide" }, "80% range "), ends] : []));
}

/**
 * @param {string|null} message Null hides the banner.
 * @param {{label: string, act: () => void}|null} wayOut
 */
export function showProblem(message, wayOut = null) {
  const banner = byId("problem");
  banner.hidden = message === null;
  banner.replaceChildren(element("span", {}, message ?? ""));
  if (wayOut) banner.append(element("button", { onclick: wayOut.act }, wayOut.label));
}

export function showLost() {
  const message = "The server doesn't answer. Your settings are kept, and the page goes on by itself once it is back.";
  if (byId("problem").textContent !== message) showProblem(message); // A screen reader would repeat it.
}

/** @param {string|null} text */
export function showNotice(text) {
  byId("notice").hidden = !text;
  byId("notice").textContent = text ?? "";
}
