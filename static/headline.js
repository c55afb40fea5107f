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

export function showHeadline({ config, summary, verdict, outlook, warnings }) {
  const texts = {
    throughput: figure(summary.tokens_per_s),
    speedup: summary.speedup === null ? "BF16 doesn't fit these GPUs" : `${figure(summary.speedup)}× synchronous BF16`,
    "step-time": figure(summary.step_time_s),
    "step-parts": `sample ${figure(summary.generation_s)} · train ${figure(summary.train_s)} · push ${figure(summary.sync_s)}`,
    margin: percent(summary.stability_margin),
    gap: `KL ${figure(summary.kl)} · log-prob gap ${figure(summary.logprob_gap)}`,
    risk: percent(summary.collapse_risk),
    "risk-detail": `within ${config.steps.toLocaleString("en-US")} steps · final reward ${summary.final_reward.toFixed(2)}`,
    verdict,
  };
  for (const [id, text] of Object.entries(texts)) byId(id).textContent = text;
  byId("margin").classList.toggle("at-risk", outlook === "collapses");
  byId("risk").classList.toggle("at-risk", outlook !== "holds");
  byId("verdict").dataset.outlook = outlook;
  byId("warnings").replaceChildren(...warnings.map((warning) => element("li", {}, warning)));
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

/** @param {string|null} text */
export function showNotice(text) {
  byId("notice").hidden = !text;
  byId("notice").textContent = text ?? "";
}
