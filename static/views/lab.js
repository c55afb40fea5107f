/** Real RL runs of a tiny model, beside what the simulator says of the same setting. */

import { call, patiently } from "../api.js";
import { element, palette, radios } from "../dom.js";
import { spell } from "../format.js";
import { chart } from "../plot.js";
import { MEASURES, agreementChart, curveChart } from "./lab-charts.js";
import { runPanel } from "./lab-run.js";
import { describeSetting, groupTable } from "./lab-study.js";

export const styled = true;

const OWN = "your knobs";
const FIRST_SHOWN = "lag 16, rate 3e-4";

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  const waiting = element("p", { class: "detail" }, "Simulating the study's settings…");
  root.append(waiting);
  const building = Promise.all(["lab", "lab/run"].map((path) => patiently(() => call(path)))).then(
    ([study, terms]) => build(root, page, study, terms),
    (error) => root.replaceChildren(element("p", { class: "problem", role: "alert" }, error.message)),
  );
  return { update: async () => (await building)?.(), needsNoResult: true };
}

/** Returns the view's update. */
function build(root, page, study, terms) {
  const byName = new Map(study.settings.map((setting) => [setting.name, setting]));
  /** The latest run from this page, by the name of its setting. @type {Map<string, import("./lab-run.js").Run>} */
  const runs = new Map();
  const groups = Map.groupBy(study.settings, ({ group }) => group);
  const option = ({ name }) => element("option", { value: name }, name);
  const ownOption = option({ name: OWN });
  const picker = element(
    "select",
    { onchange: () => pick(picker.value) },
    ...[...groups].map(([label, settings]) => element("optgroup", { label }, ...settings.map(option))),
  );
  const knobsShown = () => byName.get(picker.value)?.knobs ?? runs.get(OWN).knobs;
  const running = runPanel(page, terms, {
    choices: [
      { label: "Run this setting", take: () => [picker.value, knobsShown()] },
      { label: "Run your knobs", take: () => [OWN, page.state.knobs] },
    ],
    onStart(name, run) {
      runs.set(name, run);
      if (name === OWN) picker.prepend(ownOption);
      pick(name);
    },
    onCurves: (name) => name === picker.value && drawCurves(),
  });

  const measure = radios("Second curve", MEASURES, () => {
    page.setOption("lab.measure", measure.value());
    drawCurves();
  });
  const [finding, command, measureNote] = [element("p"), element("code"), element("p", { class: "detail" })];
  const [groupHeading, groupRows] = [element("h2"), element("div")];
  const groupSection = element("section", { class: "stack" }, groupHeading, groupRows);
  const reward = chart("Reward in the lab", {
    height: 264,
    note: `Each point is a mean of ${terms.window_steps} steps. The study's band spans its seeds, and the simulator's 80% of its runs.`,
  });
  const second = chart("Diagnostics", { height: 264, note: measureNote, controls: [measure.node] });
  const agreement = chart("Final reward, predicted against measured", {
    height: 320,
    note: "Bars span the seeds. A click on a point picks its setting.",
  });
  agreement.onClick(({ customdata }) => pick(study.settings[customdata].name));
  const adopt = element("button", { class: "quiet", onclick: () => page.load(knobsShown()) }, "Use these knobs");
  root.replaceChildren(
    element("div", { class: "stack" }, ...introduce(study)),
    element("div", { class: "toolbar" }, element("label", {}, "Setting", picker), ...running.controls),
    element("div", { class: "stack" }, finding, element("p", { class: "detail" }, command, " ", adopt), ...running.notes),
    element("div", { class: "columns" }, reward.node, second.node),
    element("div", { class: "columns ruled" }, agreement.node, groupSection),
  );

  function pick(name) {
    picker.value = name;
    page.setOption("lab.setting", name);
    return draw();
  }

  const appearance = () => [picker.value, measure.value(), palette()("page")].join();
  let drawn;

  function drawCurves() {
    drawn = appearance();
    const [setting, run] = [byName.get(picker.value), runs.get(picker.value)];
    const sources = { study: setting?.curves, simulated: setting?.simulated ?? run.simulated, live: run?.curves };
    const name = measure.value();
    measureNote.textContent = name === "kl" ? "The simulator's KL is before any drift builds up." : "The simulator has no curve for this.";
    const colour = palette();
    return Promise.all([reward.draw(...curveChart("reward", sources, colour)), second.draw(...curveChart(name, sources, colour))]);
  }

  function draw() {
    const setting = byName.get(picker.value);
    finding.textContent = setting ? describeSetting(setting) : "A run of your knobs, which the study doesn't have.";
    command.textContent = commandFor(knobsShown());
    if (setting && groupHeading.textContent !== setting.group) {
      groupHeading.textContent = setting.group;
      groupRows.replaceChildren(groupTable(groups.get(setting.group), pick));
    }
    for (const button of groupRows.querySelectorAll("button")) button.ariaPressed = button.value === picker.value;
    return Promise.all([drawCurves(), agreement.draw(...agreementChart(study.settings, setting, palette()))]);
  }

  return function update() {
    running.explain();
    const names = [page.option("lab.setting"), FIRST_SHOWN, study.settings[0].name];
    picker.value = names.find((name) => byName.has(name) || runs.has(name));
    const wanted = page.option("lab.measure");
    measure.node.querySelector(Object.hasOwn(MEASURES, wanted ?? "") ? `[value="${wanted}"]` : "input").checked = true;
    if (appearance() !== drawn) draw();
  };
}

function introduce({ settings, rank_correlation: correlation, command, hardware }) {
  const heldOut = settings.filter((setting) => setting.held_out).length;
  const seeds = settings[0].seeds.final_reward.length;
  return [
    element(
      "p",
      { class: "lead" },
      `On the ${heldOut} settings that its fit never saw, the simulator's final reward has a rank correlation ` +
        `of ${correlation.toFixed(2)} with the measured one. The right order would give 1, and chance 0.`,
    ),
    element(
      "p",
      { class: "detail" },
      "A two-layer mixture of experts learns to sort digits by GRPO, from weights that really lag and are really quantized. " +
        "So small a model tests the simulator's shape, not its thresholds for a large one. " +
        "We chose that shape with all settings in view, which flatters the correlation. " +
        `${settings.length} settings, ${seeds} seeds each, by `,
      element("code", {}, command),
      ` on ${hardware}.`,
    ),
  ];
}

/** A model, a GPU or lengths of one's own don't fit on a command line, so those runs go by the page's link. */
function commandFor(knobs) {
  const entries = Object.entries(knobs);
  if (entries.some(([, value]) => typeof value === "object")) return "halfbyte lab LINK";
  return ["halfbyte lab", ...entries.map(([name, value]) => `--set ${name}=${spell(value)}`)].join(" ");
}
