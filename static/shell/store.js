/** The one state of the page. Data flows one way: control, state, request, drawing. */

/** @import { Knobs, Schema, State } from "../lib/types.js" */

/** @type {State} */
export const BLANK = {
  knobs: {},
  profile: null,
  packedProfile: null,
  profileParts: [],
  view: null,
  tour: null,
  pins: [],
  options: {},
  refusedLink: null,
};

/** @typedef {{amend?: boolean}} How An amendment is no step of Undo. */

export class Store {
  /** There is no setting until the address has been read. @type {State} */
  state;
  /** @type {((how: How) => void)[]} */
  #listeners = [];

  /** @param {Schema} schema @param {string} address */
  constructor(schema, address) {
    this.schema = schema;
    this.knobs = new Map(schema.knobs.map((knob) => [knob.name, knob]));
    this.state = { ...BLANK, refusedLink: address };
  }

  get hasSetting() {
    return this.state.refusedLink === null;
  }

  /** @param {(how: How) => void} listener */
  subscribe(listener) {
    this.#listeners.push(listener);
  }

  /** @param {Partial<State>} changes @param {How} [how] */
  commit(changes, how = {}) {
    const setting = changes.knobs && { knobs: this.onlySet(changes.knobs), refusedLink: null };
    this.state = { ...this.state, ...changes, ...setting };
    for (const listener of this.#listeners) listener(how);
  }

  /** Undefined resets a knob. @param {Knobs} changes @param {How} [how] */
  change(changes, how) {
    this.commit({ knobs: { ...this.state.knobs, ...changes } }, how);
  }

  /** A knob that follows others stays set even at its default, or it would move again. @param {Knobs} knobs */
  onlySet(knobs) {
    const set = Object.entries(knobs).filter(([name, value]) => {
      const knob = this.knobs.get(name);
      return value !== undefined && value !== null && (!knob || knob.follows || value !== knob.default);
    });
    return Object.fromEntries(set);
  }

  /** No result depends on a profile's details, so they needn't travel with each move of a slider. */
  body(knobs = this.state.knobs) {
    return { ...knobs, profile: this.state.profile && { ...this.state.profile, details: undefined } };
  }
}
