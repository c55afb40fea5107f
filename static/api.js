/** Calls to the server. */

export class Refusal extends Error {
  /** @param {{detail: string, knob?: string|null, fix?: object, config?: object, unreachable?: boolean}} answer */
  constructor({ detail, knob = null, fix = {}, config = null, unreachable = false }) {
    super(detail);
    Object.assign(this, { knob, fix, config, unreachable });
  }
}

/** @param {string} path @param {BodyInit} [body] */
async function call(path, body) {
  let response, answer;
  try {
    response = await fetch(`api/${path}`, body === undefined ? {} : { method: "POST", body });
    answer = response.ok || response.status === 422 ? await response.json() : null;
  } catch {
    throw new Refusal({ detail: "The server doesn't answer. Start it again with `make run`.", unreachable: true });
  }
  if (response.ok) return answer;
  const detail = `The server failed with status ${response.status}. Its terminal shows the cause.`;
  throw new Refusal(answer ?? { detail, unreachable: true });
}

export const fetchSchema = () => call("schema");
export const readLink = (/** @type {string} */ link) => call("link", link);
export const readProfile = (/** @type {File} */ file) => call("profile", file);

/**
 * Returns a function that asks for a result. One request is out at a time, and only the latest of those
 * that come up meanwhile follows it, so a dragged slider repaints as fast as the server answers.
 * @param {{onResult: Function, onRefusal: Function, onBusy: Function}} listeners
 */
export function simulator({ onResult, onRefusal, onBusy }) {
  let waiting = null;
  let running = false;
  return async (/** @type {object} */ body) => {
    waiting = body;
    if (running) return;
    running = true;
    try {
      while (waiting) {
        const sent = JSON.stringify(waiting);
        waiting = null;
        onBusy(true);
        // A refusal that has been overtaken is about knobs that are no longer set.
        await call("simulate", sent).then(onResult, (refusal) => waiting || onRefusal(refusal));
      }
    } finally {
      running = false;
      onBusy(false);
    }
  };
}
