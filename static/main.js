/** Wires the shell to the store, and opens the address. */

import { call, patiently, Refusal } from "./lib/api.js";
import { byId } from "./lib/dom.js";
import { describeChanges } from "./lib/format.js";
import { followStore } from "./shell/answers.js";
import { say, showProblem } from "./shell/banner.js";
import { enableGestures } from "./shell/gestures.js";
import { buildHeadline } from "./shell/headline.js";
import { enableUndo } from "./shell/history.js";
import { createPage } from "./shell/page.js";
import { buildPanel, foldKnobs } from "./shell/panel.js";
import { buildPlaces } from "./shell/places.js";
import { buildScenarios } from "./shell/scenarios.js";
import { enableSharing } from "./shell/sharing.js";
import { Store } from "./shell/store.js";
import { buildTour } from "./shell/tour.js";

/** @import { Problem } from "./shell/banner.js" */

const schema = await patiently(
  () => call("schema"),
  (refusal) => showProblem("link", { message: `${refusal.message} Trying again…` }),
).catch((error) => {
  showProblem("link", { message: Refusal.from(error).message, ways: { Reload: () => location.reload() } });
  throw error;
});

const store = new Store(schema, location.search);
const answers = followStore(store);
const { result } = answers;
const page = createPage(store, answers);
const openAddress = enableSharing(store);
const places = buildPlaces(page);
const drawings = [buildScenarios(page), buildTour(store), places.update];
enableUndo(store, openAddress);
enableGestures(places.drop);
buildPanel(store, result);
byId("skip").addEventListener("click", () => byId("main").focus());

let hadRoomForKnobs = true;
store.subscribe(({ amend }) => {
  if (!amend) say("");
  showProblem("action", null);
  if (store.hasSetting) showProblem("link", null);
  for (const draw of drawings) draw();
  const hasRoomForKnobs = document.body.dataset.place === "explore" && !store.state.tour;
  if (hasRoomForKnobs !== hadRoomForKnobs) foldKnobs(!hasRoomForKnobs);
  hadRoomForKnobs = hasRoomForKnobs;
});

let lastValue = result.value;
result.subscribe(() => {
  const { error, value } = result;
  showProblem("result", error && describe(error));
  if (value && value.model_revision !== schema.model_revision)
    say("The server was updated. Reload the page: the link keeps your settings.");
  if (value && value !== lastValue) places.update();
  lastValue = value;
});

/** @param {Refusal} refusal @returns {Problem} */
function describe({ message, knob, fix, isPassing, isFinal }) {
  if (isPassing) return { message: `${message} Your settings are kept, and the page goes on by itself.` };
  if (!isFinal) return { message, ways: { "Try again": () => result.start() } };
  if (Object.keys(fix).length) return { message, ways: { [`Set ${describeChanges(fix)}`]: () => page.change(fix) } };
  if (!knob || !(knob in store.state.knobs)) return { message };
  return { message, ways: { [`Reset ${knob}`]: () => page.change({ [knob]: undefined }) } };
}

await openAddress();
buildHeadline(page);
byId("main").ariaBusy = null;
