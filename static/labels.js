/** Knobs' values in a few words. */

/** @param {Map<string, object>} knobs The schema's, by name. @param {() => import("./address.js").State} present */
export function knobLabels(knobs, present) {
  /** The names of the user's own model or GPU, by the value that chooses each. */
  function ownChoices(name) {
    const custom = present().knobs[`custom_${name}`];
    return { custom: custom && (custom.name || "Your own"), local: present().profile?.gpu?.name };
  }

  function labelOf(name, value) {
    const knob = knobs.get(name);
    if (knob.own_choices?.[value]) return ownChoices(name)[value] ?? knob.own_choices[value];
    if (knob.type === "object") return value ? (value.name ?? knob.label) : `no ${knob.label.toLowerCase()}`;
    return knob.choice_labels?.[value] ?? `${knob.label.toLowerCase()} ${value}`;
  }

  function offer(fix) {
    const labels = Object.entries(fix).map(([name, value]) => labelOf(name, value));
    return `Try ${[...new Set(labels)].join(", ")}`;
  }
  return { ownChoices, labelOf, offer };
}
