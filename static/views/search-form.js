/** What to search for, and the knobs to leave alone. All of it is kept in the link. */

import { call, patiently } from "../api.js";
import { element } from "../dom.js";
import { spell } from "../format.js";

const OBJECTIVES = { throughput: "Throughput", time_to_reward: "Time to a reward" };

/** @param {import("../main.js").Page} page @param {() => void} startOrCancel */
export async function searchForm(page, startOrCancel) {
  const { knobs, goal } = await patiently(() => call("search"));
  const keep = (name) => (event) => {
    page.setOption(`search.${name}`, event.target.value.trim());
    update();
  };
  const choices = Object.entries(OBJECTIVES).map(([value, label]) => element("option", { value }, label));
  const objective = element("select", { onchange: keep("objective") }, ...choices);
  const field = (name, placeholder) => element("input", { class: "share", inputmode: "decimal", placeholder, onchange: keep(name) });
  const [risk, target] = [field("risk", "auto"), field("target", "auto")];
  const targetLabel = element("label", {}, "Target reward", target);
  const button = element("button", { class: "primary" }, "Search");
  const bar = element("progress", { "aria-label": "Search progress", hidden: "" });
  const stage = element("span", { class: "detail" });

  const locks = knobs.map((name) => lock(page.schema.knobs.find((knob) => knob.name === name)));
  const locked = () => locks.filter(({ box }) => box.checked).map(({ knob }) => knob);
  const summary = element("summary");
  const onchange = () => {
    page.setOption("search.fix", locked().map(({ name }) => name).join(","));
    update();
  };
  const never = "The workload, the GPUs, the memory share, the optimizer and the learning rate never change.";
  const list = element("div", { class: "locks", role: "group", "aria-label": "Locks", onchange }, ...locks.map(({ node }) => node));

  function onsubmit(event) {
    event.preventDefault();
    startOrCancel();
  }
  const toolbar = element(
    "form",
    { class: "toolbar", onsubmit },
    element("label", {}, "Objective", objective),
    targetLabel,
    element("label", {}, "Risk limit", risk),
    button,
    bar,
    stage,
  );

  function update() {
    const option = (name) => page.option(`search.${name}`);
    objective.value = Object.hasOwn(OBJECTIVES, option("objective")) ? option("objective") : goal.objective;
    targetLabel.hidden = objective.value === "throughput";
    if (document.activeElement !== risk) risk.value = option("risk") ?? "";
    if (document.activeElement !== target) target.value = option("target") ?? "";
    const values = { ...page.result?.config, ...page.state.knobs };
    for (const { knob, box, value } of locks) {
      box.checked = (option("fix") ?? "").split(",").includes(knob.name);
      value.textContent = knob.name in values ? valueText(knob, values[knob.name]) : "";
    }
    summary.textContent = locked().length ? `Locked: ${locked().map(({ label }) => label).join(", ")}` : "Lock knobs";
  }
  update();

  return {
    knobs,
    node: element("div", { class: "stack" }, toolbar, element("details", {}, summary, list, element("p", { class: "detail" }, never))),
    update,
    /** The server reads the numbers, as 0.05 or as 5%. */
    request: () => ({
      objective: objective.value,
      max_risk: risk.value.trim() || null,
      target_reward: (!targetLabel.hidden && target.value.trim()) || null,
      fix: locked().map(({ name }) => name),
    }),
    /** @param {string|null} text Null when no search runs. @param {number} [share] */
    showProgress(text, share = 0) {
      button.textContent = text === null ? "Search" : "Cancel";
      stage.textContent = text ?? "";
      Object.assign(bar, { hidden: text === null, value: share });
    },
  };
}

function lock(knob) {
  const [box, value] = [element("input", { type: "checkbox" }), element("span", { class: "detail" })];
  return { knob, box, value, node: element("label", {}, box, `${knob.label} `, value) };
}

/** @param {object} knob From the schema. */
export function valueText(knob, value) {
  if (typeof value === "boolean") return value ? "on" : "off";
  return knob.choice_labels?.[value] ?? spell(value);
}
