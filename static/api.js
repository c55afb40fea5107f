/** Calls to the server. Paths are relative to the page's `api/`, so that it works under a path prefix. */

const GATEWAY_FAULTS = [502, 503, 504]; // What a proxy answers while the server behind it is down.
const RETRY_MS = 1000;

export class Refusal extends Error {
  /** @param {{detail: string, knob?: string|null, fix?: object, config?: object, status?: number}} answer */
  constructor({ detail, knob = null, fix = {}, config = null, status = 0 }) {
    super(detail);
    Object.assign(this, { knob, fix, config, status, unreachable: status === 0 || GATEWAY_FAULTS.includes(status) });
  }
}

/**
 * A GET without a body, or else a POST. Rejects with a Refusal, or with an AbortError once `signal` aborts.
 * @param {string} path
 * @param {object|string|Blob|FormData} [body] A plain object travels as JSON.
 * @param {AbortSignal} [signal]
 */
export async function call(path, body, signal) {
  return orLost((await send(path, body, signal)).json(), signal);
}

/** Like `call`, for an answer of one JSON object a line. Resolves after the last. @param {(item: any) => void} onItem */
export async function stream(path, body, onItem, signal) {
  const reader = (await send(path, body, signal)).body.pipeThrough(new TextDecoderStream()).getReader();
  let unfinished = "";
  for (let done = false; !done;) {
    const chunk = await orLost(reader.read(), signal);
    done = chunk.done;
    const lines = (unfinished + (done ? "\n" : chunk.value)).split("\n");
    unfinished = lines.pop();
    for (const line of lines.filter((text) => text.trim())) {
      signal?.throwIfAborted();
      onItem(JSON.parse(line));
    }
  }
}

async function send(path, body, signal) {
  const isRaw = typeof body === "string" || body instanceof Blob || body instanceof FormData;
  const post = isRaw ? { body } : { body: JSON.stringify(body), headers: { "Content-Type": "application/json" } };
  const options = body === undefined ? { signal } : { ...post, method: "POST", signal };
  const response = await orLost(fetch(`api/${path}`, options), signal);
  if (response.ok) return response;
  const answer = await response.json().catch(() => null);
  const detail = typeof answer?.detail === "string" ? answer.detail : explain(response.status);
  throw new Refusal({ ...answer, detail, status: response.status });
}

/** For answers with no message of ours, such as a proxy's. */
function explain(status) {
  if (status === 0 || GATEWAY_FAULTS.includes(status)) return "The server doesn't answer.";
  if (status === 413) return "That is too large for the server, or for a proxy before it.";
  if (status === 429) return "The server is busy. Try again in a moment.";
  return `The server failed with status ${status}. Its terminal shows the cause.`;
}

function orLost(promise, signal) {
  return promise.catch(() => {
    signal?.throwIfAborted();
    throw new Refusal({ detail: explain(0) });
  });
}

/** Repeats a call for as long as the server is away. @param {() => Promise<any>} attempt @param {Function} [onLost] */
export async function patiently(attempt, onLost) {
  for (;;) {
    try {
      return await attempt();
    } catch (error) {
      if (!error.unreachable) throw error;
      onLost?.(error);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  }
}

/**
 * Returns a function that asks for a result. One request is out at a time, and only the latest of those
 * that come up meanwhile follows it, so a dragged slider repaints as fast as the server answers.
 * @param {{onResult: Function, onRefusal: Function, onLost: Function, onBusy: Function}} listeners
 */
export function simulator({ onResult, onRefusal, onLost, onBusy }) {
  let latest, sent;
  let running = false;
  return async (/** @type {object} */ body) => {
    latest = body;
    if (running) return;
    running = true;
    try {
      do {
        onBusy(true);
        // A refusal that has been overtaken is about knobs that are no longer set.
        const answer = patiently(() => call("simulate", (sent = latest)), onLost);
        await answer.then(
          (result) => onResult(result, sent === latest),
          (refusal) => sent === latest && onRefusal(refusal),
        );
      } while (sent !== latest);
    } finally {
      running = false;
      onBusy(false);
    }
  };
}
