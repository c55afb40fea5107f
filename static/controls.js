/** One control per knob, built from its entry in the schema. */

import { call, patiently } from "./api.js";
import { element } from "./dom.js";
import { describeChanges, spell } from "./format.js";
import { showLost } from "./headline.js";

/**
 * @typedef {object} View What the controls show.
 * @property {(name: string) => any} value
 * @property {(name: string) => boolean} isSet
 * @property {(name: string) => Record<string, string>} ownChoices A loaded model's or GPU's label, by value.
 * @property {(fix: object) => string} offer A fix in a few words.
 * @property {Record<string, {reason: string, fix: object}>} inactive
 * @property {import("./api.js").Refusal|null} refusal
 *
 * @typedef {(changes: Record<string, any>) => void} Change Undefined resets a knob.
 * @typedef {{inline: Node[], below?: Node, show: (value: any, view: View) => void}} Widget
 */

/**
 * A labelled widget with its help, its reset, and a note for a refusal or for why it can't matter.
 * @param {{name: string, label: string, help: string, follows?: string|null}} knob
 * @param {Widget} widget
 * @param {{sets: string[], read: (view: View) => any, inactive?: (view: View) => any}} binding
 * @param {Change} change
 */
export function control(knob, widget, binding, change) {
  const cleared = Object.fromEntries(binding.sets.map((name) => [name, undefined]));
  const reset = { class: "quiet reset", "aria-label": `Reset ${knob.label}`, onclick: () => apply(cleared) };
  const help = knob.follows ? `${knob.help} Unless set: ${knob.follows}.` : knob.help;
  const note = element("p", { class: "note" });
  const node = element(
    "div",
    { class: "knob", "data-knob": knob.name },
    element(
      "div",
      { class: "row" },
      element("label", { class: "name", for: `knob-${knob.name}`, title: binding.sets.join(", ") }, knob.label),
      element("button", reset, "reset"),
      element("div", { class: "control" }, ...widget.inline),
    ),
    widget.below ?? "",
    element("p", { class: "help", id: `help-${knob.name}` }, help),
    note,
  );

  let shownNote;
  function update(/** @type {View} */ view) {
    widget.show(binding.read(view), view);
    const refused = view.refusal?.knob === knob.name;
    const inactive = binding.inactive ? binding.inactive(view) : view.inactive[binding.sets[0]];
    node.classList.toggle("changed", binding.sets.some(view.isSet));
    node.classList.toggle("inactive", Boolean(inactive));
    note.classList.toggle("refused", refused);

    const [text, fix] = refused ? [view.refusal.message, view.refusal.fix] : [inactive?.reason, inactive?.fix];
    // Rebuilding an unchanged note would take the button from under a click.
    const key = JSON.stringify([text, fix]);
    if (key === shownNote) return;
    shownNote = key;
    note.replaceChildren(...(text ? [`${text} `] : []));
    if (text && Object.keys(fix).length) note.append(fixButton(fix, refused ? "Apply" : view.offer(fix)));
  }

  function fixButton(fix, label) {
    return element(
      "button",
      { class: "quiet", title: `Set ${describeChanges(fix)}`, onclick: () => apply(fix) },
      label,
    );
  }

  /** The button that was used is about to vanish, so the focus moves to the knob. */
  function apply(changes) {
    change(changes);
    node.querySelector("input:not([type=text]), select")?.focus();
  }
  return { node, update };
}

/** @param {object} knob An entry of the schema. @param {Change} change */
export function knobControl(knob, change) {
  const set = (value) => change({ [knob.name]: value });
  const build = knob.choices ? menu : knob.type === "boolean" ? toggle : slider;
  return control(knob, build(knob, set), { sets: [knob.name], read: (view) => view.value(knob.name) }, change);
}

const identify = (knob) => ({ id: `knob-${knob.name}`, "aria-describedby": `help-${knob.name}` });

/** @returns {Widget} */
export function toggle(knob, set) {
  const onchange = () => set(box.checked);
  const box = element("input", { ...identify(knob), type: "checkbox", role: "switch", onchange });
  return { inline: [box], show: (value) => (box.checked = value) };
}

/** @returns {Widget} */
export function menu(knob, set) {
  const options = knob.choices.map((value) => element("option", { value }, knob.choice_labels[value]));
  const select = element("select", { ...identify(knob), onchange: () => set(select.value) }, ...options);
  const own = Object.keys(knob.own_choices ?? {}).map((value) => element("option", { value }));
  select.append(...own);
  function show(value, view) {
    for (const option of own) {
      const label = view.ownChoices(knob.name)[option.value];
      Object.assign(option, { text: label ?? knob.own_choices[option.value], hidden: !label, disabled: !label });
    }
    select.value = value;
  }
  return { inline: [select], show };
}

/** @returns {Widget} */
export function segments(knob, set) {
  const radios = knob.choices.map((value) =>
    element("input", { type: "radio", name: knob.name, value, onchange: () => set(value) }),
  );
  const labels = radios.map((radio) =>
    element("label", {}, radio, element("span", {}, knob.choice_labels[radio.value])),
  );
  const properties = { ...identify(knob), class: "segments", role: "radiogroup", "aria-label": knob.label };
  return {
    inline: [element("div", properties, ...labels)],
    show: (value) => radios.forEach((radio) => (radio.checked = radio.value === value)),
  };
}

/** The server is the one reader of 8k, 15% and the like. Text that it can't read is set as it is, and so refused. */
async function readNumber(name, text) {
  if (/^\d*$/.test(text)) return text ? Number(text) : undefined;
  return patiently(() => call("knobs", { [name]: text }), showLost).then(
    ({ config }) => config[name],
    () => text,
  );
}

/** A whole number moves by 1, and any other to its next usual value. */
function stepped(knob, now, direction) {
  if (!Number.isFinite(now)) return undefined;
  if (knob.type === "integer") return Math.min(knob.maximum, Math.max(knob.minimum, now + direction));
  return (direction > 0 ? knob.stops.find((stop) => stop > now) : knob.stops.findLast((stop) => stop < now)) ?? now;
}

/** A slider over the knob's usual values, and a field for any other. @returns {Widget} */
function slider(knob, set) {
  knob.stops ??= [];
  const setTyping = (typing) => field.toggleAttribute("data-typing", typing);
  const field = element("input", {
    ...identify(knob),
    type: "text",
    inputmode: "decimal",
    autocomplete: "off",
    oninput: () => setTyping(true),
    onblur: () => setTyping(false),
    onkeydown: (event) => {
      const direction = { ArrowUp: 1, ArrowDown: -1 }[event.key];
      if (!direction) return;
      event.preventDefault();
      setTyping(false);
      set(stepped(knob, Number(field.value), direction));
    },
    onchange: async () => {
      const text = field.value.trim();
      const value = await readNumber(knob.name, text);
      if (field.value.trim() === text) setTyping(false);
      set(value);
    },
  });
  const range = element("input", {
    type: "range",
    max: knob.stops.length - 1,
    "aria-label": `${knob.label} slider`,
    "aria-describedby": `help-${knob.name}`,
    oninput: () => set(knob.stops[range.value]),
  });
  function show(value) {
    if (!("typing" in field.dataset)) field.value = value === null ? "" : spell(value);
    if (typeof value === "string") return;
    const distances = knob.stops.map((stop) => Math.abs(stop - value));
    range.value = distances.indexOf(Math.min(...distances));
    range.setAttribute("aria-valuetext", `${value} ${knob.unit}`);
  }
  const unit = knob.unit ? [element("span", { class: "unit" }, knob.unit)] : [];
  return { inline: [...unit, field], below: knob.stops.length ? range : undefined, show };
}
