/** The `Page` that the places get. lib/types.js describes it. */

import { call } from "../lib/api.js";
import { sameKnobs } from "../lib/knobs.js";
import { describeComparison } from "../lib/published.js";
import { say } from "./banner.js";
import { labelOf, pinName } from "./labels.js";
import { addressOf } from "./link.js";
import { changeProfile, SHIPPED } from "./profile.js";

/** @import { Page } from "../lib/types.js" */
/** @import { followStore } from "./answers.js" */
/** @import { Store } from "./store.js" */

const MAX_PINS = 4;

/** @param {Store} store @param {ReturnType<typeof followStore>} answers @returns {Page} */
export function createPage(store, { result, answer, showResult }) {
  /** @type {Page["pin"]} */
  function pin(knobs) {
    const { pins } = store.state;
    const pinned = store.onlySet(knobs ?? store.state.knobs);
    if (!knobs && (!store.hasSetting || result.error?.isFinal)) return say("A refused setting can't be pinned.");
    if (pins.some((other) => sameKnobs(other, pinned))) return say("That setting is pinned already.");
    if (pins.length >= MAX_PINS) return say(`There is room for ${MAX_PINS} pins. Remove one to pin another.`);
    store.commit({ pins: [...pins, pinned] });
    say(`Pinned as ${pinName(pins.length)}. Decide compares the pins.`);
  }

  /** @param {string} view Explore needs none in a link. */
  const viewing = (view) => ({ view: view === "explore" ? null : view });

  return {
    schema: store.schema,
    get state() {
      return store.state;
    },
    get result() {
      return result.value;
    },
    body: (knobs) => store.body(knobs),
    answer,
    showResult,
    change: (changes) => store.change(changes),
    load: (knobs, view) => store.commit({ knobs, tour: null, ...(view && viewing(view)) }),
    loadPublished(knobs, id) {
      const apart =
        store.state.profile && "It is another team's run, so it opens without your profile. Undo brings yours back.";
      store.commit({ knobs, view: null, tour: null, ...SHIPPED });
      const opened = store.state.knobs;
      say(apart ?? "");
      call(`evidence/case?${new URLSearchParams({ id })}`).then(
        (run) => store.state.knobs === opened && say(`${describeComparison(run)} ${apart ?? ""}`),
        () => {}, // The result's own frame says that the server is away.
      );
    },
    addProfile: (source, knobs) => changeProfile(store, { source, knobs }),
    removeProfilePart: (part) => changeProfile(store, { remove: part }),
    pin,
    unpin: (knobs) => store.commit({ pins: store.state.pins.filter((other) => !sameKnobs(other, knobs)) }),
    open: (view) => store.commit(viewing(view)),
    setOption(name, text) {
      const options = Object.entries({ ...store.state.options, [name]: text ?? "" }).filter(([, value]) => value);
      store.commit({ options: Object.fromEntries(options) }, { amend: true });
    },
    say,
    labelOf: (name, value) => labelOf(store, name, value),
    addressOf: (view) => addressOf(store.schema, { ...store.state, view }),
    linkTo(knobs, profile) {
      const packedProfile = profile === "shipped" ? null : store.state.packedProfile;
      return new URL(addressOf(store.schema, { knobs: store.onlySet(knobs), packedProfile }), location.href).href;
    },
  };
}
