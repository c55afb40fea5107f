/** The column of knobs: the main ones in view, and the others folded away by group. */

import { control, knobControl, menu, segments, toggle } from "./controls.js";
import { element } from "./dom.js";

const MAIN_SLIDERS = ["off_policy", "sync_interval", "batch_size", "horizon"];
const MAIN_SWITCH = "bf16_shared_experts";
const MAIN_FORMATS = ["bf16", "mxfp8", "nvfp4"];
const RECIPE_LAST_FRACTION = 0.15;

/**
 * @param {HTMLElement} column
 * @param {object[]} knobs The schema's.
 * @param {import("./controls.js").Change} change
 * @returns {(view: import("./controls.js").View) => void}
 */
export function buildPanel(column, knobs, change) {
  const byName = Object.fromEntries(knobs.map((knob) => [knob.name, knob]));
  // The main ones leave out their follow rules, so that all fit on a laptop's screen.
  const mainControl = (name) => knobControl({ ...byName[name], follows: null }, change);
  const folded = knobs.filter(({ name, type }) => type !== "object" && ![...MAIN_SLIDERS, MAIN_SWITCH].includes(name));
  const groups = [...new Set(folded.map((knob) => knob.group))];
  const parts = [
    ...MAIN_SLIDERS.map(mainControl),
    ...precisionControls(byName.rollout_format, change),
    shortcut("backward", "dequantized", change, {
      label: "Dequantized backward",
      help: "Differentiate the forward that really ran.",
    }),
    shortcut("bf16_last_fraction", RECIPE_LAST_FRACTION, change, {
      label: "BF16 last 15%",
      help: "Spare the last layers, on both sides.",
    }),
    mainControl(MAIN_SWITCH),
    ...groups.map((title) =>
      group(
        title,
        folded.filter((knob) => knob.group === title),
        change,
      ),
    ),
  ];
  column.replaceChildren(...parts.map((part) => part.node));
  return (view) => parts.forEach((part) => part.update(view));
}

function group(title, knobs, change) {
  const controls = knobs.map((knob) => knobControl(knob, change));
  const count = element("span", { class: "detail" });
  const node = element("details", {}, element("summary", {}, title, count), ...controls.map((part) => part.node));
  function update(view) {
    controls.forEach((part) => part.update(view));
    const changed = knobs.filter((knob) => view.isSet(knob.name)).length;
    count.textContent = changed ? `${changed} changed` : "";
    if (knobs.some((knob) => knob.name === view.refusal?.knob)) node.open = true;
  }
  return { node, update };
}

/** A switch between a knob's default and one other value. */
function shortcut(name, onValue, change, text) {
  const knob = { ...text, name: `${name}_switch` };
  const widget = toggle(knob, (on) => change({ [name]: on ? onValue : undefined }));
  return control(knob, widget, { sets: [name], read: (view) => view.value(name) === onValue }, change);
}

/** One click for the usual formats, and a menu for the others. @returns {import("./controls.js").Widget} */
function formatPicker(knob, all, set) {
  const usual = segments(knob, set);
  const others = menu({ ...knob, choices: all.filter((format) => !knob.choices.includes(format)) }, set);
  const [select] = others.inline;
  const prompt = element("option", { value: "", disabled: "" });
  select.prepend(prompt);
  Object.assign(select, { id: "knob-other-format", className: "others", ariaLabel: "Other formats" });
  function show(format) {
    prompt.textContent = format ? "Others" : "Two formats";
    usual.show(format);
    others.show(format && !knob.choices.includes(format) ? format : "");
    select.classList.toggle("chosen", !knob.choices.includes(format));
  }
  return { inline: usual.inline, below: select, show };
}

/** One format for both sides, or for the sampler alone. The Precision group has every other pair. */
function precisionControls(formatKnob, change) {
  let sampler, trainer;
  const isSamplerOnly = () => sampler !== "bf16" && trainer === "bf16";
  const apply = (format, only) => change({ rollout_format: format, train_format: only ? "bf16" : format });

  const precision = {
    name: "precision",
    label: "Precision",
    help: "Fewer bits decode faster, and add to the mismatch.",
    choices: MAIN_FORMATS,
    choice_labels: formatKnob.choice_labels,
  };
  const formats = formatPicker(precision, formatKnob.choices, (format) => apply(format, isSamplerOnly()));
  function readFormat(view) {
    [sampler, trainer] = [view.value("rollout_format"), view.value("train_format")];
    return trainer === sampler || trainer === "bf16" ? sampler : null;
  }

  // In BF16 there is nothing to set apart, so switching it on takes the offer.
  const offered = { reason: "The samplers run in BF16.", fix: { rollout_format: "nvfp4" } };
  const only = { name: "sampler_only", label: "Sampler only", help: "Keep the trainer in BF16." };
  const onlySwitch = toggle(only, (on) => apply(sampler === "bf16" ? offered.fix.rollout_format : sampler, on));
  const inactive = () => (sampler === "bf16" ? offered : null);

  return [
    control(precision, formats, { sets: ["rollout_format", "train_format"], read: readFormat }, change),
    control(only, onlySwitch, { sets: [], read: isSamplerOnly, inactive }, change),
  ];
}
