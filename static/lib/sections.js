/** The parts of a place: titled sections, and views that a link's `view` chooses among. */

import { element, pageLink, quietButton, setText } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Page } from "./types.js" */
/** @typedef {{nodes: Node[], update?: () => void}} View */

/** @param {string} title @param {...Child} children */
export const section = (title, ...children) =>
  element("section", { class: "stack ruled", "aria-label": title }, element("h2", {}, title), ...children);

/** A line of small print. @param {...Child} children */
export const detail = (...children) => element("p", { class: "detail" }, ...children);

/** @param {string[]} texts */
export const warningsOf = (texts) => texts.map((text) => element("p", { class: "warning" }, text));

/** @param {string} what @param {Record<string, () => unknown>} saves By the kind of file. */
export function saveButtons(what, saves) {
  const buttons = Object.entries(saves).map(([kind, save]) => quietButton(kind, save, `${what} as ${kind}`));
  return element("span", { class: "saves" }, ...buttons);
}

/** Its content is built when it is first opened. @param {string} title @param {() => Child[]} build */
export function folded(title, build) {
  const ontoggle = () => node.childNodes.length === 1 && node.append(...build());
  const node = element("details", { ontoggle }, element("summary", {}, title));
  return node;
}

/**
 * A row of links, and the view that the link's `view` names. Each is built when it is first opened.
 * @param {Page} page
 * @param {string} label
 * @param {Record<string, {title: string, asks?: string, build: () => View}>} views The first is the default.
 */
export function viewSwitch(page, label, views) {
  const tabs = Object.entries(views).map(([name, { title, asks, build }]) => ({
    name,
    build,
    link: pageLink({ "data-view": name, title: asks }, () => page.open(name), title),
    node: element("div", { id: `view-${name}`, class: "view", hidden: "" }),
    /** @type {View | null} */
    view: null,
  }));
  const nav = element("nav", { class: "views", "aria-label": label }, ...tabs.map(({ link }) => link));
  const question = detail();

  function update() {
    const open = tabs.find(({ name }) => name === page.state.view) ?? tabs[0];
    for (const tab of tabs) {
      tab.link.href = page.addressOf(tab.name);
      tab.link.ariaCurrent = tab === open ? "true" : null;
      tab.node.hidden = tab !== open;
    }
    setText(question, open.link.title);
    if (!open.view) open.node.append(...(open.view = open.build()).nodes);
    open.view.update?.();
  }
  return { nodes: [element("div", { class: "toolbar" }, nav, question), ...tabs.map(({ node }) => node)], update };
}
