/** Copying a link, and opening one: the address, or a pasted one. */

import { call, patiently, Refusal } from "../lib/api.js";
import { byId, copy } from "../lib/dom.js";
import { sameKnobs } from "../lib/knobs.js";
import { say, showProblem } from "./banner.js";
import { remembered } from "./history.js";
import { addressOf, looksLikeLink, without } from "./link.js";
import { profileIn } from "./profile.js";
import { BLANK } from "./store.js";
import { knobsAtStep } from "./tour.js";

/** @import { State } from "../lib/types.js" */
/** @import { Store } from "./store.js" */

const FOREIGN = "That link holds no setting. One of halfbyte's looks like ?v=1&off_policy=4.";

/** @param {Store} store @returns {() => Promise<void>} Opens the address. */
export function enableSharing(store) {
  /** Of two links on their way, only the later one opens. */
  let latest = "";

  /** @param {string} link @param {"link" | "action"} source @returns {Promise<[State, string]>} With its notice. */
  async function read(link, source) {
    byId("main").ariaBusy = "true";
    const answer = await patiently(
      () => call("link", link),
      ({ message }) => showProblem(source, { message: `${message} Trying again…` }),
    ).finally(() => link === latest && (byId("main").ariaBusy = null));
    const { config, view, tour, pins, options, notice } = answer;
    const knobs = (!Object.keys(config).length && knobsAtStep(store.schema, tour)) || config; // `?tour=1` is enough.
    return [{ ...BLANK, ...profileIn(answer), knobs, view, tour, pins, options }, notice ?? ""];
  }

  /** @param {string} link @param {Refusal} refusal @returns {Record<string, () => void>} */
  function waysOut(link, { knob }) {
    const rest = knob && without(link, knob);
    return rest ? { [knob === "ends" ? "Open what is left" : `Open it without ${knob}`]: () => paste(rest) } : {};
  }

  async function openAddress() {
    const link = (latest = location.search);
    try {
      const [state, notice] = link ? await read(link, "link") : [BLANK, ""];
      if (link !== latest) return;
      // A link leaves out a profile's details, but the history still has them after a reload.
      const { profile } = (remembered()?.packedProfile === state.packedProfile && remembered()) || state;
      store.commit({ ...state, profile }, { amend: true });
      say(notice);
    } catch (error) {
      if (link !== latest) return;
      const refusal = Refusal.from(error);
      store.commit({ view: new URLSearchParams(link).get("view"), refusedLink: link }, { amend: true });
      const ways = { ...waysOut(link, refusal), "Start from the defaults": () => store.commit({ knobs: {} }) };
      showProblem("link", { message: refusal.message, ways });
    }
  }

  /** One that is refused changes nothing. @param {string} link */
  async function paste(link) {
    latest = link;
    const hasVersion = /\bv(=|%3D)\d/i.test(link);
    try {
      const [state, notice] = await read(link, "action");
      if (link !== latest) return;
      if (sameKnobs(state, BLANK) && !hasVersion) throw new Refusal({ detail: FOREIGN });
      const before = store.state;
      store.commit({ ...state, pins: state.pins.length ? state.pins : before.pins });
      say(`${notice} ${describeLoss(before, store.state)}`.trim());
      box.value = "";
    } catch (error) {
      // Another site's parameters are no knobs of a newer release.
      const refusal = !hasVersion && /^\s*http/.test(link) ? new Refusal({ detail: FOREIGN }) : Refusal.from(error);
      const ways = { ...waysOut(link, refusal), Dismiss: () => showProblem("action", null) };
      showProblem("action", { message: refusal.message, ways });
    }
  }

  const box = /** @type {HTMLInputElement} */ (byId("link-box"));
  box.form?.addEventListener("submit", (event) => {
    event.preventDefault();
    if (box.value.trim()) paste(box.value);
  });
  document.addEventListener("paste", (event) => {
    const text = event.clipboardData?.getData("text") ?? "";
    if (!looksLikeLink(text) || event.target instanceof HTMLTextAreaElement) return;
    event.preventDefault();
    paste(text);
  });
  byId("copy-link").addEventListener("click", async () => {
    const isCopied = await copy(new URL(addressOf(store.schema, store.state), location.href).href);
    const use = "It works from any host: paste it into a halfbyte page, or pass it to a halfbyte command.";
    say(`${isCopied ? "Copied." : "Copy the link from the address bar."} ${use}`);
  });
  return openAddress;
}

/** @param {State} before @param {State} after */
function describeLoss(before, after) {
  const lost = [
    before.pins.some((pin) => !after.pins.some((other) => sameKnobs(pin, other))) && "pins",
    before.profile && before.packedProfile !== after.packedProfile && "profile",
  ].filter(Boolean);
  return lost.length ? `The link replaced your ${lost.join(" and ")}. Undo goes back.` : "";
}
