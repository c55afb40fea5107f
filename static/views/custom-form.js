/** A form for a knob whose value is a table, built from its fields in the schema. The server reads what is typed. */

import { call } from "../api.js";
import { element } from "../dom.js";
import { spell } from "../format.js";

/**
 * @param {{name: string, fields: object[]}} knob
 * @param {string} action The button's text.
 * @param {(table: object) => void} use
 */
export function tableForm(knob, action, use) {
  const inputs = new Map();
  const problem = element("p", { class: "problem", role: "alert" });
  const rows = knob.fields.map((field) => {
    const id = `${knob.name}-${field.name}`;
    const kind = field.type === "boolean" ? { type: "checkbox" } : { type: "text", placeholder: placeholder(field) };
    const input = element("input", { id, class: field.type, "aria-describedby": `${id}-help`, "aria-required": field.required, ...kind });
    inputs.set(field.name, input);
    return element(
      "div",
      { class: "field" },
      element("label", { for: id, title: `${knob.name}.${field.name}` }, field.label),
      element("span", { class: "unit" }, field.unit ?? ""),
      input,
      element("p", { class: "help", id: `${id}-help` }, field.help),
    );
  });

  async function onsubmit(event) {
    event.preventDefault();
    const typed = [...inputs].map(([name, input]) => [name, input.type === "checkbox" ? input.checked : input.value.trim() || null]);
    try {
      const { config } = await call("knobs", { [knob.name]: Object.fromEntries(typed) });
      mark(null);
      use(config[knob.name]);
    } catch (error) {
      mark(error);
    }
  }

  /** A message names fields as links do. Here they have labels, and the first one named takes the focus. */
  function mark(error) {
    const named = [];
    const withLabel = (word, name) => {
      const field = knob.fields.find((each) => each.name === name);
      if (!field || word === name && !name.includes("_") && !error.message.includes(" lacks ")) return word;
      named.push(name);
      return field.label;
    };
    const message = error?.message.replace(new RegExp(`^${knob.name} `), "This ") ?? "";
    problem.textContent = message.replace(new RegExp(`(?:${knob.name}\\.)?(\\w+)`, "g"), withLabel);
    for (const [name, input] of inputs) input.setAttribute("aria-invalid", named.includes(name));
    inputs.get(named[0])?.focus();
  }

  function fill(table) {
    mark(null);
    for (const [name, input] of inputs) {
      const value = table?.[name] ?? "";
      if (input.type === "checkbox") input.checked = Boolean(value);
      else input.value = spell(value);
    }
  }

  let shown;
  return {
    node: element("form", { class: "stack", onsubmit }, ...rows, problem, element("div", {}, element("button", {}, action))),
    fill,
    /** What is half typed stays, until the table itself changes. */
    show(table) {
      if (JSON.stringify(table) !== shown) fill(table);
      shown = JSON.stringify(table);
    },
  };
}

function placeholder({ required, follows, default: usual }) {
  if (required) return "needed";
  return follows ? "auto" : spell(usual || "none");
}
