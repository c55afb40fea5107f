/** Fitting to a log. The report on show is always that of the fit in use, so Undo takes both back. */

import { call } from "../../lib/api.js";
import { element, fill, quietButton, setText } from "../../lib/dom.js";
import { download } from "../../lib/download.js";
import { fingerprint, omit, sameKnobs } from "../../lib/knobs.js";
import { detail, section } from "../../lib/sections.js";
import { fitCharts } from "./fit-charts.js";
import { alarmsOf, describeFactors, detailsOf, findingsOf, summaryOf, whatIf } from "./fit-report.js";
import { readLogs } from "./upload.js";

/** @import { Json, Knobs, Page } from "../../lib/types.js" */
/** @import { Taker, Task, Work } from "./drop-zone.js" */
/** @typedef {{logs: Json[], report: Json, knobs: Knobs}} Fit */

const APPLIED = "Every place uses the fit, and links carry it. Move a knob to see what would change.";
const INVITATION =
  "Set the knobs to describe a run, or drop its script, and then drop its log: verl, NeMo RL, Miles, slime, AReaL, TRL, " +
  "TensorBoard events or CSV. Several files of one run go together, and gzip works.";

/** @param {Page} page @param {Work} work */
export function fitPanel(page, work) {
  /** By the run that a profile records. @type {Map<string, Fit>} */
  const fits = new Map();
  /** @type {Fit | undefined} */
  let latest;
  const runKey = () => fingerprint(page.state.profile?.run ?? null);
  const inUse = () => fits.get(runKey());

  const [lead, findings, details] = [0, 1, 2].map(() => element("div", { class: "stack" }));
  const refit = element("button", { onclick: () => fitAgain({}) }, "Fit again with these knobs");
  const save = quietButton("Save the profile", () =>
    download("profile.json", JSON.stringify(page.state.profile, null, 2), "application/json"),
  );
  const remove = quietButton("Remove the fit", () =>
    work("Your fit", () => page.removeProfilePart("fit").then(() => "Removed. Undo brings it back.")),
  );
  const [standing, charts] = [element("p"), fitCharts()];
  const curves = page.showResult(element("div", { class: "stack" }, standing, charts.node), (result) => {
    const fit = inUse();
    if (!fit) return;
    setText(standing, sameKnobs(page.state.knobs, fit.knobs) ? APPLIED : whatIf(fit.report, result));
    charts.draw(fit.report, result);
  });
  const actions = element("div", { class: "toolbar" }, refit, save, remove);
  const node = section("Fit to a log", lead, findings, actions, curves.node, details);

  /** @param {Knobs} fix */
  function fitAgain(fix) {
    const logs = (inUse() ?? latest)?.logs ?? [];
    work(logs.map(({ name }) => name).join(", "), (task) => fitTo(logs, { ...task, fix: { ...fix, ...task.fix } }));
  }

  /** What the user learns of a run after its fit belongs in the fit, or it would count twice. @param {Knobs} facts */
  function describeRun(facts) {
    const fit = inUse();
    if (fit && sameKnobs(page.state.knobs, fit.knobs)) fitAgain(facts);
    else page.change(facts);
  }

  /** @param {Json[]} logs @param {Task} task */
  async function fitTo(logs, { fix, signal, progress }) {
    progress("Fitting");
    const before = page.state.knobs;
    const { profile } = page.state;
    // What the last log supplied was never the user's choice, so this one may supply it anew.
    const { adopted = [], knobs: logged = {} } = profile?.run ?? {};
    const supplied = adopted.filter((/** @type {string} */ name) => sameKnobs(before[name], logged[name]));
    const given = { ...omit(before, supplied), ...fix };
    const base = inUse() ? withoutFit(profile, inUse()?.logs === logs) : profile;
    const report = await call("fit", { ...given, profile: base, logs }, signal);

    const taken = Object.fromEntries(report.adopted.map((/** @type {Json} */ { knob, value }) => [knob, value]));
    const now = page.state.knobs;
    const moved = Object.keys({ ...before, ...now }).filter((name) => !sameKnobs(before[name], now[name]));
    const meanwhile = Object.fromEntries(moved.map((name) => [name, now[name]]));
    await page.addProfile(report.profile, { ...given, ...taken, ...meanwhile });
    latest = { logs, report, knobs: moved.length ? { ...given, ...taken } : page.state.knobs };
    fits.set(runKey(), latest);
    update();
    return "The model is fitted to it. Undo goes back.";
  }

  function update() {
    const [fit, factors] = [inUse(), page.state.profile?.fit];
    refit.hidden = !latest;
    save.hidden = remove.hidden = !factors;
    actions.hidden = !latest && !factors;
    curves.node.hidden = !fit;
    const key = [[...fits.values()].findIndex((each) => each === fit), fit?.report.files, factors, Boolean(latest)];
    fill(lead, key, () =>
      fit ? [...alarmsOf(fit.report), element("p", { class: "lead" }, summaryOf(fit.report))] : [withoutReport()],
    );
    fill(findings, key, () => (fit ? findingsOf(fit.report, fitAgain) : []));
    fill(details, key, () => (fit ? detailsOf(fit.report, factors) : []));
  }

  function withoutReport() {
    const factors = page.state.profile?.fit;
    if (!factors) return detail(latest ? "No fit is in use." : INVITATION);
    const text = `The profile in use was fitted to a log: ${describeFactors(factors)}. Drop the log to see its curves.`;
    return element("p", { class: "lead" }, text);
  }

  /** @type {Taker["take"]} */
  const take = async (items, task) =>
    fitTo(
      await readLogs(
        items.map(({ file }) => file),
        task,
      ),
      task,
    );
  return { node, update, take, describeRun };
}

/** A log that is fitted again tells its outcome again. @param {Json} profile @param {boolean} isSameLog */
function withoutFit({ run, outcomes, ...rest }, isSameLog) {
  const others = outcomes?.filter((/** @type {Json} */ { knobs }) => !(isSameLog && sameKnobs(knobs, run.knobs)));
  return { ...rest, fit: null, outcomes: others };
}
