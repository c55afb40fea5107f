/** What a plan must meet: a deadline or a budget, on some types of GPU, at the user's prices. */

import { element, fill, quietButton } from "../../lib/dom.js";
import { choiceIn } from "../../lib/options.js";
import { listIn, menuField, textField } from "./fields.js";
import { knobNamed } from "./words.js";

/** @import { Knobs, Page } from "../../lib/types.js" */
/** @import { Field } from "./fields.js" */

const AIMS = { "": "Auto", cost: "Cost", gpus: "GPUs", time: "Time" };

/** @param {Page} page @param {Knobs} knobs @returns {string} */
export const gpuOf = (page, knobs) => knobs.gpu ?? knobNamed(page, "gpu").default;

/** The types of GPU to consider. With none named, it is the setting's. @param {Page} page @returns {string[]} */
function typesIn(page) {
  const named = listIn(page, "plan.gpus");
  return named.length ? named : [gpuOf(page, page.state.knobs)];
}

/** As the routes take it. @param {Page} page */
export function questionIn(page) {
  const { options } = page.state;
  const prices = typesIn(page)
    .map((gpu) => [gpu, options[`plan.price.${gpu}`]])
    .filter(([, price]) => price);
  return {
    deadline: options["plan.deadline"],
    budget: options["plan.budget"],
    confidence: options["plan.confidence"],
    minimize: choiceIn(page, "plan.minimize", AIMS) || undefined,
    max_gpus: options["plan.max_gpus"],
    begin: options["plan.begin"],
    gpu_types: listIn(page, "plan.gpus"),
    prices: Object.fromEntries(prices),
  };
}

/** @param {Page} page */
export function questionFields(page) {
  /** @param {string} name @param {string} label @param {string} placeholder @param {string} title */
  const field = (name, label, placeholder, title, size = "") =>
    textField(page, `plan.${name}`, label, { placeholder, title, class: size });
  return {
    first: [
      field("deadline", "Deadline", "none", "A duration such as 5d or 36h, or a date such as 2027-03-15", "wide"),
      field("budget", "Budget, $", "none", "Such as 20k. It needs a price."),
      field("confidence", "Confidence", "80%", "The chance of keeping to both"),
    ],
    more: [
      menuField(page, "plan.minimize", "Minimize", AIMS),
      field("max_gpus", "Most GPUs", "any", "The largest cluster to consider"),
      field("begin", "Begins", "next hour", "A date such as 2027-03-10 or 2027-03-10T09:00", "wide"),
    ],
  };
}

/** Each type of GPU, with its price. @param {Page} page @returns {Field} */
export function pricesField(page) {
  const knob = knobNamed(page, "gpu");
  const shown = () => typesIn(page);
  const isNamed = () => "plan.gpus" in page.state.options;
  const name = (/** @type {string[]} */ types) => page.setOption("plan.gpus", [...new Set(types)].join(","));
  const choices = Object.entries(knob.choice_labels ?? {}).filter(([gpu]) => !knob.own_choices?.[gpu]);
  const menu = element(
    "select",
    { "aria-label": "Add a type of GPU", onchange: () => name([...shown(), menu.value]) },
    element("option", { value: "" }, "Add a GPU type"),
    ...choices.map(([value, label]) => element("option", { value }, label)),
  );
  const list = element("span", { class: "prices" });
  /** @type {Field[]} */
  let fields = [];

  /** @param {string} gpu */
  function priceOf(gpu) {
    const label = page.labelOf("gpu", gpu);
    const field = textField(page, `plan.price.${gpu}`, `${label}, $/h`, {
      placeholder: "none",
      title: "Your price for a GPU-hour. Give one for every type, or for none.",
    });
    const remove = () => (menu.focus(), name(shown().filter((other) => other !== gpu)));
    const button = isNamed() ? quietButton("×", remove, `Leave out ${label}`) : "";
    return { ...field, node: element("span", { class: "price" }, field.node, button) };
  }

  function update() {
    menu.value = "";
    fill(list, [shown(), isNamed()], () => (fields = shown().map(priceOf)).map(({ node }) => node));
    for (const field of fields) field.update();
  }
  return { node: element("span", { class: "prices" }, list, menu), update };
}
