/** Starting, following, cancelling and applying a calibration. The server holds the job, so a reload finds it. */

import { call, Refusal } from "../../lib/api.js";
import { element, fill, setText } from "../../lib/dom.js";
import { sameKnobs } from "../../lib/knobs.js";
import { section } from "../../lib/sections.js";

/** @import { Json, Page } from "../../lib/types.js" */

const POLL_MS = 700;
const LOST = "The server has restarted, which ended the calibration. Start it again to go on from where it was.";
const ABOUT =
  "Measures quantization error on the serving machine, and ranks the model's layers. On a CPU that takes minutes, " +
  "or about an hour for every format. The option --calibration-model of halfbyte serve offers your own model here.";

const clock = (/** @type {number} */ s) => `${Math.floor(s / 60)}:${String(Math.floor(s % 60)).padStart(2, "0")}`;
const isActive = (/** @type {Json} */ job) => ["running", "stopping"].includes(job?.state);

/** @param {Page} page */
export function jobPanel(page) {
  /** @type {Json} */
  let job = null;
  /** Each one outdates the status. */
  let commands = 0;
  let hadFocus = false;

  const model = element("select");
  const full = element("input", { type: "checkbox" });
  const button = element("button", { onclick: command });
  const apply = element("button", { class: "primary", onclick: () => attempt(page.addProfile(job.profile)) });
  const bar = element("progress", { "aria-label": "Calibration" });
  const stage = element("span", { class: "detail" });
  const labels = [element("label", {}, "Model", model), element("label", {}, full, "Every format and correction")];
  const form = element("div", { class: "toolbar" }, ...labels, button, apply, bar, stage);
  const words = element("p", { class: "detail", role: "status" });
  const problem = element("p", { class: "problem", role: "alert" });

  const status = page.answer({
    name: "calibration",
    standalone: true,
    input: () => commands,
    async ask(_, { signal, report }) {
      for (;;) {
        const now = await call("calibration", undefined, signal);
        if (!isActive(now.job)) return now;
        report(now);
        await new Promise((resolve) => setTimeout(resolve, POLL_MS));
      }
    },
    body: element("div", { class: "stack" }, form, words),
    draw,
  });
  // The frame takes the focus while its body is inert.
  status.subscribe(() => hadFocus && status.value && ((hadFocus = false), button.focus()));

  async function command() {
    const body = { model: model.value || null, full: full.checked };
    await attempt(isActive(job) ? call("calibration/cancel", {}) : call("calibration/start", body));
    hadFocus = document.activeElement === button;
    commands++;
    status.refresh();
  }

  /** @param {Promise<unknown>} change */
  function attempt(change) {
    setText(problem, "");
    return change.catch((error) => setText(problem, Refusal.from(error).message));
  }

  /** @param {Json} answer */
  function draw({ job: latest, refusal, models, default_model: usual }) {
    if (latest?.error || (isActive(job) && !latest)) setText(problem, latest?.error ?? LOST);
    job = latest;
    form.hidden = Boolean(refusal);
    fill(model, models, () => ["", ...models].map((value) => element("option", { value }, value || usual)));
    if (job && (isActive(job) || !button.textContent)) [model.value, full.checked] = [job.model ?? "", job.full];
    model.disabled = full.disabled = isActive(job);
    setText(button, isActive(job) ? "Cancel" : "Calibrate");
    bar.hidden = !isActive(job);
    if (job?.total) bar.value = job.done / job.total;
    else bar.removeAttribute("value");
    setText(stage, isActive(job) ? `${clock(job.elapsed_s)} · ${job.label}` : "");
    setText(words, refusal ?? describe(job));
    update();
  }

  function update() {
    const isApplied = sameKnobs(job?.profile?.terms, page.state.profile?.terms);
    apply.hidden = !job?.profile;
    setText(apply, isApplied ? "Applied" : "Apply the new profile");
    apply.ariaDisabled = String(isApplied);
  }
  return { node: section("Calibrate", status.node, problem), update };
}

/** @param {Json} job */
function describe(job) {
  if (job?.state === "running") return "Measuring. You can use the other places, or close this tab, meanwhile.";
  if (job?.state === "stopping") return "Stopping…";
  if (job?.state === "cancelled") return "Cancelled. The same calibration goes on from where it was.";
  return job?.state === "done" ? `Finished in ${clock(job.elapsed_s)}, and saved in ${job.folder}` : ABOUT;
}
