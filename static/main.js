/** Data flows one way: control, state, request, render. */

import { fetchSchema, readLink, readProfile, simulator } from "./api.js";
import { drawCharts } from "./charts.js";
import { byId } from "./dom.js";
import { describeChanges } from "./format.js";
import { showBusy, showHeadline, showNotice, showProblem } from "./headline.js";
import { linkQuery, without } from "./link.js";
import { buildPanel } from "./panel.js";
import { enableProfiles, showProfile } from "./profile.js";
import { buildScenarios } from "./scenarios.js";
import { enableSharing } from "./sharing.js";
import { openTable } from "./tables.js";
import { drawTimeline } from "./timeline.js";

const schema = await fetchSchema().catch((refusal) => {
  showProblem(refusal.message, { label: "Reload", act: () => location.reload() });
  throw refusal;
});
const knobsByName = new Map(schema.knobs.map((knob) => [knob.name, knob]));

/** What a link carries. `knobs` has only those that were set. */
let state = { knobs: {}, profile: null, packedProfile: null };
/** The last good result, and why the present state has none, if so. */
let result = null;
let refusal = null;
let drawing = Promise.resolve();

const updatePanel = buildPanel(byId("knobs"), schema.knobs, change);
const markScenario = buildScenarios(byId("scenarios"), schema.scenarios, (knobs) => commit({ knobs }));
const request = simulator({ onResult, onRefusal, onBusy: showBusy });

/** @type {import("./controls.js").Change} */
function change(changes) {
  // A knob that follows others stays set even at its default, or it would move again.
  const isSet = ([name, value]) =>
    value !== undefined && (knobsByName.get(name).follows || value !== knobsByName.get(name).default);
  commit({ knobs: Object.fromEntries(Object.entries({ ...state.knobs, ...changes }).filter(isSet)) });
}

function commit(changes) {
  state = { ...state, ...changes };
  request({ ...state.knobs, profile: state.profile });
  showNotice(null);
  showState();
  history.replaceState(null, "", linkQuery(schema, state.knobs, state.packedProfile));
}

function showState() {
  updatePanel({
    value: (name) => state.knobs[name] ?? leftOut(knobsByName.get(name)),
    isSet: (name) => name in state.knobs,
    offer,
    inactive: result?.inactive_knobs ?? {},
    refusal,
  });
  markScenario(state.knobs);
  byId("reset-profile").hidden = state.profile === null;
}

function leftOut(knob) {
  const filled = refusal?.config ?? result?.config;
  return knob.follows && filled ? filled[knob.name] : knob.default;
}

function labelOf(name, value) {
  const knob = knobsByName.get(name);
  return knob.choice_labels?.[value] ?? `${knob.label.toLowerCase()} ${value}`;
}

function offer(fix) {
  const labels = Object.entries(fix).map(([name, value]) => labelOf(name, value));
  return `Try ${[...new Set(labels)].join(", ")}`;
}

function onResult(answer) {
  [result, refusal] = [answer, null];
  byId("results").classList.remove("outdated");
  showProblem(null);
  showState();
  showHeadline(result, labelOf);
  showProfile(result.profile);
  return draw();
}

function onRefusal(error) {
  refusal = error;
  byId("results").classList.add("outdated");
  if (!result) byId("verdict").textContent = "No result yet.";
  showProblem(error.message, wayOut(error));
  showState();
}

function wayOut({ knob, fix, unreachable }) {
  if (unreachable) return { label: "Try again", act: () => commit({}) };
  if (Object.keys(fix).length) return { label: `Set ${describeChanges(fix)}`, act: () => change(fix) };
  return knob in state.knobs ? { label: `Reset ${knob}`, act: () => change({ [knob]: undefined }) } : null;
}

/** Plotly finishes a frame later, so drawings take turns, or an older one could land last. */
function draw() {
  const paint = () => {
    drawTimeline(result);
    return drawCharts(result, byId("reward-axis").querySelector(":checked").value);
  };
  if (result) drawing = drawing.then(paint, paint);
  return drawing;
}

async function openLink(link) {
  try {
    const { config, profile, packed_profile: packedProfile, notice } = await readLink(link);
    commit({ knobs: config, profile, packedProfile });
    showNotice(notice);
    return true;
  } catch (error) {
    // A damaged link changes nothing, not even the address bar, and the defaults fill an empty page.
    if (!result) {
      await request({ profile: null });
      byId("results").classList.add("outdated");
    }
    const rest = error.knob && without(link, error.knob);
    showProblem(error.message, rest ? { label: "Open the link without it", act: () => openLink(rest) } : null);
    return false;
  }
}

async function useProfile(file) {
  try {
    const { profile = null, packed_profile: packedProfile = null } = file ? await readProfile(file) : {};
    commit({ profile, packedProfile });
  } catch (error) {
    showProblem(`${file.name}: ${error.message}`);
  }
}

enableSharing(openLink);
enableProfiles(useProfile);
byId("reward-axis").addEventListener("change", draw);
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", draw);
const resized = new ResizeObserver(draw);
resized.observe(byId("reward-chart"));
for (const button of document.querySelectorAll("[data-table]")) {
  button.addEventListener("click", () => result && openTable(button.dataset.table, result));
}
showState();
await openLink(location.search || "?");
