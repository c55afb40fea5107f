import type { Result } from "../lib/types.js";

/** Draws into `#timeline` and `#timeline-caption`, which must be on the page. */
export function drawTimeline(result: Result): void;
