/** The input for a knob, by its entry in the schema. */

import { element, setText } from "../lib/dom.js";
import { spell } from "../lib/format.js";

/** @import { Json, Knob } from "../lib/types.js" */

/**
 * @typedef {object} Widget
 * @property {HTMLElement} input
 * @property {HTMLElement} [slider]
 * @property {(value: Json, isSet: boolean) => void} show
 *
 * @typedef {(value: Json) => void} Setter Undefined resets the knob.
 */

/** Numbers that mean the same in every country. The server reads any other, such as 8k, 15% or 4.096. */
const PLAIN_NUMBER = /^(\d+|0\.\d+|\d+\.\d\d?)(e-?\d\d?)?$/;

/** @param {Knob} knob @param {Setter} set @param {(choice: string) => string | undefined} ownLabel @returns {Widget} */
export function widgetFor(knob, set, ownLabel) {
  if (knob.choices) return menu(knob, set, ownLabel);
  if (knob.type === "boolean") return toggle(set);
  if (knob.type === "object") return summary();
  return knob.stops?.length ? slider(knob, knob.stops, set) : field(knob, set);
}

/** Writing even an equal value can cost a layout. @param {{value: string}} input @param {string} value */
function setValue(input, value) {
  if (input.value !== value) input.value = value;
}

/** @param {Setter} set @returns {Widget} */
function toggle(set) {
  const input = element("input", { type: "checkbox", role: "switch", onchange: () => set(input.checked) });
  return { input, show: (value) => (input.checked = Boolean(value)) };
}

/** A model, a GPU or lengths, which are entered in My run. @returns {Widget} */
function summary() {
  const input = element("output");
  return { input, show: (value) => setText(input, value?.name || "from My run") };
}

/** @type {typeof widgetFor} */
function menu(knob, set, ownLabel) {
  const labels = knob.choice_labels ?? {};
  const auto = element("option", { value: "" });
  const own = Object.keys(knob.own_choices ?? {}).map((value) => element("option", { value }));
  const options = Object.entries(labels).map(([value, label]) => element("option", { value }, label));
  const hasAuto = knob.default === null;
  const onchange = () => set(input.value || undefined);
  const input = element("select", { onchange }, ...(hasAuto ? [auto] : []), ...options, ...own);
  return {
    input,
    show(value, isSet) {
      for (const option of own) {
        const label = ownLabel(option.value);
        setText(option, label ?? knob.own_choices?.[option.value] ?? "");
        for (const name of ["hidden", "disabled"]) option.toggleAttribute(name, !label);
      }
      setText(auto, !isSet && value ? `Auto: ${labels[value]}` : "Auto");
      setValue(input, hasAuto && !isSet ? "" : value);
    },
  };
}

/** @param {Knob} knob @param {Setter} set @returns {Widget} */
function field(knob, set) {
  const isNumber = knob.type !== "string";
  const input = element("input", {
    type: "text",
    inputmode: isNumber ? "decimal" : undefined,
    autocomplete: "off",
    placeholder: knob.follows ? "auto" : undefined,
  });
  let shown = "";
  const setTyping = (/** @type {boolean} */ isTyping) => input.toggleAttribute("data-typing", isTyping);
  input.addEventListener("input", () => setTyping(true));
  input.addEventListener("blur", () => setTyping(false));
  input.addEventListener("change", () => {
    const text = input.value.trim();
    setTyping(false);
    input.value = shown; // The state decides what shows, and it may not change.
    set(isNumber && PLAIN_NUMBER.test(text) ? Number(text) : text || undefined);
  });
  input.addEventListener("keydown", (event) => {
    const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
    if (!direction || !isNumber) return;
    event.preventDefault();
    setTyping(false);
    set(stepped(knob, Number(input.value), direction));
  });
  return {
    input,
    show(value) {
      shown = value === null ? "" : spell(value);
      if (!("typing" in input.dataset)) setValue(input, shown);
    },
  };
}

/** A slider over the knob's usual values, and a field for any other. @param {Knob} knob @param {number[]} stops @param {Setter} set @returns {Widget} */
function slider(knob, stops, set) {
  const { input, show } = field(knob, set);
  const range = element("input", { type: "range", max: stops.length - 1, "aria-label": `${knob.label} slider` });
  range.addEventListener("input", () => set(stops[range.valueAsNumber]));
  return {
    input,
    slider: range,
    show(value, isSet) {
      show(value, isSet);
      if (typeof value === "string") return;
      const distances = stops.map((stop) => Math.abs(stop - value));
      setValue(range, String(distances.indexOf(Math.min(...distances))));
      range.ariaValueText = value === null ? "auto" : `${spell(value)} ${knob.unit}`;
    },
  };
}

/** A whole number moves by 1, and any other to its next usual value. @param {Knob} knob @param {number} now @param {number} direction */
function stepped({ type, minimum = 0, maximum = Infinity, stops = [] }, now, direction) {
  if (!Number.isFinite(now)) return undefined;
  if (type === "integer") return Math.min(maximum, Math.max(minimum, now + direction));
  return (direction > 0 ? stops.find((stop) => stop > now) : stops.findLast((stop) => stop < now)) ?? now;
}
