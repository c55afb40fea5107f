/** Starting, following, cancelling and applying a calibration. The server holds the job, so a reload finds it. */

import { call, patiently } from "../api.js";
import { element } from "../dom.js";

const POLL_MS = 700;
const LOST = "The server has restarted, which ended the calibration. Start it again to go on from where it was.";

const clock = (seconds) => `${Math.floor(seconds / 60)}:${String(Math.floor(seconds % 60)).padStart(2, "0")}`;
const isActive = (job) => ["running", "stopping"].includes(job?.state);

/** @param {import("../main.js").Page} page */
export function jobPanel(page) {
  let job = null;
  let isShown = false;
  let timer;
  let latest = 0;

  const model = element("select");
  const full = element("input", { type: "checkbox" });
  const act = () =>
    isActive(job)
      ? ask("calibration/cancel", {})
      : ask("calibration/start", { model: model.value || null, full: full.checked });
  const button = element("button", { onclick: act });
  const apply = element("button", { class: "primary", hidden: "", onclick: () => page.useProfile(job.profile) });
  const bar = element("progress", { "aria-label": "Calibration", hidden: "" });
  const stage = element("span", { class: "detail" });
  const form = element(
    "div",
    { class: "toolbar", hidden: "" },
    element("label", {}, "Model", model),
    element("label", {}, full, "Every format and correction"),
    button,
    apply,
    bar,
    stage,
  );
  const words = element("p", { class: "detail", role: "status" });
  const problem = element("p", { class: "problem", role: "alert" });

  /** Every route answers with the status. Only asking for it is safe to repeat. */
  async function ask(path, body) {
    const mine = ++latest;
    clearTimeout(timer);
    if (body) problem.textContent = "";
    try {
      const status = await (body ? call(path, body) : patiently(() => call(path)));
      if (mine === latest) render(status);
    } catch (error) {
      problem.textContent = error.message;
      if (body) return ask("calibration"); // Another tab may have started one.
    }
    if (mine === latest && isShown && isActive(job)) timer = setTimeout(ask, POLL_MS, "calibration");
  }

  function render(status) {
    const wasActive = isActive(job);
    job = status.job;
    if (job?.error || (wasActive && !job)) problem.textContent = job?.error ?? LOST;
    form.hidden = Boolean(status.refusal);
    const names = ["", ...status.models];
    if (JSON.stringify(names) !== JSON.stringify([...model.options].map(({ value }) => value))) {
      model.replaceChildren(...names.map((value) => element("option", { value }, value || status.default_model)));
    }
    if (job && (isActive(job) || !button.textContent)) [model.value, full.checked] = [job.model ?? "", job.full];
    model.disabled = full.disabled = isActive(job);
    button.textContent = isActive(job) ? "Cancel" : "Calibrate";
    button.className = job?.profile || isActive(job) ? "" : "primary";
    bar.hidden = !isActive(job);
    if (job?.total) bar.value = job.done / job.total;
    else bar.removeAttribute("value");
    stage.textContent = isActive(job) ? `${clock(job.elapsed_s)} · ${job.label}` : "";
    const text = status.refusal ?? describe(job);
    if (words.textContent !== text) words.textContent = text; // A screen reader would repeat it.
    showApply();
  }

  function showApply() {
    const terms = Object.entries(job?.profile?.terms ?? {});
    const isApplied = terms.every(([term, value]) => page.state.profile?.terms[term] === value);
    apply.hidden = !job?.profile;
    apply.textContent = isApplied ? "Applied" : "Apply the new profile";
    apply.setAttribute("aria-disabled", isApplied);
  }

  return {
    node: element("div", { class: "stack" }, form, words, problem),
    show() {
      if (!isShown) ask("calibration");
      isShown = true;
      showApply();
    },
    hide: () => (isShown = false),
  };
}

function describe(job) {
  if (job?.state === "running") return "Measuring. You can use the other views, or close this tab, meanwhile.";
  if (job?.state === "stopping") return "Stopping…";
  if (job?.state === "cancelled") return "Cancelled. The same calibration goes on from where it was.";
  if (job?.state === "done") return `Finished in ${clock(job.elapsed_s)}, and saved in ${job.folder}`;
  return (
    "Measures quantization error on the serving machine, and fetches the model if it must. On a CPU that takes minutes, " +
    "or about an hour for every format. It offers the models that the server was started with."
  );
}
