/** Real RL runs of a tiny model, beside what the simulator says of the same setting. */

import { call } from "../../lib/api.js";
import { element, fill, quietButton, setText } from "../../lib/dom.js";
import { spell } from "../../lib/format.js";
import { optionSwitch } from "../../lib/options.js";
import { chart } from "../../lib/plot.js";
import { detail } from "../../lib/sections.js";
import { agreementChart, curveChart, MEASURES } from "./lab-charts.js";
import { OWN, runPanel } from "./lab-run.js";
import { describeSetting, groupTable, introduce } from "./lab-study.js";

/** @import { Json, Knobs, Page } from "../../lib/types.js" */

const FIRST_SHOWN = "lag 16, rate 3e-4";

/** @param {Page} page */
export function labView(page) {
  /** @type {Json[]} */
  let settings = [];
  const pick = (/** @type {string} */ name) => page.setOption("lab.setting", name);
  const named = (/** @type {string} */ name) => settings.find((setting) => setting.name === name);
  const picker = element("select", { onchange: () => pick(picker.value) });
  const knobsShown = () => (named(picker.value) ?? runs.of(picker.value))?.knobs;
  const runs = runPanel(page, {
    picked: () => ({ name: picker.value, knobs: knobsShown() }),
    pick,
    onChange: () => redraw(),
  });

  const measure = optionSwitch(page, "lab.measure", "Second curve", MEASURES);
  const [intro, group] = [element("div", { class: "stack" }), element("div", { class: "stack" })];
  const [finding, command, rewardNote, measureNote] = [element("p"), element("code"), detail(), detail()];
  const reward = chart("Reward in the lab", { height: 248, note: rewardNote });
  const second = chart("Diagnostics", { height: 248, note: measureNote, controls: [measure.node] });
  const agreement = chart("Final reward, predicted against measured", {
    height: 300,
    note: "Bars span the seeds. A click on a point picks its setting.",
  });
  agreement.onClick(({ customdata }) => pick(customdata));
  const body = element(
    "div",
    { class: "view" },
    intro,
    element("div", { class: "toolbar" }, element("label", {}, "Setting", picker), ...runs.controls),
    element(
      "div",
      { class: "stack" },
      finding,
      detail(
        command,
        " ",
        quietButton("Use these knobs", () => page.load(knobsShown())),
      ),
      ...runs.notes,
    ),
    element("div", { class: "columns" }, reward.node, second.node),
    element("div", { class: "columns ruled" }, agreement.node, group),
  );
  const { node, redraw } = page.answer({
    name: "lab",
    standalone: true,
    waiting: "Simulating the study's settings…",
    options: ["lab.setting", "lab.measure"],
    input: () => "study",
    ask: (_, { signal }) => Promise.all(["lab", "lab/run"].map((path) => call(path, undefined, signal))),
    body,
    draw,
  });

  /** @param {Json[]} answers */
  function draw([study, terms]) {
    const wanted = page.state.options["lab.setting"];
    settings = study.settings;
    runs.allow(terms);
    const groups = Map.groupBy(settings, (setting) => setting.group);
    const option = (/** @type {Json} */ { name }) => element("option", { value: name }, name);
    fill(intro, "once", () => introduce(study));
    fill(picker, Boolean(runs.of(OWN)), () => [
      ...(runs.of(OWN) ? [option({ name: OWN })] : []),
      ...[...groups].map(([label, own]) => element("optgroup", { label }, ...own.map(option))),
    ]);
    picker.value = [wanted, FIRST_SHOWN].find((name) => named(name) ?? runs.of(name)) ?? settings[0].name;
    const [setting, run] = [named(picker.value), runs.of(picker.value)];
    setText(finding, setting ? describeSetting(setting) : "A run of the knobs below, which the study doesn't have.");
    setText(command, commandFor(knobsShown()));

    const shownGroup = (setting ?? settings[0]).group;
    fill(group, shownGroup, () => [element("h2", {}, shownGroup), groupTable(groups.get(shownGroup) ?? [], pick)]);
    for (const button of group.querySelectorAll("button")) button.ariaPressed = String(button.value === picker.value);

    const name = measure.read();
    const sources = { study: setting?.curves, simulated: setting?.simulated ?? run?.simulated, live: run?.curves };
    measure.update();
    setText(
      rewardNote,
      `Each point is a mean of ${terms.window_steps} steps. The study's band spans its seeds, and the simulator's 80% of its runs.`,
    );
    setText(measureNote, name === "kl" ? "" : "The simulator has no curve for this.");
    reward.draw(...curveChart("reward", sources));
    second.draw(...curveChart(name, sources));
    agreement.draw(...agreementChart(settings, setting));
  }
  return { nodes: [node], update: runs.update };
}

/** A model, a GPU or lengths of one's own don't fit on a command line, so those runs go by a link. @param {Knobs} knobs */
function commandFor(knobs) {
  const entries = Object.entries(knobs);
  if (entries.some(([, value]) => typeof value === "object")) return "halfbyte lab LINK";
  return ["halfbyte lab", ...entries.map(([name, value]) => `--set ${name}=${spell(value)}`)].join(" ");
}
