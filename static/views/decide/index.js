/** Decide: four ways to find and weigh candidates, and two ways to hand one over. */

import { call, patiently } from "../../lib/api.js";
import { element, pageLink, setText } from "../../lib/dom.js";
import { detail } from "../../lib/sections.js";
import { compareView } from "./compare.js";
import { exportView } from "./export.js";
import { mapView } from "./map.js";
import { planView } from "./plan.js";
import { reportView } from "./report.js";
import { searchView } from "./search.js";

/** @import { Page } from "../../lib/types.js" */

/**
 * @typedef {{knobs: string[], goal: Record<string, any>}} Searchable What a search may change, and its usual goal.
 * @typedef {{nodes: Node[], update: () => void}} View
 */

/** @type {{name: string, label: string, asks: string, build: (page: Page, searchable: Searchable) => View}[]} */
const VIEWS = [
  { name: "plan", label: "Plan", asks: "How many GPUs, until when, for how much?", build: planView },
  { name: "search", label: "Search", asks: "What is fastest on these GPUs, within a risk?", build: searchView },
  { name: "map", label: "Map", asks: "Where is the edge, over two knobs?", build: mapView },
  { name: "compare", label: "Compare", asks: "How do the pinned settings differ?", build: compareView },
  { name: "export", label: "Command", asks: "How do I launch this setting?", build: exportView },
  { name: "report", label: "Report", asks: "What can I send to my team?", build: reportView },
];

/** @type {import("../../lib/types.js").Mount} */
export async function mount(root, page) {
  const searchable = await patiently(() => call("search"));
  const tabs = VIEWS.map((view) => ({
    ...view,
    link: pageLink({ "data-view": view.name, title: view.asks }, () => page.open(view.name), view.label),
    node: element("div", { id: `decide-${view.name}`, class: "view", hidden: "" }),
    /** Built when it is first opened. @type {View | null} */
    view: null,
  }));
  const question = detail();
  const nav = element("nav", { "aria-label": "Ways to decide" }, ...tabs.map(({ link }) => link));
  root.append(element("div", { class: "toolbar" }, nav, question), ...tabs.map(({ node }) => node));

  function update() {
    const { view, pins } = page.state;
    const open = tabs.find(({ name }) => name === view) ?? tabs[0];
    for (const tab of tabs) {
      tab.link.href = page.addressOf(tab.name);
      tab.link.ariaCurrent = tab === open ? "true" : null;
      tab.node.hidden = tab !== open;
      if (tab.name === "compare") tab.link.dataset.count = String(pins.length || "");
    }
    setText(question, open.asks);
    if (!open.view) {
      open.view = open.build(page, searchable);
      open.node.append(...open.view.nodes);
    }
    open.view.update();
  }
  return { update };
}
