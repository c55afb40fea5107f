/** What is done with each kind of file. The setting comes first, so that a log is fitted to all the rest. */

import { call } from "../../lib/api.js";

/** @import { Page } from "../../lib/types.js" */
/** @import { Taker } from "./drop-zone.js" */

/**
 * @param {Page} page
 * @param {Pick<Taker, "take" | "claims"> & {fold: () => void}} script
 * @param {Pick<Taker, "take">} fit
 * @returns {Record<string, Taker>}
 */
export function takersFor(page, script, fit) {
  return {
    knobs: {
      noun: "halfbyte's knobs",
      view: "fit",
      async take([{ file, knobs }], { signal }) {
        page.load((await call("knobs", knobs ?? file, signal)).config);
        return "They replace the setting. Undo goes back.";
      },
    },
    launch: { noun: "a launch file", view: "fit", takesMany: true, take: script.take, claims: script.claims },
    profile: {
      noun: "a profile",
      get view() {
        return page.state.profileParts.includes("calibration") ? "calibration" : "fit";
      },
      async take([{ file }], { signal }) {
        const { profile } = await call("profile", file, signal);
        await page.addProfile(profile, profile.run?.knobs);
        return profile.run ? "It is in use, with the knobs of the run that it was fitted to." : "It is in use.";
      },
    },
    model: {
      noun: "a model's config.json",
      view: "custom",
      async take([{ file }], { signal }) {
        page.change((await call("model", file, signal)).config);
        return "Its shape is the model in use.";
      },
    },
    lengths: {
      noun: "response lengths",
      view: "custom",
      async take([{ file }], { signal }) {
        const { config } = await call("lengths", file, signal);
        // A mean that was set before would rescale them.
        page.change({ ...config, mean_response_tokens: undefined, length_spread: undefined });
        return `They replace the mean length and its spread.${page.state.profile?.fit ? " Your fit stays." : ""}`;
      },
    },
    log: {
      noun: "a run's log",
      view: "fit",
      takesMany: true,
      take: (items, task) => (script.fold(), fit.take(items, task)),
    },
  };
}
