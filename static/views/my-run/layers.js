/** The layers to keep in BF16, by the ranking in the profile. */

import { call } from "../../lib/api.js";
import { colour, copy, element, quietButton, setText } from "../../lib/dom.js";
import { figure, percent } from "../../lib/format.js";
import { optionSwitch } from "../../lib/options.js";
import { chart } from "../../lib/plot.js";
import { detail, section } from "../../lib/sections.js";
import { table } from "../../lib/tables.js";

/** @import { AnswerView, Json, Page } from "../../lib/types.js" */

const BUDGETS = { 0.05: "5%", 0.1: "10%", 0.15: "15%", 0.25: "25%" };
const TOOLS = { modelopt: "ModelOpt's exclude_modules", llm_compressor: "llm-compressor's ignore" };
const CAVEAT = "These were chosen and scored on the same tokens, so expect a little less.";

/** @param {Page} page */
export function layersPanel(page) {
  const budget = optionSwitch(page, "keep", "Share of the layers", BUDGETS, "0.15");
  const lead = element("p", { class: "lead" });
  const apply = element("button", { class: "primary", onclick: use });
  const plot = chart("Each layer's share of the KL", { height: 200, note: "The blue bars stay in BF16." });
  const [options, lists] = [element("div", { class: "stack" }), element("div", { class: "stack" })];
  const columns = element("div", { class: "columns" }, plot.node, options);

  /** @type {AnswerView<Json>} */
  const advice = page.answer({
    name: "layers",
    settleMs: 200,
    input() {
      const { profile } = page.state;
      if (!profile?.layers) return null;
      const details = { model_config: profile.details?.model_config, modules: profile.details?.modules };
      return { keep: budget.read(), body: { ...page.body(), profile: { ...profile, details } } };
    },
    ask: (input, { signal }) => call(`calibration/layers?keep=${input.keep}`, input.body, signal),
    body: element("div", { class: "stack" }, lead, element("div", {}, apply), columns, lists),
    draw,
  });

  function use() {
    const { best, measured_setting: setting } = advice.value;
    const changes = { bf16_layers: best.bf16_layers, bf16_last_fraction: 0 };
    if (setting) page.load({ ...setting, ...changes });
    else page.change(changes);
    page.say(
      setting ? "The knobs are those of the measured model. Undo brings yours back." : "These layers stay in BF16.",
    );
  }

  /** @param {Json} answer @param {Json} input */
  function draw({ format, shares, best, options: all, ignore, measured_setting: setting }, { body }) {
    const kept = best.bf16_layers.split(",").filter(Boolean).map(Number);
    const subject = `${body.profile.source.model} under ${page.labelOf("rollout_format", format)}`;
    const gain = `That removes ${percent(best.kl_removed)} of the KL. As many of the last layers would remove ${percent(best.kl_removed_by_last)}.`;
    setText(
      lead,
      kept.length
        ? `For ${subject}, keep layer${kept.length > 1 ? "s" : ""} ${kept.join(", ")}. ${gain}`
        : "That share is less than one layer.",
    );
    setText(apply, setting ? "Open this model with these layers" : "Keep these layers in BF16");

    const x = [...shares.keys()];
    const marker = { color: x.map((layer) => colour(kept.includes(layer) ? "sampling" : "edge")) };
    plot.draw([{ type: "bar", name: "share of KL", x, y: shares, marker }], {
      xaxis: { title: "layer, from 0" },
      yaxis: { title: "share of KL", tickformat: ".0%", hoverformat: ".1%" },
    });
    const rows = all.map((/** @type {Json} */ option) => [
      element(
        option.bf16_layers === best.bf16_layers ? "b" : "span",
        {},
        option.bf16_layers.replaceAll(",", ", ") || "none",
      ),
      percent(option.kl_removed),
      percent(option.kl_removed_by_last),
      figure(option.tokens_per_s),
      `${(option.tokens_per_s / all[0].tokens_per_s).toFixed(3)}×`,
    ]);
    const header = ["Layers", "KL removed", "By the last", "Tokens/s", "Speed"];
    options.replaceChildren(table("Other budgets", [header, ...rows], { numeric: [1, 2, 3, 4] }), detail(CAVEAT));
    const named = Object.entries(TOOLS).filter(([tool]) => ignore[tool]);
    lists.replaceChildren(
      copyable("bf16_layers", best.bf16_layers),
      ...named.map(([tool, title]) => copyable(title, JSON.stringify(ignore[tool]))),
      named.length ? "" : detail("The modules' names are in the profile's file, which a link leaves out."),
    );
  }

  /** @param {string} title @param {string} text */
  function copyable(title, text) {
    const button = quietButton(
      "Copy",
      async () => page.say((await copy(text)) ? "Copied." : "Select the text to copy it."),
      `Copy ${title}`,
    );
    return element(
      "div",
      {},
      element("div", { class: "toolbar" }, element("h3", {}, title), button),
      element("pre", {}, text),
    );
  }

  const choice = element("div", { class: "toolbar" }, "Keep at most", budget.node);
  const none = detail("A calibration ranks its model's layers. Apply one, or drop its profile, to see which matter.");
  function update() {
    none.hidden = Boolean(page.state.profile?.layers);
    choice.hidden = advice.node.hidden = !none.hidden;
    budget.update();
  }
  return { node: section("Layers to keep in BF16", none, choice, advice.node), update };
}
