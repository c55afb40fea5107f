/** Calls to the server. Paths are relative to the page's `api/`, so that it works under a path prefix. */

/** @import { Json, Knobs } from "./types.js" */

const UNREACHABLE = [0, 502, 503, 504]; // The last three are a proxy's, while the server behind it is down.
const BUSY = 429;
const RETRY_MS = 1000;

export class Refusal extends Error {
  /** @param {{detail: string, knob?: string | null, fix?: Knobs, config?: Knobs | null, status?: number}} answer */
  constructor({ detail, knob = null, fix = {}, config = null, status = 500 }) {
    super(detail);
    this.knob = knob;
    this.fix = fix;
    /** With the values of the knobs that were left out. */
    this.config = config;
    /** Asking again later may work. */
    this.isPassing = UNREACHABLE.includes(status) || status === BUSY;
    /** Asking again can't. */
    this.isFinal = !this.isPassing && status < 500;
  }

  /** @param {unknown} error */
  static from(error) {
    if (error instanceof Refusal) return error;
    return new Refusal({ detail: error instanceof Error ? error.message : String(error) });
  }
}

/**
 * A GET without a body, or else a POST. Rejects with a Refusal, or with an AbortError once `signal` aborts.
 * @param {string} path
 * @param {Json} [body] Text and files travel as they are, and anything else as JSON.
 * @param {AbortSignal} [signal]
 * @returns {Promise<Json>}
 */
export async function call(path, body, signal) {
  return orLost((await send(path, body, signal)).json(), signal);
}

/**
 * Like `call`, for an answer of one JSON object a line. A line with an `error` rejects.
 * @param {string} path
 * @param {Json} body
 * @param {AbortSignal} [signal]
 * @returns {AsyncGenerator<Json>}
 */
export async function* stream(path, body, signal) {
  const reader = (await send(path, body, signal)).body?.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  while (reader) {
    const { done, value = "\n" } = await orLost(reader.read(), signal);
    const lines = (unfinished + value).split("\n");
    unfinished = lines.pop() ?? "";
    for (const item of lines.filter((line) => line.trim()).map((line) => JSON.parse(line))) {
      signal?.throwIfAborted();
      if (item.error) throw new Refusal(item.error);
      yield item;
    }
    if (done) return;
  }
}

/**
 * The response itself, for one that isn't JSON.
 * @param {string} path
 * @param {Json} [body]
 * @param {AbortSignal} [signal]
 */
export async function send(path, body, signal) {
  const isRaw = typeof body === "string" || body instanceof Blob;
  const post = isRaw ? { body } : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const options = body === undefined ? { signal } : { ...post, method: "POST", signal };
  const response = await orLost(fetch(`api/${path}`, options), signal);
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const detail = typeof answer?.detail === "string" ? answer.detail : explain(response.status);
  throw new Refusal({ ...answer, detail, status: response.status });
}

/**
 * Repeats a call for as long as the server is away or busy.
 * @template T
 * @param {() => Promise<T>} attempt
 * @param {(refusal: Refusal) => void} [onWait]
 * @returns {Promise<T>}
 */
export async function patiently(attempt, onWait) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!(error instanceof Refusal && error.isPassing)) throw error;
      onWait?.(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/** For answers with no message of ours, such as a proxy's. @param {number} status */
function explain(status) {
  if (UNREACHABLE.includes(status)) return "The server doesn't answer.";
  if (status === 413) return "That is too large for the server, or for a proxy before it.";
  if (status === BUSY) return "The server is busy.";
  return `The server failed with status ${status}. Its terminal shows the cause.`;
}

/**
 * @template T
 * @param {Promise<T>} promise
 * @param {AbortSignal} [signal]
 */
function orLost(promise, signal) {
  return promise.catch(() => {
    signal?.throwIfAborted();
    throw new Refusal({ detail: explain(0), status: 0 });
  });
}
