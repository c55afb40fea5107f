/** Your run: read a log, fit the model to it, and put the fitted profile to use. */

import { sameKnobs } from "../address.js";
import { call } from "../api.js";
import { element } from "../dom.js";
import { download } from "../download.js";
import { describeChanges } from "../format.js";
import { buildCharts } from "./fit-charts.js";
import { describeFactors, factorsOf, filesOf, findingsOf, metricsOf, summaryOf, whatIf } from "./fit-report.js";
import { readLogs } from "./fit-upload.js";

export const styled = true;

const INVITATION =
  "Set the knobs to describe a run of yours, then drop its log here. Several files of one run go together, and gzip works. " +
  "It reads verl, NeMo RL, Miles and slime, and CSV from Weights & Biases, TensorBoard or your own hand.";
const KEY = "Dots and thin lines are the log, broad lines the simulation with the present knobs, and dashed ones the unfitted model. A long log's lines are smoothed.";

/** @param {HTMLElement} root @param {import("../main.js").Page} page */
export function mount(root, page) {
  /** The last good fit, with what it needs to be redone or undone. */
  let last = null;
  let work = null;

  const button = (text, onclick, properties = {}) => element("button", { ...properties, onclick }, text);
  const picker = element("input", { type: "file", multiple: "", hidden: "", onchange: takePicked });
  const pick = button("Choose log files", () => picker.click(), { class: "primary" });
  const invitation = element("p", {}, INVITATION);
  const refit = button("Fit again with these knobs", () => fitAgain({}));
  const save = button("Save the profile", () => download("profile.json", JSON.stringify(page.state.profile, null, 2), "application/json"));
  const remove = button("Remove the fit", removeFit);
  const start = element("div", { class: "empty stack" }, invitation, element("div", { class: "toolbar" }, pick, refit, save, remove), picker);

  const bar = element("progress", { max: 1, "aria-label": "Progress" });
  const status = element("span", { role: "status" });
  const progress = element("div", { class: "toolbar", hidden: "" }, bar, status, button("Stop", () => work.abort()));
  const problem = element("p", { class: "problem", role: "alert" });
  const lead = element("p", { class: "lead", role: "status" });
  const standing = element("p");
  const findings = element("div", { class: "stack" });
  const charts = buildCharts();
  const [factors, details] = [element("div"), element("div", { class: "stack details" })];
  const curves = element("div", { class: "stack ruled" }, element("p", { class: "detail" }, KEY), charts.node);
  const outcome = element("div", { class: "stack outcome", hidden: "" }, findings, factors, curves, details);
  root.append(start, progress, problem, element("div", { class: "stack" }, lead, standing), outcome);

  function takePicked() {
    if (picker.files.length) drop([...picker.files]);
    picker.value = ""; // So that the same file, grown meanwhile, can be picked again.
  }

  /** @param {File[]} files @param {string} [run] */
  function drop(files, run) {
    const retry = (chosen) => drop(files, chosen);
    return attempt(retry, async (signal) => {
      const onProgress = (name, share) => showProgress(`Reading ${name}`, share);
      await fit(await readLogs(files, { run, signal, onProgress }), {}, signal);
    });
  }

  const fitAgain = (fix) => attempt(null, (signal) => fit(last.logs, fix, signal));

  /** A failure leaves the last fit as it was. New work stops the old. */
  async function attempt(retryWithRun, act) {
    work?.abort();
    const own = (work = new AbortController());
    problem.replaceChildren();
    try {
      await act(own.signal);
    } catch (error) {
      if (own.signal.aborted) return;
      if (!("status" in error)) throw error;
      const choices = (error.runs ?? []).map((run) => button(run, () => retryWithRun(run)));
      if (Object.keys(error.fix).length) choices.push(button(`Set ${describeChanges(error.fix)}`, () => page.change(error.fix)));
      problem.replaceChildren(error.message, ...choices.flatMap((choice) => [" ", choice]));
    } finally {
      if (own === work) progress.hidden = true;
      if (document.activeElement === document.body || !document.activeElement.checkVisibility()) pick.focus({ preventScroll: true });
    }
  }

  async function fit(logs, fix, signal) {
    showProgress("Fitting");
    const base = isInUse() ? last.base : page.state.profile;
    // What the last log supplied was never the user's choice, so this one may supply it anew.
    const stale = (last?.report.adopted ?? []).filter(({ knob, value }) => page.state.knobs[knob] === value);
    const changes = { ...Object.fromEntries(stale.map(({ knob }) => [knob, undefined])), ...fix };
    const report = await call("fit", { ...page.state.knobs, ...changes, profile: base, logs }, signal);
    page.change({ ...changes, ...Object.fromEntries(report.adopted.map(({ knob, value }) => [knob, value])) });
    last = { logs, report, base, knobs: page.state.knobs };
    await page.useProfile(report.profile);
    lead.textContent = summaryOf(report);
    findings.replaceChildren(...findingsOf(report, fitAgain));
    factors.replaceChildren(factorsOf(report));
    details.replaceChildren(metricsOf(report), filesOf(report));
  }

  function showProgress(text, share) {
    progress.hidden = false;
    if (status.textContent !== text) status.textContent = text; // A screen reader says each change.
    if (share === undefined) bar.removeAttribute("value");
    else bar.value = share;
  }

  const isInUse = () => last !== null && sameKnobs(page.state.profile?.fit ?? {}, last.report.profile.fit);

  function removeFit() {
    pick.focus();
    return page.useProfile(isInUse() && !last.base?.fit ? last.base : { ...page.state.profile, fit: undefined, run: undefined });
  }

  function standingOf(result) {
    const inUse = page.state.profile?.fit;
    if (!isInUse()) {
      const other = inUse ? `The profile in use was fitted to a log: ${describeFactors(inUse)}.` : "";
      return last ? `This fit is not in use. ${other}` : other;
    }
    if (!sameKnobs(page.state.knobs, last.knobs)) return whatIf(last.report, result);
    return "Every view now uses the fit, and links carry it. Move a knob to see what would change.";
  }

  return {
    drop,
    update(result) {
      start.classList.toggle("empty", !last);
      invitation.hidden = Boolean(last);
      refit.hidden = outcome.hidden = !last;
      save.hidden = remove.hidden = !page.state.profile?.fit;
      standing.textContent = standingOf(result);
      if (last) charts.draw(last.report, result);
    },
  };
}
