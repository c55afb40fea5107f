/** A form for a knob whose value is a table, built from its fields in the schema. The server reads what is typed. */

import { call, Refusal } from "../../lib/api.js";
import { element } from "../../lib/dom.js";
import { spell } from "../../lib/format.js";
import { fingerprint } from "../../lib/knobs.js";

/** @import { Json, Knob, Page } from "../../lib/types.js" */

/** @param {Page} page @param {string} knob @param {string} action The button's text. @param {(table: Json) => void} use */
export function tableForm(page, knob, action, use) {
  const fields = page.schema.knobs.find(({ name }) => name === knob)?.fields ?? [];
  /** @type {Map<string, HTMLInputElement>} */
  const inputs = new Map();
  const problem = element("p", { class: "problem", role: "alert" });
  const rows = fields.map((field) => {
    const id = `${knob}-${field.name}`;
    const kind = field.type === "boolean" ? { type: "checkbox" } : { type: "text", placeholder: placeholder(field) };
    const properties = { id, class: field.type, "aria-describedby": `${id}-help`, "aria-required": field.required };
    const input = element("input", { ...properties, ...kind });
    inputs.set(field.name, input);
    return element(
      "div",
      { class: "field" },
      element("label", { for: id, title: `${knob}.${field.name}` }, field.label),
      element("span", { class: "unit" }, field.unit ?? ""),
      input,
      element("p", { class: "detail", id: `${id}-help` }, field.help),
    );
  });

  /** @param {Event} event */
  async function onsubmit(event) {
    event.preventDefault();
    const typed = [...inputs].map(([name, input]) => [
      name,
      input.type === "checkbox" ? input.checked : input.value.trim() || null,
    ]);
    try {
      const { config } = await call("knobs", { [knob]: Object.fromEntries(typed) });
      mark("");
      use(config[knob]);
    } catch (error) {
      mark(Refusal.from(error).message);
    }
  }

  /** A message names fields as links do. Here they have labels, and the first one named takes the focus. @param {string} message */
  function mark(message) {
    /** @type {string[]} */
    const named = [];
    /** @param {string} word @param {string} name */
    function withLabel(word, name) {
      const field = fields.find((each) => each.name === name);
      if (!field || (word === name && !name.includes("_") && !message.includes(" lacks "))) return word;
      named.push(name);
      return field.label;
    }
    const text = message.replace(new RegExp(`^${knob} `), "This ");
    problem.textContent = text.replace(new RegExp(`(?:${knob}\\.)?(\\w+)`, "g"), withLabel);
    for (const [name, input] of inputs) input.ariaInvalid = String(named.includes(name));
    inputs.get(named[0])?.focus();
  }

  /** @param {Json} table */
  function fill(table) {
    mark("");
    for (const [name, input] of inputs) {
      const value = table?.[name] ?? "";
      if (input.type === "checkbox") input.checked = Boolean(value);
      else input.value = spell(value);
    }
  }

  let shown = "";
  return {
    node: element(
      "form",
      { class: "stack", onsubmit },
      ...rows,
      problem,
      element("div", {}, element("button", {}, action)),
    ),
    fill,
    /** What is half typed stays, until the table itself changes. */
    update() {
      const table = page.state.knobs[knob] ?? null;
      if (shown !== (shown = fingerprint(table))) fill(table);
    },
  };
}

/** @param {Knob & {required: boolean}} field */
function placeholder({ required, follows, default: usual }) {
  if (required) return "needed";
  return follows ? "auto" : spell(usual || "none");
}
