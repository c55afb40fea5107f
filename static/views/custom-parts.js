/** The three parts of "Your setup". Each shows one knob whose value is an object, and sets or removes it. */

import { call } from "../api.js";
import { element, palette } from "../dom.js";
import { figure } from "../format.js";
import { chart } from "../plot.js";
import { tableForm } from "./custom-form.js";

const MAX_FILE_MIB = 8;
const whole = (value) => Math.round(value).toLocaleString("en-US");
const billions = (count) => (count < 1e9 ? `${figure(count / 1e6)} M` : `${figure(count / 1e9)} B`);
const knobOf = (page, name) => page.schema.knobs.find((knob) => knob.name === name);

export function modelPart(page) {
  const use = (table) => page.change({ custom_model: table, model: "custom" });
  const file = filePicker("Choose a config.json", "model", (config) => use(config.custom_model));
  const form = tableForm(knobOf(page, "custom_model"), "Use this shape", use);
  const choice = chooser(page, "model", file.button);
  const facts = element("dl", { class: "facts" });
  const hint = "A Hugging Face config.json: dense, MoE or MLA. You can also drop it on the page.";
  const byHand = element("details", {}, element("summary", {}, "Shape, field by field"), form.node);

  function show(known) {
    const own = page.state.knobs.custom_model;
    choice.show();
    form.show(own);
    showFacts(facts, own && known && {
      Parameters: billions(known.parameters) + (own.experts ? `, ${billions(known.active_parameters)} active` : ""),
      Layers: `${own.layers}, ${whole(own.hidden)} wide`,
      Attention: own.kv_rank ? `MLA, ${own.heads} heads` : `${own.heads} heads of ${own.head_dim}, ${own.kv_heads} for KV`,
      Experts: own.experts ? `${own.top_k} of ${own.experts}${own.shared_ffn ? ", and shared" : ""}` : "None",
      "KV cache": `${figure(known.kv_bytes_per_token / 1024)} KiB a token in BF16`,
    });
  }
  return { knob: "custom_model", node: section("Model", hint, file.node, choice.node, facts, byHand), show, take: file.take };
}

export function gpuPart(page) {
  const form = tableForm(knobOf(page, "custom_gpu"), "Use this GPU", (table) => page.change({ custom_gpu: table, gpu: "custom" }));
  const presets = page.schema.gpu_presets;
  const options = Object.entries(presets).map(([value, { name }]) => element("option", { value }, name));
  const onchange = () => form.fill(start.value ? { ...presets[start.value], name: `Custom ${presets[start.value].name}` } : null);
  const start = element("select", { onchange }, element("option", { value: "" }, "Nothing"), ...options);
  const choice = chooser(page, "gpu", start);
  const card = element("p", { class: "detail" });
  const useCard = element("button", { class: "quiet", onclick: () => page.change({ gpu: "local" }) }, "Use the profile's card");

  function show() {
    const { gpu } = page.state.profile ?? {};
    choice.show();
    form.show(page.state.knobs.custom_gpu);
    useCard.hidden = !gpu;
    const inUse = page.state.knobs.gpu === "local" ? " It is in use." : "";
    card.textContent = gpu
      ? `The profile was measured on ${gpu.name}: ${figure(gpu.memory_tb_per_s)} TB/s and ${figure(gpu.bf16_tflops)} TFLOPS in BF16.${inUse}`
      : "A profile that was calibrated on a CUDA GPU brings that card's measured rates. The one in use has none.";
  }
  const startFrom = element("div", { class: "toolbar" }, element("label", {}, "Start from", start));
  const local = element("div", { class: "ruled" }, card, useCard);
  return { knob: "custom_gpu", node: section("GPU", "The figures of its datasheet.", startFrom, choice.node, form.node, local), show };
}

export function lengthsPart(page) {
  // A mean that was set before would rescale them.
  const use = (config) => page.change({ ...config, mean_response_tokens: undefined, length_spread: undefined });
  const file = filePicker("Choose a file of lengths", "lengths", use);
  const remove = () => (page.change({ response_lengths: undefined }), file.button.focus());
  const status = element("div", { class: "toolbar", role: "status" });
  const removal = element("button", { class: "quiet", "aria-label": "Remove your lengths", onclick: remove }, "Remove");
  const name = element("b");
  const facts = element("dl", { class: "facts" });
  const plot = chart("Measured lengths", { height: 200 });
  plot.node.hidden = status.hidden = true;
  status.append(name, removal);
  const hint = "One column, with one response's tokens a line. The horizon and the mean length follow it.";

  function show(known) {
    const own = known && page.state.knobs.response_lengths;
    plot.node.hidden = status.hidden = !own;
    if (!own) return showFacts(facts, null);
    const at = (percent) => `${whole(own.percentiles[known.percents.indexOf(percent)])} tokens`;
    name.textContent = `${whole(own.count)} responses`;
    showFacts(facts, { Mean: `${whole(known.mean_tokens)} tokens`, Median: at(50), "99th percentile": at(99), Longest: at(100) });
    const line = { color: palette()("sampling"), width: 2 };
    const hovertemplate = "%{y}% have at most %{x:,} tokens<extra></extra>";
    return plot.draw([{ x: own.percentiles, y: known.percents, mode: "lines", line, hovertemplate }], {
      xaxis: { title: "Tokens", rangemode: "tozero" },
      yaxis: { title: "Percentile", range: [0, 102] },
    });
  }
  return { knob: "response_lengths", node: section("Response lengths", hint, file.node, status, facts, plot.node), show, take: file.take };
}

function section(title, hint, ...children) {
  const heading = element("div", {}, element("h2", {}, title), element("p", { class: "detail" }, hint));
  return element("section", { class: "stack", "aria-label": `Your ${title}` }, heading, ...children);
}

function showFacts(list, facts) {
  list.replaceChildren(...Object.entries(facts || {}).flatMap(([term, text]) => [element("dt", {}, term), element("dd", {}, text)]));
}

/** Says whether the custom model or GPU is the one in use. `nextFocus` takes over from a button that goes away. */
function chooser(page, knob, nextFocus) {
  const own = `custom_${knob}`;
  const isUsed = () => (page.state.knobs[knob] ?? "custom") === "custom";
  const act = (knobs) => (page.change(knobs), nextFocus.focus());
  const [name, state] = [element("b"), element("span", { class: "detail" })];
  const use = element("button", { class: "quiet", onclick: () => act({ [knob]: "custom" }) }, "Use it");
  const onclick = () => act({ [own]: undefined, ...(isUsed() && { [knob]: undefined }) });
  const remove = element("button", { class: "quiet", "aria-label": `Remove your ${knob}`, onclick }, "Remove");
  const node = element("div", { class: "toolbar", role: "status", hidden: "" }, name, state, use, remove);
  function show() {
    node.hidden = !page.state.knobs[own];
    name.textContent = page.state.knobs[own]?.name ?? "";
    state.textContent = isUsed() ? "in use" : "not in use";
    use.hidden = isUsed();
  }
  return { node, show };
}

/** The file's content goes to `route`, and the knobs that come back go to `use`. A bad file changes nothing. */
function filePicker(label, route, use) {
  const problem = element("p", { class: "problem", role: "alert" });
  const input = element("input", { type: "file", hidden: "" });
  const button = element("button", { onclick: () => input.click() }, label);
  input.addEventListener("change", () => {
    if (input.files.length) take(input.files[0]);
    input.value = ""; // So that picking the same file again, after a change, reads it again.
  });

  async function take(file) {
    problem.textContent = "";
    try {
      if (file.size > MAX_FILE_MIB * 2 ** 20) throw new Error(`The file is over ${MAX_FILE_MIB} MiB. Check that it is the right one.`);
      const content = await file.arrayBuffer().catch(() => {
        throw new Error("The file can't be read. If it is a model's folder, take the config.json inside it.");
      });
      use((await call(route, new Blob([content]))).config);
    } catch (error) {
      problem.textContent = `${file.name}: ${error.message}`;
    }
  }
  return { node: element("div", { class: "stack" }, element("div", {}, button, input), problem), button, take };
}
