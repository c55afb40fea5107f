/** One knob's row: its input, its help, its reset, and a note on why it is refused or can't matter. */

import { call } from "../lib/api.js";
import { element, fill, quietButton } from "../lib/dom.js";
import { describeChanges } from "../lib/format.js";
import { labelOf, ownLabel } from "./labels.js";
import { widgetFor } from "./widgets.js";

/** @import { Refusal } from "../lib/api.js" */
/** @import { Advice, Json, Knob, Knobs } from "../lib/types.js" */
/** @import { Store } from "./store.js" */

/**
 * What the server last said about the knobs.
 * @typedef {{filled: Knobs | undefined, inactive: Record<string, Advice>, refusal: Refusal | null}} Findings
 */

/** @param {Knob} knob @param {Store} store */
export function control(knob, store) {
  const { name } = knob;
  const { input, slider, show } = widgetFor(knob, set, (choice) => ownLabel(store, name, choice));
  const help = knob.follows ? `${knob.help} Unless set: ${knob.follows}.` : knob.help;
  input.id = `knob-${name}`;
  for (const each of [input, slider]) each?.setAttribute("aria-describedby", `help-${name}`);
  const reset = quietButton("↺", () => apply(resetting()), `Reset ${knob.label}`);
  reset.title = "Reset";
  const note = element("p", { class: "note" });
  const label = element("label", { for: input.id }, knob.label);
  const row = element(
    "div",
    { class: "row" },
    label,
    reset,
    element("span", { class: "unit" }, knob.unit ?? ""),
    input,
  );
  const helpNode = element("p", { class: "help", id: `help-${name}` }, help);
  const node = element("div", { class: "knob", "data-knob": name }, row, slider ?? "", helpNode, note);

  /** Text such as 8k is set as it is, so that it counts at once, and then tidied. @param {Json} value */
  function set(value) {
    store.change({ [name]: value });
    if (typeof value !== "string" || knob.minimum === undefined) return;
    call("knobs", { [name]: value }).then(
      ({ config }) => store.state.knobs[name] === value && store.change({ [name]: config[name] }, { amend: true }),
      () => {}, // The result's refusal explains it.
    );
  }

  /** Without its table, `model=custom` would be refused. */
  function resetting() {
    const chooser = name.replace(/^custom_/, "");
    return { [name]: undefined, ...(store.state.knobs[chooser] === "custom" && { [chooser]: undefined }) };
  }

  /** The button that was used is about to vanish, so the focus moves to the knob. @param {Knobs} changes */
  function apply(changes) {
    (slider ?? input).focus({ preventScroll: true });
    store.change(changes);
  }

  /** @param {Findings} findings @param {boolean} mayResize Not while another knob's slider is under a finger. */
  function update({ filled, inactive, refusal }, mayResize) {
    const isSet = name in store.state.knobs;
    const isRefused = refusal?.knob === name;
    show(isSet ? store.state.knobs[name] : knob.follows && filled ? filled[name] : knob.default, isSet);
    node.classList.toggle("changed", isSet);
    node.classList.toggle("inactive", name in inactive);
    node.classList.toggle("refused", isRefused);
    if (!mayResize) return;
    const advice = isRefused ? { reason: refusal.message, fix: refusal.fix } : inactive[name];
    fill(note, advice, () => (advice ? [`${advice.reason} `, offer(advice.fix, isRefused)] : []));
  }

  /** @param {Knobs} fix @param {boolean} isRefused */
  function offer(fix, isRefused) {
    const labels = new Set(Object.entries(fix).map(([other, value]) => labelOf(store, other, value)));
    const button = quietButton(isRefused ? "Apply" : `Try ${[...labels].join(", ")}`, () => apply(fix));
    button.title = `Set ${describeChanges(fix)}`;
    return labels.size ? button : "";
  }
  return { knob, help, node, update };
}
