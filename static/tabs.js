/** The row of tabs, and the views behind them. A view's code is fetched when it is first opened. */

import { call, patiently } from "./api.js";
import { byId, element } from "./dom.js";
import * as firstScreen from "./views/simulate.js";

export const FIRST = "simulate";
export const VIEWS = new Map([
  [FIRST, "Simulate"],
  ["why", "Why"],
  ["search", "Search"],
  ["map", "Map"],
  ["compare", "Compare"],
  ["export", "Export"],
  ["fit", "Your run"],
  ["custom", "Your setup"],
  ["evidence", "Evidence"],
  ["lab", "Lab"],
  ["calibration", "Calibration"],
]);

/**
 * @typedef {object} View What `mount(root, page)` in views/NAME.js returns.
 * @property {(result: object) => any} update While visible: on opening, and after a new result, theme, width or pin.
 * @property {boolean} [needsNoResult] It is also updated while the present knobs are refused.
 * @property {() => void} [hide]
 * @property {(files: File[]) => void} [drop]
 */

/** @param {import("./main.js").Page} page */
export function buildTabs(page) {
  const names = [...VIEWS.keys()];
  const tabs = names.map((name) => {
    const properties = {
      id: `tab-${name}`,
      role: "tab",
      "aria-controls": `view-${name}`,
      onclick: () => page.openView(name),
    };
    return element("button", properties, VIEWS.get(name));
  });
  byId("tabs").append(...tabs);
  byId("skip").addEventListener("click", () => byId(`tab-${open}`).focus());
  byId("tabs").addEventListener("keydown", (event) => {
    const at = tabs.indexOf(event.target);
    const next = { ArrowLeft: at - 1, ArrowRight: (at + 1) % tabs.length, Home: 0, End: -1 }[event.key];
    if (next === undefined || event.altKey) return;
    event.preventDefault();
    tabs.at(next).focus();
  });
  for (const name of names.slice(1)) {
    byId("views").append(
      element("section", {
        id: `view-${name}`,
        class: "view",
        role: "tabpanel",
        "aria-labelledby": `tab-${name}`,
        hidden: "",
      }),
    );
  }

  /** @type {Map<string, Promise<View|null>>} */
  const mounted = new Map([[FIRST, Promise.resolve(firstScreen.mount(byId(`view-${FIRST}`), page))]]);
  let open = null;

  function show(name) {
    if (name === open) return;
    mounted.get(open)?.then((view) => view?.hide?.());
    open = name;
    for (const [index, each] of names.entries()) {
      tabs[index].setAttribute("aria-selected", each === name);
      tabs[index].tabIndex = each === name ? 0 : -1;
      byId(`view-${each}`).hidden = each !== name;
    }
    for (const scroller of [byId("results"), document.documentElement]) scroller.scrollTop = 0;
    const tab = byId(`tab-${name}`);
    byId("tabs").scrollLeft = tab.offsetLeft - (byId("tabs").clientWidth - tab.offsetWidth) / 2;
    if (!mounted.has(name)) mounted.set(name, load(name, page));
  }

  /** Only the first screen's drawing is waited for, since other views may start long work. */
  function update({ afterRefusal = false } = {}) {
    const name = open;
    const isDue = (view) =>
      view && name === open && ((page.result && !afterRefusal) || (view.needsNoResult && page.refusal));
    const updated = mounted.get(name)?.then((view) => isDue(view) && view.update(page.result));
    return name === FIRST ? updated : null;
  }

  return { show, update, openView: () => mounted.get(open) };
}

async function load(name, page) {
  const root = byId(`view-${name}`);
  root.setAttribute("aria-busy", true);
  try {
    await patiently(() => call("schema")); // Browsers never try a failed import again.
    const { mount, styled } = await import(`./views/${name}.js`);
    if (styled) await loadStyle(`static/views/${name}.css`);
    return mount(root, page);
  } catch (error) {
    root.replaceChildren(
      element("p", { class: "problem" }, "This view failed to load. Reload the page: the link keeps your settings."),
    );
    reportError(error);
    return null;
  } finally {
    root.setAttribute("aria-busy", false);
  }
}

function loadStyle(href) {
  return new Promise((onload, onerror) =>
    document.head.append(element("link", { rel: "stylesheet", href, onload, onerror })),
  );
}
