/** The fastest setting at each risk. It is searched for in the background, once for each workload. */

import { call, stream } from "../../lib/api.js";

/** @import { Json, Knobs } from "../../lib/types.js" */

/**
 * @typedef {{risk: number, speed: number, knobs?: Knobs, changes?: Knobs}} Point The knobs go on top of the workload's.
 * @typedef {{points: Point[], progress: number}} Frontier
 */

const REPORT_MS = 700;

/** The knobs that a search sets itself. The others are the workload. @returns {Promise<string[]>} */
export const searchedKnobs = async () => (await call("search")).knobs;

/** @type {import("../../lib/answer.js").Asking<Frontier>["ask"]} */
export async function findFrontier(body, { signal, report }) {
  /** @type {Point[]} */
  let points = [];
  let reportedMs = performance.now();
  for await (const { point, answer, progress } of stream("search", body, signal)) {
    if (answer) return { points: unbeaten(answer.points.map(pointOf)), progress: 1 };
    if (point) points = unbeaten([...points, pointOf(point)]);
    if (performance.now() - reportedMs < REPORT_MS) continue;
    reportedMs = performance.now();
    report({ points, progress });
  }
  throw new Error("The search ended early. The server's terminal shows the cause.");
}

/** @param {Json} found @returns {Point} */
function pointOf({ knobs, changes, figures }) {
  return { knobs, changes, risk: figures.collapse_risk, speed: figures.tokens_per_s };
}

/** Those that no other point beats on both risk and speed, the safest first. @param {Point[]} points */
export function unbeaten(points) {
  let fastest = 0;
  return points
    .toSorted((one, other) => one.risk - other.risk || other.speed - one.speed)
    .filter(({ speed }) => speed > fastest && (fastest = speed));
}
