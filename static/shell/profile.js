/** Adding and removing the parts of a profile. The server combines them. */

import { call } from "../lib/api.js";
import { figure } from "../lib/format.js";
import { say } from "./banner.js";

/** @import { Json, Knobs, Result } from "../lib/types.js" */
/** @import { Store } from "./store.js" */

export const SHIPPED = { profile: null, packedProfile: null, profileParts: [] };

/** The state's fields, from an answer of the server's that holds a profile. @param {Json} answer */
export function profileIn({ profile, packed_profile: packedProfile, profile_parts: profileParts }) {
  return { profile, packedProfile, profileParts };
}

/** @param {Store} store @param {{source?: Json | File, knobs?: Knobs, remove?: string}} change */
export async function changeProfile(store, { source, knobs, remove }) {
  const add = source instanceof File ? (await call("profile", source)).profile : source;
  let before, answer;
  do {
    before = store.state.profile;
    answer = await call("profile/parts", { profile: before, add, remove });
  } while (before !== store.state.profile); // Another part came meanwhile.

  const bodies = [store.body(knobs)];
  store.commit({ ...profileIn(answer), knobs: knobs ?? store.state.knobs });
  const after = store.state;
  bodies.push(store.body());
  const lead = [remove ? `Your ${remove} is removed.` : answer.notice, remove && "Undo brings it back."];
  const words = lead.filter(Boolean).join(" ");
  say(words);
  Promise.all(bodies.map((body) => call("simulate", body))).then(
    ([old, now]) => store.state.knobs === after.knobs && say(`${words} ${describeEffect(old, now)}`),
    () => {}, // The result's own frame says why there are no figures.
  );
}

/** @param {Result} before @param {Result} after */
function describeEffect(before, after) {
  /** @type {Record<string, (result: Result) => string>} */
  const figures = {
    "step time": ({ summary }) => `${figure(summary.step_time_s)} s`,
    KL: ({ summary }) => figure(summary.kl),
    "collapse risk": ({ risk }) => risk.percent,
  };
  const changes = Object.entries(figures).map(([name, read]) => `${name} ${read(before)} → ${read(after)}`);
  return `Before and after: ${changes.join(", ")}.`;
}
