/** Measuring a profile on the serving machine, and plots of the profile in use. */

import { call, patiently } from "../api.js";
import { element, palette, radios } from "../dom.js";
import { download, fileName } from "../download.js";
import { chart } from "../plot.js";
import { FIGURES, measurementsOf } from "./calibration-charts.js";
import { jobPanel } from "./calibration-job.js";

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  const formats = page.schema.knobs.find(({ name }) => name === "rollout_format").choice_labels;
  let shipped, profile, drawn;

  const job = jobPanel(page);
  const source = element("span");
  const save = () => download(fileName("profile", "json"), JSON.stringify(profile, null, 2), "application/json");
  const heading = element(
    "div",
    { class: "toolbar ruled" },
    element("h2", {}, "Profile in use"),
    source,
    element("button", { class: "quiet", onclick: () => profile && save() }, "Download"),
  );
  const missing = element("p", { class: "warning" });
  const figures = FIGURES.map((figure) => {
    const note = element("p", { class: "detail" });
    const choice = figure.choices && radios(`${figure.title}, what to show`, figure.choices, () => draw());
    return {
      ...figure,
      choice,
      note,
      plot: chart(figure.title, { height: 248, note, controls: choice ? [choice.node] : [] }),
    };
  });
  root.append(
    job.node,
    heading,
    missing,
    element("div", { class: "columns" }, ...figures.map(({ plot }) => plot.node)),
  );

  function draw() {
    const measured = measurementsOf(profile, formats);
    const colour = palette();
    const absent = [];
    for (const { title, build, choices, choice, note, plot } of figures) {
      const hasAny = Object.keys(choices ?? { only: "" }).some((key) => build(measured, colour, key).traces.length);
      plot.node.hidden = !hasAny;
      if (!hasAny) {
        absent.push(title.toLowerCase());
        continue;
      }
      const { traces, layout, caption } = build(measured, colour, choice?.value());
      note.textContent = traces.length ? caption : "This profile has no such measurement.";
      plot.draw(traces, { showlegend: true, ...layout });
    }
    const why = profile.details
      ? "A full calibration measures all."
      : "Links leave out a profile's details: load its file to see them.";
    missing.textContent = absent.length ? `Not in this profile: ${absent.join("; ")}. ${why}` : "";
  }

  async function update() {
    job.show();
    shipped ??= await patiently(() => call("calibration/shipped"));
    const own = page.state.profile;
    const key = [own, palette()("page")];
    if (drawn?.every((part, index) => part === key[index])) return;
    drawn = key;
    // A link to a fit of the shipped profile has lost the details, which still hold.
    const isShipped = !own || Object.entries(shipped.terms).every(([term, value]) => own.terms[term] === value);
    profile = { ...(own ?? shipped), details: own?.details ?? (isShipped ? shipped.details : null) };
    const { model, tokens, prompts, device } = profile.source;
    source.textContent = `${model}: ${tokens.toLocaleString("en-US")} tokens after ${prompts}, on ${device}`;
    draw();
  }
  return { update, hide: job.hide, needsNoResult: true };
}
