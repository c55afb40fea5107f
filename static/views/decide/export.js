/** The present setting as a framework's command. What that would really run comes first. */

import { call } from "../../lib/api.js";
import { copy, element, quietButton } from "../../lib/dom.js";
import { download, fileName, saveJson } from "../../lib/download.js";
import { detail, saveButtons, warningsOf } from "../../lib/sections.js";
import { table } from "../../lib/tables.js";
import { heading } from "./candidates.js";
import { menuField } from "./fields.js";
import { knobLabel, valueText } from "./words.js";

/** @import { Json, Page } from "../../lib/types.js" */

const FRAMEWORKS = { verl: "verl", "nemo-rl": "NeMo RL", miles: "Miles" };
const SETTLE_MS = 150;

/** The one chosen, or else the setting's. @param {Page} page */
export function frameworkIn({ state }) {
  const names = [state.options["export.to"], state.knobs.framework];
  return names.find((name) => Object.hasOwn(FRAMEWORKS, name)) ?? "verl";
}

/** @param {Page} page */
export const frameworkField = (page) => menuField(page, "export.to", "Framework", FRAMEWORKS, () => frameworkIn(page));

/** @param {Page} page */
export function exportView(page) {
  const framework = frameworkField(page);
  // Not kept in the link: a command that someone will run should hold no text of a stranger's.
  const path = element("input", {
    class: "long",
    placeholder: "Its name on the Hub",
    autocomplete: "off",
    spellcheck: false,
  });
  const body = element("div", { class: "view" });
  const answer = page.answer({
    name: "export",
    input: () => ({ to: frameworkIn(page), setting: { ...page.body(), model_path: path.value.trim() } }),
    ask: ({ to, setting }, { signal }) => call(`export/${to}`, setting, signal),
    settleMs: SETTLE_MS,
    waiting: "Writing the command…",
    body,
    draw(/** @type {Json} */ exported, { to }) {
      const columns = element("div", { class: "columns" }, caveatsOf(page, exported), commandOf(exported, to));
      const differs = exported.warnings.includes(exported.verdict);
      body.replaceChildren(element("p", { class: "lead", "data-differs": differs }, exported.verdict), columns);
    },
  });
  path.addEventListener("input", answer.refresh);
  const bar = element("div", { class: "toolbar" }, framework.node, element("label", {}, "Checkpoint", path));
  return { nodes: [bar, answer.node], update: framework.update };
}

/** @param {Json} exported @param {string} to */
function commandOf(exported, to) {
  const { command, framework, repository, commit } = exported;
  const copied = element("span", { class: "detail", role: "status" });
  const onclick = async () =>
    (copied.textContent = (await copy(command)) ? "Copied." : "Select the text, and copy it.");
  const saves = saveButtons("Command", {
    Script: () => download(fileName(to, "sh"), `#!/bin/sh\n${command} \\\n  "$@"\n`, "text/x-shellscript"),
    JSON: () => saveJson(to, exported),
  });
  const note = `Read from the source of ${repository} at commit ${commit}, and not run. Later versions may rename keys.`;
  return element(
    "div",
    { class: "stack" },
    heading(`For ${framework}`, element("button", { class: "primary", onclick }, "Copy command"), copied, saves),
    element("pre", { id: "command", class: "scroll", tabindex: 0, role: "group", "aria-label": "Command" }, command),
    detail(note),
  );
}

/** @param {Page} page @param {Json} exported */
function caveatsOf(page, { verdict, differences, warnings, reasons, framework, as_exported: run }) {
  const changed = differences.map((/** @type {Json} */ { knob, asked, exported, reason }) => [
    knobLabel(page, knob),
    element("span", {}, `${valueText(page, knob, asked)} → `, element("b", {}, valueText(page, knob, exported))),
    reason,
  ]);
  const unsaid = Object.entries(reasons)
    .filter(([name]) => !differences.some((/** @type {Json} */ { knob }) => knob === name))
    .map(([name, reason]) => [knobLabel(page, name), reason]);
  const others = warnings.filter((/** @type {string} */ text) => text !== verdict);
  const load = quietButton("Load what will run", () => page.load(run.config));
  const cannot = `What ${framework} can't express`;
  const changes = table("What will run", [["Knob", "Change", "Why"], ...changed], { stacked: true });
  const parts = [
    changed.length && [heading("What will run", load), changes],
    others.length && [heading("Before you run it"), ...warningsOf(others)],
    unsaid.length && [heading(cannot), table(cannot, [["Knob", "Why"], ...unsaid])],
  ];
  const sections = parts.filter(Boolean).map((nodes) => element("div", { class: "stack" }, ...nodes));
  return element("div", { class: "view notes" }, ...sections);
}
