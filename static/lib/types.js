/** The contract between the shell and a place, and the server's JSON as far as the page relies on it. */

/** @import { Refusal } from "./api.js" */
/** @import { Asking } from "./answer.js" */

/**
 * What `views/NAME/index.js` exports as `mount`. The shell calls it once, when the place is first opened.
 * @typedef {(root: HTMLElement, page: Page) => Place | Promise<Place>} Mount
 *
 * @typedef {object} Place
 * @property {() => void} [update] Draws what needs no server. Called while open, when the state or result changes.
 * @property {(files: File[]) => void} [drop] My run gets the files that are dropped anywhere.
 */

/**
 * All that a place may use. Each call that changes the state is one step of Undo.
 * @typedef {object} Page
 * @property {Schema} schema
 * @property {State} state
 * @property {Result | null} result Of the present setting, or null while there is none.
 * @property {(knobs?: Knobs) => Json} body The knobs and the profile, as routes take them.
 * @property {<T>(question: Question<T>) => AnswerView<T>} answer The one way to show what the server says.
 * @property {(body: HTMLElement, draw: (result: Result) => unknown, how?: {lazy?: boolean, options?: string[]}) => Frame} showResult
 *   The same, for the result.
 * @property {(changes: Knobs) => void} change Merges knobs. Undefined resets one.
 * @property {(knobs: Knobs, view?: string) => void} load Replaces all knobs.
 * @property {(knobs: Knobs, id: string) => void} loadPublished Opens a published run without the user's profile, and
 *   says what was measured and predicted.
 * @property {(source: Json | File, knobs?: Knobs) => Promise<void>} addProfile Adds its parts to those in use, loads
 *   the knobs if given, and shows the figures before and after. It rejects with a Refusal, and then changes nothing.
 * @property {(part: string) => Promise<void>} removeProfilePart
 * @property {(knobs?: Knobs) => void} pin
 * @property {(knobs: Knobs) => void} unpin
 * @property {(view: string) => void} open One of the views in shell/places.js.
 * @property {(name: string, text: string | null) => void} setOption Keeps it in the link. Undo skips it.
 * @property {(text: string) => void} say A notice, until the next change.
 * @property {(name: string, value: Json) => string} labelOf A knob's value in a few words.
 * @property {(view: string) => string} addressOf The present state, in another view.
 * @property {(knobs: Knobs, profile?: "shipped") => string} linkTo A whole link to Explore.
 */

/**
 * @template T
 * @typedef {Asking<T> & Showing<T>} Question
 */

/**
 * @template T
 * @typedef {object} Showing
 * @property {string} name
 * @property {() => Json} input All that the answer depends on, or null for nothing to ask. Read after every change.
 * @property {HTMLElement} body Where `draw` draws. Put in it every button that applies, copies or saves the answer.
 * @property {(value: T, input: Json) => unknown} draw
 * @property {string[]} [options] Those of the link that `draw` reads. It is called again when one changes.
 * @property {string} [waiting] Shown while a value is awaited.
 * @property {boolean} [lazy] Ask only once it is scrolled into view. No answer is asked for while it is hidden.
 * @property {boolean} [keep] The last few values outlast a reload, so they must be JSON.
 * @property {boolean} [standalone] It doesn't depend on the setting, so a refused link doesn't stop it.
 */

/**
 * @typedef {object} Frame
 * @property {HTMLElement} node Holds the body. While that is outdated, it says so, and the body is inert.
 * @property {() => void} redraw
 */

/**
 * @template T
 * @typedef {Frame & Controls<T>} AnswerView
 */

/**
 * @template T
 * @typedef {object} Controls
 * @property {T | null} value Null unless it answers the present input.
 * @property {boolean} isBusy
 * @property {Refusal | null} error
 * @property {() => void} start Reads the input again, and asks.
 * @property {() => void} cancel The last whole value stays.
 * @property {() => void} refresh Reads the input again, after a change to something outside the state.
 * @property {(listener: () => void) => void} subscribe
 */

/**
 * What a link carries.
 * @typedef {object} State
 * @property {Knobs} knobs Only those that were set.
 * @property {Json} profile Null is the shipped one.
 * @property {string | null} packedProfile
 * @property {string[]} profileParts Such as "calibration" and "fit".
 * @property {string | null} view
 * @property {string | null} tour The tour's step, from 1.
 * @property {Knobs[]} pins
 * @property {Record<string, string>} options
 * @property {string | null} refusedLink The address, if it could not be opened. There is no setting then.
 */

/**
 * @typedef {any} Json
 * @typedef {Record<string, Json>} Knobs
 * @typedef {{reason: string, fix: Knobs}} Advice
 *
 * @typedef {object} Knob
 * @property {string} name
 * @property {"boolean" | "integer" | "number" | "string" | "object" | "array"} type
 * @property {Json} default
 * @property {string} group
 * @property {string} label
 * @property {string} help
 * @property {string | null} follows What it does when left out.
 * @property {string[]} [choices]
 * @property {Record<string, string>} [choice_labels]
 * @property {Record<string, string>} [own_choices]
 * @property {(Knob & {required: boolean})[]} [fields]
 * @property {number} [minimum]
 * @property {number} [maximum]
 * @property {number[]} [stops]
 * @property {string} [unit]
 *
 * @typedef {object} Schema
 * @property {Knob[]} knobs
 * @property {{name: string, story: string, config: Knobs}[]} scenarios
 * @property {{title: string, scenario: string, story: string, shows: string}[]} tour
 * @property {Record<string, Json>} gpu_presets
 * @property {number} link_version
 * @property {number} model_revision
 *
 * @typedef {object} Result docs/reference.md explains each field.
 * @property {Knobs} config
 * @property {Record<string, Json>} summary
 * @property {Record<string, [number, number]>} ranges
 * @property {Record<string, number[]>} series
 * @property {Json[]} alarms
 * @property {string[]} unknowns
 * @property {string[]} warnings
 * @property {Advice | null} wont_start
 * @property {string} verdict
 * @property {{ratio: number, ratio_range: number[], over: string} | null} gain
 * @property {{level: string, percent: string, tipped: boolean, given: string, assumes_bf16_holds: boolean}} risk
 * @property {{name: string, label: string, kl: number, share: number, basis: string}[]} causes
 * @property {Json[]} nearest_runs
 * @property {Json} timeline
 * @property {Json} profile
 * @property {Record<string, Advice>} inactive_knobs
 * @property {number} model_revision
 */

export {};
