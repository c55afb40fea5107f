/** Decide: four ways to find and weigh candidates, and two ways to hand one over. */

import { call, patiently } from "../../lib/api.js";
import { viewSwitch } from "../../lib/sections.js";
import { compareView } from "./compare.js";
import { exportView } from "./export.js";
import { mapView } from "./map.js";
import { planView } from "./plan.js";
import { reportView } from "./report.js";
import { searchView } from "./search.js";

/** @typedef {{knobs: string[], goal: Record<string, any>}} Searchable What a search may change, and its usual goal. */

/** @type {import("../../lib/types.js").Mount} */
export async function mount(root, page) {
  const terms = await patiently(() => call("search"));
  const { nodes, update } = viewSwitch(page, "Ways to decide", {
    plan: { title: "Plan", asks: "How many GPUs, until when, for how much?", build: () => planView(page, terms) },
    search: {
      title: "Search",
      asks: "What is fastest on these GPUs, within a risk?",
      build: () => searchView(page, terms),
    },
    map: { title: "Map", asks: "Where is the edge, over two knobs?", build: () => mapView(page) },
    compare: { title: "Compare", asks: "How do the pinned settings differ?", build: () => compareView(page) },
    export: { title: "Command", asks: "How do I launch this setting?", build: () => exportView(page) },
    report: { title: "Report", asks: "What can I send to my team?", build: () => reportView(page, terms) },
  });
  root.append(...nodes);
  const countPins = () =>
    root.querySelector('[data-view="compare"]')?.setAttribute("data-count", String(page.state.pins.length));
  return { update: () => (countPins(), update()) };
}
