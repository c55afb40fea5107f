/** The user's own model, GPU and response lengths. Each is one knob whose value is a table. */

import { call } from "../../lib/api.js";
import { colour, element, quietButton, setText } from "../../lib/dom.js";
import { figure, whole } from "../../lib/format.js";
import { chart } from "../../lib/plot.js";
import { detail, section } from "../../lib/sections.js";
import { tableForm } from "./table-form.js";

/** @import { Json, Knobs, Page } from "../../lib/types.js" */

const billions = (/** @type {number} */ count) =>
  count < 1e9 ? `${figure(count / 1e6)} M` : `${figure(count / 1e9)} B`;

/** @param {Page} page */
export const customPanels = (page) => [modelPart(page), gpuPart(page), lengthsPart(page)];

/** @param {Page} page */
function modelPart(page) {
  const form = tableForm(page, "custom_model", "Use this shape", (table) =>
    page.change({ custom_model: table, model: "custom" }),
  );
  const summary = element("summary", {}, "Shape, field by field");
  const choice = chooser(page, "model", summary);
  const facts = factsOn(page, "custom_model", (known, own) => ({
    Parameters: billions(known.parameters) + (own.experts ? `, ${billions(known.active_parameters)} active` : ""),
    Layers: `${own.layers}, ${whole(own.hidden)} wide`,
    Attention: own.kv_rank
      ? `MLA, ${own.heads} heads`
      : `${own.heads} heads of ${own.head_dim}, ${own.kv_heads} for KV`,
    Experts: own.experts ? `${own.top_k} of ${own.experts}${own.shared_ffn ? ", and shared" : ""}` : "None",
    "KV cache": `${figure(known.kv_bytes_per_token / 1024)} KiB a token in BF16`,
  }));
  const hint = detail("Drop a Hugging Face config.json: dense, MoE, MLA or hybrid.");
  return {
    node: section("Your model", hint, choice.node, facts.node, element("details", {}, summary, form.node)),
    update: () => [choice, form, facts].forEach((each) => each.update()),
  };
}

/** @param {Page} page */
function gpuPart(page) {
  const form = tableForm(page, "custom_gpu", "Use this GPU", (table) =>
    page.change({ custom_gpu: table, gpu: "custom" }),
  );
  const presets = page.schema.gpu_presets;
  const options = Object.entries(presets).map(([value, { name }]) => element("option", { value }, name));
  const onchange = () =>
    form.fill(start.value && { ...presets[start.value], name: `Custom ${presets[start.value].name}` });
  const start = element("select", { onchange }, element("option", { value: "" }, "Nothing"), ...options);
  const choice = chooser(page, "gpu", start);
  const card = detail();
  const useCard = quietButton("Use the profile's card", () => page.change({ gpu: "local" }));

  function update() {
    const gpu = page.state.profile?.gpu;
    choice.update();
    form.update();
    useCard.hidden = !gpu || page.state.knobs.gpu === "local";
    const rates = gpu && `${figure(gpu.memory_tb_per_s)} TB/s and ${figure(gpu.bf16_tflops)} TFLOPS in BF16`;
    const none = "A calibration on a CUDA GPU brings that card's measured rates.";
    setText(card, gpu ? `The profile was measured on ${gpu.name}: ${rates}.` : none);
  }
  const startFrom = element("div", { class: "toolbar" }, element("label", {}, "Start from", start));
  const hint = detail("The figures of its datasheet.");
  return { node: section("Your GPU", hint, choice.node, startFrom, form.node, card, useCard), update };
}

/** @param {Page} page */
function lengthsPart(page) {
  const plot = chart("Measured lengths", { height: 200 });
  const remove = quietButton("Remove your lengths", () => (node.focus(), page.change({ response_lengths: undefined })));

  /** @param {Json} known @param {Json} own */
  function describe({ percents, mean_tokens: mean }, { percentiles, count }) {
    const line = { color: colour("sampling"), width: 2 };
    const hovertemplate = "%{y}% have at most %{x:,} tokens<extra></extra>";
    plot.draw([{ x: percentiles, y: percents, mode: "lines", line, hovertemplate }], {
      xaxis: { title: "tokens", rangemode: "tozero" },
      yaxis: { title: "percentile", range: [0, 102] },
    });
    const at = (/** @type {number} */ percent) => `${whole(percentiles[percents.indexOf(percent)])} tokens`;
    return {
      Responses: whole(count),
      Mean: `${whole(mean)} tokens`,
      Median: at(50),
      "99th percentile": at(99),
      Longest: at(100),
    };
  }
  const facts = factsOn(page, "response_lengths", describe, plot.node);
  const hint = detail("Drop a column with one response's tokens a line. The horizon and the mean length follow it.");
  const node = section("Your response lengths", hint, facts.node, remove);
  node.tabIndex = -1;

  function update() {
    facts.update();
    remove.hidden = !page.state.knobs.response_lengths;
  }
  return { node, update };
}

/**
 * What the server derives from a table, for the user to check against what they know.
 * @param {Page} page
 * @param {string} knob
 * @param {(known: Json, own: Json) => Record<string, string>} describe
 * @param {...Node} more
 */
function factsOn(page, knob, describe, ...more) {
  const list = element("dl", { class: "facts" });
  const { node } = page.answer({
    name: knob,
    input: () => page.state.knobs[knob] ?? null,
    ask: (own, { signal }) => call("knobs", { [knob]: own }, signal),
    body: element("div", { class: "stack" }, list, ...more),
    draw({ facts, config }) {
      const entries = Object.entries(describe(facts[knob], config[knob]));
      list.replaceChildren(...entries.flatMap(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]));
    },
  });
  return { node, update: () => void (node.hidden = !page.state.knobs[knob]) };
}

/**
 * Says whether the custom model or GPU is the one in use.
 * @param {Page} page
 * @param {string} knob
 * @param {HTMLElement} nextFocus Takes over from a button that goes away.
 */
function chooser(page, knob, nextFocus) {
  const own = `custom_${knob}`;
  const isUsed = () => (page.state.knobs[knob] ?? "custom") === "custom";
  const act = (/** @type {Knobs} */ knobs) => (page.change(knobs), nextFocus.focus());
  const [name, state] = [element("b"), element("span", { class: "detail" })];
  const use = quietButton("Use it", () => act({ [knob]: "custom" }));
  const remove = quietButton(
    "Remove",
    () => act({ [own]: undefined, ...(isUsed() && { [knob]: undefined }) }),
    `Remove your ${knob}`,
  );
  const node = element("div", { class: "toolbar", role: "status" }, name, state, use, remove);

  function update() {
    node.hidden = !page.state.knobs[own];
    setText(name, page.state.knobs[own]?.name ?? "");
    setText(state, isUsed() ? "in use" : "not in use");
    use.hidden = isUsed();
  }
  return { node, update };
}
