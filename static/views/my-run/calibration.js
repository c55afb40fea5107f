/** Measuring a profile on the serving machine, the layers that it would keep in BF16, and its plots. */

import { call } from "../../lib/api.js";
import { element, quietButton, segments, setText } from "../../lib/dom.js";
import { saveJson } from "../../lib/download.js";
import { whole } from "../../lib/format.js";
import { sameKnobs } from "../../lib/knobs.js";
import { chart } from "../../lib/plot.js";
import { detail, section } from "../../lib/sections.js";
import { jobPanel } from "./calibration-job.js";
import { layersPanel } from "./layers.js";
import { FIGURES, measurementsOf } from "./profile-charts.js";

/** @import { Json, Page } from "../../lib/types.js" */

/** @param {Page} page */
export const calibrationPanels = (page) => [jobPanel(page), layersPanel(page), { node: profileSection(page) }];

/** @param {Page} page */
function profileSection(page) {
  const formats = page.schema.knobs.find(({ name }) => name === "rollout_format")?.choice_labels ?? {};
  const [source, missing] = [element("span"), element("p", { class: "warning" })];
  const figures = FIGURES.map((figure) => {
    const keys = Object.keys(figure.choices ?? { only: "" });
    const choose = (/** @type {string} */ key) => ((part.chosen = key), shown.redraw());
    const choice = figure.choices && segments(`${figure.title}, what to show`, figure.choices, choose);
    choice?.show(keys[0]);
    const note = detail();
    const plot = chart(figure.title, { height: 248, note, controls: choice ? [choice.node] : [] });
    const part = { ...figure, keys, chosen: keys[0], note, plot };
    return part;
  });

  /** @param {Json} profile */
  function draw(profile) {
    const measured = measurementsOf(profile, formats);
    const { model, tokens, prompts, device } = profile.source;
    setText(source, `${model}: ${whole(tokens)} tokens after ${prompts}, on ${device}`);
    for (const { build, keys, chosen, note, plot } of figures) {
      plot.node.hidden = !keys.some((key) => build(measured, key).traces.length);
      if (plot.node.hidden) continue;
      const { traces, layout, caption } = build(measured, chosen);
      setText(note, traces.length ? caption : "This profile has no such measurement.");
      plot.draw(traces.length ? traces : [{ x: [], y: [] }], { showlegend: true, ...layout });
    }
    const absent = figures.filter(({ plot }) => plot.node.hidden).map(({ title }) => title);
    const why = profile.details
      ? "A full calibration measures all."
      : "Links leave out a profile's details: drop its file to see them.";
    setText(missing, absent.length ? `Not in this profile: ${absent.join("; ")}. ${why}` : "");
  }

  const save = quietButton("Save the profile", () => saveJson("profile", shown.value));
  const plots = element("div", { class: "columns" }, ...figures.map(({ plot }) => plot.node));
  /** @type {import("../../lib/types.js").AnswerView<Json>} */
  const shown = page.answer({
    name: "profile",
    standalone: true,
    input: () => [page.state.packedProfile, Boolean(page.state.profile?.details)],
    async ask(_, { signal }) {
      const own = page.state.profile;
      const shipped = await call("calibration/shipped", undefined, signal);
      // A link to a fit of the shipped profile has lost the details, which still hold.
      return {
        ...(own ?? shipped),
        details: own?.details ?? (!own || sameKnobs(own.terms, shipped.terms) ? shipped.details : null),
      };
    },
    body: element("div", { class: "stack" }, element("div", { class: "toolbar" }, source, save), missing, plots),
    draw,
  });
  return section("Profile in use", shown.node);
}
