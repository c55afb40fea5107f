/** Data flows one way: control, state, request, render. */

import { addressOf, BLANK, sameKnobs } from "./address.js";
import { call, patiently, simulator } from "./api.js";
import { byId } from "./dom.js";
import { enableDrops } from "./drops.js";
import { describeChanges } from "./format.js";
import { showBusy, showHeadline, showLost, showNotice, showProblem } from "./headline.js";
import { enableUndo, record, remembered } from "./history.js";
import { knobLabels } from "./labels.js";
import { without } from "./link.js";
import { buildPanel } from "./panel.js";
import { enableProfiles, showProfile } from "./profile.js";
import { buildScenarios } from "./scenarios.js";
import { enableSharing } from "./sharing.js";
import { buildTabs, FIRST, VIEWS } from "./tabs.js";
import { buildTour } from "./tour.js";

const MAX_PINS = 4;

const schema = await patiently(() => call("schema"), showLost).catch((error) => {
  showProblem(error.message, { label: "Reload", act: () => location.reload() });
  throw error;
});
const knobsByName = new Map(schema.knobs.map((knob) => [knob.name, knob]));

let state = BLANK;
/** The last good result, and why the present state has none, if so. */
let result = null;
let refusal = null;
let isResultCurrent = false;
const labels = knobLabels(knobsByName, () => state);

/** All that a view may use. @typedef {typeof page} Page */
const page = {
  schema,
  maxPins: MAX_PINS,
  get state() {
    return state;
  },
  get result() {
    return result;
  },
  get refusal() {
    return refusal;
  },
  body: () => ({ ...state.knobs, profile: state.profile }),
  /** Merges knobs; undefined resets one. @type {import("./controls.js").Change} */
  change: (changes) => page.load({ ...state.knobs, ...changes }),
  /** Replaces all knobs. */
  load: (knobs) => commit({ knobs: onlySet(knobs) }),
  useProfile,
  pin,
  unpin: (index) => commit({ pins: state.pins.toSpliced(index, 1) }),
  openView: (name) => commit({ view: name === FIRST ? null : name }),
  option: (name) => (Object.hasOwn(state.options, name) ? state.options[name] : null),
  setOption,
  labelOf: labels.labelOf,
  /** A whole link to the first screen with these knobs, and the profile in use. */
  linkTo: (knobs) =>
    new URL(addressOf(schema, { ...BLANK, knobs: onlySet(knobs), packedProfile: state.packedProfile }), location.href)
      .href,
};

const updatePanel = buildPanel(byId("knobs"), schema.knobs, page.change);
const markScenario = buildScenarios(byId("scenarios"), schema, (knobs) => commit({ knobs, tour: null }));
const tabs = buildTabs(page);
const tour = buildTour(schema, (changes) => addressOf(schema, { ...state, ...changes }), commit);
const request = simulator({ onResult, onRefusal, onLost: showLost, onBusy: showBusy });

/** A knob that follows others stays set even at its default, or it would move again. */
function onlySet(knobs) {
  const isSet = ([name, value]) => {
    const knob = knobsByName.get(name);
    return value !== undefined && value !== null && (!knob || knob.follows || value !== knob.default);
  };
  return Object.fromEntries(Object.entries(knobs).filter(isSet));
}

/** @param {Partial<import("./address.js").State>} changes @param {{amend?: boolean}} [how] */
function commit(changes, { amend = false } = {}) {
  const needsResult = "knobs" in changes || "profile" in changes;
  state = { ...state, ...changes };
  isResultCurrent &&= !needsResult;
  record(state, addressOf(schema, state), amend);
  showNotice(null);
  showState();
  if (needsResult) ask();
  else tabs.update();
}

/** No result depends on a profile's details, so they needn't travel with each move of a slider. */
function ask() {
  return request({ ...state.knobs, profile: state.profile && { ...state.profile, details: undefined } });
}

/** False when all places are taken. */
function pin(knobs = state.knobs) {
  const pinned = onlySet(knobs);
  if (state.pins.some((other) => sameKnobs(other, pinned))) return true;
  const hasRoom = state.pins.length < MAX_PINS;
  if (hasRoom) commit({ pins: [...state.pins, pinned] });
  else showNotice(`Compare holds ${MAX_PINS} configurations. Remove one there to pin another.`);
  return hasRoom;
}

/** Null or empty text removes it. It adds no entry to the history, and causes no update. */
function setOption(name, text) {
  const options = Object.entries({ ...state.options, [name]: String(text ?? "") }).filter(([, value]) => value);
  state = { ...state, options: Object.fromEntries(options) };
  record(state, addressOf(schema, state), true);
}

function showState() {
  updatePanel({
    value: (name) => state.knobs[name] ?? leftOut(knobsByName.get(name)),
    isSet: (name) => name in state.knobs,
    ownChoices: labels.ownChoices,
    offer: labels.offer,
    inactive: result?.inactive_knobs ?? {},
    refusal,
  });
  markScenario(state.knobs);
  tour.show(state, isResultCurrent ? result : null);
  tabs.show(VIEWS.has(state.view) ? state.view : FIRST);
  byId("tab-compare").dataset.count = state.pins.length || "";
  byId("reset-profile").hidden = state.profile === null;
}

function leftOut(knob) {
  const filled = refusal?.config ?? result?.config;
  return knob.follows && filled ? filled[knob.name] : knob.default;
}

function onResult(answer, isCurrent) {
  [result, refusal, isResultCurrent] = [answer, null, isCurrent];
  if (result.model_revision !== schema.model_revision)
    showNotice("The server was updated. Reload the page: the link keeps your settings.");
  byId("results").classList.remove("outdated");
  showProblem(null);
  showState();
  showHeadline(result, labels.labelOf);
  showProfile(result.profile);
  return tabs.update();
}

function onRefusal(error) {
  refusal = error;
  byId("results").classList.add("outdated");
  if (!result) byId("verdict").textContent = "No result yet.";
  showProblem(error.message, wayOut(error));
  showState();
  tabs.update({ afterRefusal: true });
}

function wayOut({ knob, fix, status }) {
  if (Object.keys(fix).length) return { label: `Set ${describeChanges(fix)}`, act: () => page.change(fix) };
  if (knob in state.knobs) return { label: `Reset ${knob}`, act: () => page.change({ [knob]: undefined }) };
  return status === 422 ? null : { label: "Try again", act: ask };
}

async function openLink(link, how) {
  try {
    const answer = await patiently(() => call("link", link), showLost);
    const { config, packed_profile: packedProfile, view = null, tour: step = null, pins = [], options = {} } = answer;
    const knobs = (!Object.keys(config).length && tour.knobsAt(step)) || config; // So that `?tour=1` is enough.
    // A link leaves out a profile's details, but the history still has them after a reload.
    const { profile } = remembered()?.packedProfile === packedProfile ? remembered() : answer;
    commit({ knobs, profile, packedProfile, view, tour: step, pins, options }, how);
    showNotice(answer.notice);
    return true;
  } catch (error) {
    // A damaged link changes nothing, not even the address bar, and the defaults fill an empty page.
    if (!result) {
      await request({ profile: null });
      byId("results").classList.add("outdated");
    }
    const rest = error.knob && without(link, error.knob);
    showProblem(error.message, rest ? { label: "Open the link without it", act: () => openLink(rest, how) } : null);
    return false;
  }
}

/** @param {object|File|null} source Null is the shipped profile. @returns {Promise<boolean>} Whether it was good. */
async function useProfile(source) {
  try {
    const { profile = null, packed_profile: packedProfile = null } = source ? await call("profile", source) : {};
    // As on the command line, a saved fit opens on its run, unless there are knobs to keep.
    const opensRun = source instanceof File && profile.fit && profile.run && !Object.keys(state.knobs).length;
    commit({ profile, packedProfile, ...(opensRun && { knobs: profile.run.knobs }) });
    return true;
  } catch (error) {
    showProblem(`${source.name ?? "The profile"}: ${error.message}`);
    return false;
  }
}

async function takeFiles(files, kind) {
  if (kind === "profile") return useProfile(files[0]);
  if (kind === "model") page.openView("custom");
  else if (!(await tabs.openView())?.drop) page.openView("fit");
  return (await tabs.openView())?.drop?.(files);
}

const openAddress = () => openLink(location.search || "?", { amend: true });

enableSharing(openLink);
enableProfiles(useProfile);
enableDrops(takeFiles);
enableUndo((earlier) => (earlier ? commit(earlier, { amend: true }) : openAddress()));
matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => tabs.update());
addEventListener("resize", () => tabs.update());
// A view that stops its own request has nothing left to handle.
addEventListener("unhandledrejection", (event) => event.reason?.name === "AbortError" && event.preventDefault());
showState();
await openAddress();
