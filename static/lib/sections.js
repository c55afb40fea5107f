/** The parts of a place: titled sections, and views that a link's `view` chooses among. */

import { element, quietButton, segments } from "./dom.js";

/** @import { Child } from "./dom.js" */
/** @import { Page } from "./types.js" */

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
 * @param {Page} page
 * @param {string} label
 * @param {Record<string, {title: string, node: HTMLElement, update?: () => void}>} views The first is the default.
 */
export function viewSwitch(page, label, views) {
  const entries = Object.entries(views);
  const choice = segments(label, Object.fromEntries(entries.map(([name, { title }]) => [name, title])), page.open);
  choice.node.classList.add("views");
  function update() {
    const [open, view] = entries.find(([name]) => name === page.state.view) ?? entries[0];
    choice.show(open);
    for (const [name, { node }] of entries) node.hidden = name !== open;
    view.update?.();
  }
  return { nodes: [choice.node, ...entries.map(([, { node }]) => node)], update };
}
