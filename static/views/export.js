/** The present setting as a framework's arguments, with what they leave out. */

import { call, patiently } from "../api.js";
import { element } from "../dom.js";
import { download, fileName } from "../download.js";
import { copy } from "../sharing.js";
import { table } from "../tables.js";

export const styled = true;

const FRAMEWORKS = { verl: "verl", "nemo-rl": "NeMo RL", miles: "Miles" };

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  let exported = null;
  let asked = null;

  const options = Object.entries(FRAMEWORKS).map(([value, label]) => element("option", { value }, label));
  const framework = element("select", { onchange: chooseFramework }, ...options);
  // Not kept in the link: a command that someone will run should hold no text of a stranger's.
  const modelPath = element("input", { placeholder: "Its name on the Hub", autocomplete: "off", spellcheck: false, oninput: update });
  const copied = element("span", { class: "detail", role: "status" });
  const copyButton = element("button", { class: "primary", onclick: copyCommand }, "Copy command");
  const save = (text, extension, type, content) => {
    const onclick = () => download(fileName(framework.value, extension), content(), type);
    return element("button", { class: "quiet", "aria-label": `Export as ${text}`, onclick }, text);
  };
  const saves = element(
    "span",
    { class: "saves" },
    save("Script", "sh", "text/x-shellscript", () => `#!/bin/sh\n${exported.command} \\\n  "$@"\n`),
    save("JSON", "json", "application/json", () => JSON.stringify(exported, null, 2)),
  );
  const problem = element("p", { class: "problem", role: "alert" });
  const answer = element("div", { class: "columns export result" });
  root.append(
    element(
      "div",
      { class: "toolbar" },
      element("label", {}, "Framework", framework),
      element("label", {}, "Checkpoint", modelPath),
      copyButton,
      copied,
      saves,
    ),
    problem,
    answer,
  );
  show(null);

  function chooseFramework() {
    page.setOption("export.to", framework.value);
    update();
  }

  async function copyCommand() {
    copied.textContent = (await copy(exported.command)) ? "Copied." : "Select the text, and copy it.";
  }

  async function update() {
    const option = page.option("export.to");
    framework.value = Object.hasOwn(FRAMEWORKS, option) ? option : "verl";
    const [path, body] = [`export/${framework.value}`, { ...page.body(), model_path: modelPath.value.trim() }];
    const mine = JSON.stringify([path, body]);
    if (mine === asked) return;
    asked = mine;
    const outcome = await patiently(() => call(path, body)).catch((refusal) => refusal);
    if (mine !== asked) return;
    const isRefused = outcome instanceof Error;
    problem.textContent = isRefused ? outcome.message : "";
    show(isRefused ? null : outcome);
  }

  function show(next) {
    exported = next;
    copied.textContent = "";
    copyButton.disabled = saves.hidden = !exported;
    answer.replaceChildren(...(exported ? [commandOf(exported), caveatsOf(exported)] : []));
  }

  return { update, needsNoResult: true }; // A run too large to simulate can still be exported.
}

function commandOf({ command, framework, repository, commit }) {
  const note = `Read from the source of ${repository} at commit ${commit}, and not run. Later versions may rename keys.`;
  return element(
    "div",
    { class: "stack" },
    element("h2", {}, `Arguments for ${framework}`),
    element("pre", { id: "export-command", class: "scroll", tabindex: 0, role: "group", "aria-label": "Command" }, command),
    element("p", { class: "detail" }, note),
  );
}

function caveatsOf({ warnings, reasons, framework }) {
  const rows = Object.entries(reasons).map(([knob, reason]) => [element("code", {}, knob), reason]);
  const title = `What ${framework} can't express`;
  return element(
    "div",
    { class: "stack" },
    ...(warnings.length ? [element("h2", {}, "Before you run it")] : []),
    ...warnings.map((warning) => element("p", { class: "warning" }, warning)),
    element("h2", {}, title),
    table(title, [["Knob", "Why"], ...rows]),
  );
}
