/** Your setup: a model from its config.json, a GPU from its figures, and measured response lengths. */

import { call, patiently } from "../api.js";
import { element } from "../dom.js";
import { gpuPart, lengthsPart, modelPart } from "./custom-parts.js";

export const styled = true;

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  const parts = [modelPart(page), gpuPart(page), lengthsPart(page)];
  const [model, , lengths] = parts;
  const about = "Links carry all three. A file is read once, by the server, and only its figures are kept.";
  root.append(element("p", { class: "detail" }, about), element("div", { class: "own" }, ...parts.map(({ node }) => node)));

  let asked, described;
  async function update() {
    const { custom_model, response_lengths } = page.state.knobs;
    const own = { custom_model, response_lengths };
    if (JSON.stringify(own) !== asked) {
      asked = JSON.stringify(own);
      described = patiently(() => call("knobs", own)).catch(() => ({ facts: {} }));
    }
    const latest = described;
    const { facts } = await latest;
    if (latest === described) await Promise.all(parts.map((part) => part.show(facts[part.knob])));
  }

  async function drop(files) {
    // All that a model's folder holds may come at once.
    const config = files.find(({ name }) => name === "config.json");
    const beside = files.some(({ name }) => /\.(safetensors|bin)$|^tokenizer/.test(name));
    for (const file of config && beside ? [config] : files) await ((await isObject(file)) ? model : lengths).take(file);
  }
  return { update, drop, needsNoResult: true };
}

/** A folder can't be read, and goes to the model's part, which says so. */
async function isObject(file) {
  const start = await file.slice(0, 256).text().catch(() => "{");
  return /^[\s\0\ufffd]*\{/.test(start);
}
