/** The knobs: the first few, those that were changed, and the rest behind a search box or one click. */

import { byId, element, setText } from "../lib/dom.js";
import { control } from "./control.js";

/** @import { Answer } from "../lib/answer.js" */
/** @import { Knob, Result } from "../lib/types.js" */
/** @import { Store } from "./store.js" */

const FIRST = {
  "Asynchrony and batch": ["off_policy", "sync_interval", "batch_size", "horizon"],
  Precision: ["rollout_format", "train_format", "quantized_layers"],
  Stabilizers: ["importance_correction", "backward", "bf16_last_fraction"],
  "Model and GPUs": ["model", "gpu", "gpus"],
};

/** @param {Store} store @param {Answer<Result>} result */
export function buildPanel(store, result) {
  const controls = store.schema.knobs.map((knob) => control(knob, store));
  const firstNames = Object.values(FIRST).flat();
  const titleOf = (/** @type {Knob} */ { name, group }) =>
    Object.entries(FIRST).find(([, names]) => names.includes(name))?.[0] ?? group;
  const rank = (/** @type {Knob} */ { name }) => firstNames.indexOf(name) + 1 || firstNames.length + 1;
  const ordered = controls.toSorted((one, other) => rank(one.knob) - rank(other.knob));
  const groups = [...Map.groupBy(ordered, ({ knob }) => titleOf(knob))].map((entry) => group(...entry));
  const [panel, list, toggle] = ["knobs", "knob-list", "all-knobs"].map(byId);
  const search = /** @type {HTMLInputElement} */ (byId("knob-search"));
  const nothing = element("p", { class: "detail", role: "status" });
  list.append(...groups.map(({ node }) => node), nothing);
  search.placeholder = `Search ${controls.length} knobs`;

  /** The knob that was last used stays, even once it is back at its default. @type {Element | null} */
  let touched = null;
  let isDragging = false;

  function update() {
    const { shown, error } = result;
    const findings = {
      filled: error?.config ?? shown?.value.config,
      inactive: error ? {} : (shown?.value.inactive_knobs ?? {}),
      refusal: error,
    };
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const showsAll = toggle.ariaExpanded === "true";

    /** @param {ReturnType<typeof control>} control */
    function isShown({ knob, help, node }) {
      const isNotable = knob.name in store.state.knobs || error?.knob === knob.name;
      if (knob.type === "object" && !isNotable) return false;
      if (!words.length) return showsAll || isNotable || node === touched || firstNames.includes(knob.name);
      const choices = Object.entries(knob.choice_labels ?? {});
      const text = [knob.name, knob.label, knob.group, help, choices].join(" ").toLowerCase();
      return words.every((word) => text.includes(word));
    }

    for (const each of controls) {
      if (!isDragging) each.node.toggleAttribute("hidden", !isShown(each));
      if (!each.node.hidden) each.update(findings, !isDragging || each.node === touched);
    }
    for (const { node, members } of groups)
      node.toggleAttribute(
        "hidden",
        members.every((member) => member.node.hidden),
      );
    panel.classList.toggle("browsing", showsAll || words.length > 0);
    setText(nothing, groups.every(({ node }) => node.hidden) ? "No knob matches." : "");
  }

  /** @param {Event} event */
  function explain({ target }) {
    const found = controls.find(({ node }) => target instanceof Node && node.contains(target));
    if (found) byId("knob-help").replaceChildren(element("code", {}, found.knob.name), ` ${found.help}`);
    return found?.node ?? null;
  }

  list.addEventListener("pointerover", explain);
  list.addEventListener("focusin", (event) => (touched = explain(event)));
  list.addEventListener("pointerdown", (event) => {
    touched = explain(event);
    isDragging = event.target instanceof HTMLInputElement && event.target.type === "range";
    // On a phone, the verdict and a chart need the room of the scenarios.
    const main = byId("main");
    if (isDragging && byId("fold-knobs").checkVisibility())
      main.scrollTop = Math.max(main.scrollTop, byId("settings").offsetHeight);
  });
  for (const ending of ["pointerup", "touchend", "touchcancel"])
    addEventListener(ending, () => isDragging && ((isDragging = false), update()));
  search.addEventListener("input", update);
  toggle.addEventListener("click", () => {
    toggle.ariaExpanded = String(toggle.ariaExpanded !== "true");
    search.value = "";
    update();
  });
  byId("fold-knobs").addEventListener("click", () => foldKnobs(byId("fold-knobs").ariaExpanded === "true"));
  store.subscribe(update);
  result.subscribe(update);
  update();
}

/** On a phone the knobs are a sheet under the place, which folds away. @param {boolean} isFolded */
export function foldKnobs(isFolded) {
  byId("fold-knobs").ariaExpanded = String(!isFolded);
  byId("knobs").classList.toggle("folded", isFolded);
}

/** @param {string} title @param {ReturnType<typeof control>[]} members */
function group(title, members) {
  const nodes = members.map(({ node }) => node);
  const properties = { role: "group", "aria-label": title };
  return { members, node: element("div", properties, element("h2", {}, title), ...nodes) };
}
