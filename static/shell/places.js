/** The four places. Each one's code is fetched when it is first opened. */

import { call, patiently } from "../lib/api.js";
import { byId, element, pageLink } from "../lib/dom.js";

/** @import { Page, Place } from "../lib/types.js" */

/** A link's `view` is a place's name, which is also its folder's, or one of its `views`. */
const PLACES = [
  { name: "explore", label: "Explore", views: ["why"] },
  { name: "decide", label: "Decide", views: ["plan", "search", "map", "compare", "export", "report"] },
  { name: "my-run", label: "My run", views: ["fit", "custom", "calibration"] },
  { name: "evidence", label: "Evidence", views: ["accuracy", "claims", "lab"] },
];

/** @param {string | null} view */
const placeOf = (view) => PLACES.find(({ name, views }) => [name, ...views].includes(view ?? "")) ?? PLACES[0];

/** @param {Page} page */
export function buildPlaces(page) {
  /** @type {Map<string, Place>} */
  const ready = new Map();
  /** @type {Map<string, Promise<Place>>} */
  const mounted = new Map();
  const parts = PLACES.map(({ name, label }) => {
    const part = {
      name,
      lastView: name,
      link: pageLink({}, () => page.open(part.lastView), label),
      root: element("section", { id: name, class: "place", "aria-label": label, hidden: "" }),
    };
    return part;
  });
  byId("places").append(...parts.map(({ link }) => link));
  byId("main").append(...parts.map(({ root }) => root));

  function update() {
    const { state } = page;
    const open = placeOf(state.view).name;
    for (const part of parts) {
      const { name, link, root } = part;
      if (name === open) part.lastView = state.view ?? name;
      link.href = page.addressOf(part.lastView);
      if (root.hidden === (name !== open)) continue;
      root.hidden = name !== open;
      link.ariaCurrent = name === open ? "page" : null;
      if (name !== open) continue;
      document.body.dataset.place = name;
      byId("main").scrollTop = 0;
      if (!mounted.has(name)) mounted.set(name, mount(name, root));
    }
    ready.get(open)?.update?.();
  }

  /** @param {string} name @param {HTMLElement} root @returns {Promise<Place>} */
  async function mount(name, root) {
    root.ariaBusy = "true";
    try {
      await patiently(() => call("health")); // Browsers never try a failed import again.
      const [module] = await Promise.all([import(`../views/${name}/index.js`), loadStyle(name)]);
      const place = await module.mount(root, page);
      ready.set(name, place);
      update();
      return place;
    } catch (error) {
      const message = "This part failed to load. Reload the page: the link keeps your settings.";
      root.replaceChildren(element("p", { class: "problem" }, message));
      reportError(error);
      return {};
    } finally {
      root.ariaBusy = null;
    }
  }

  /** @param {File[]} files */
  async function drop(files) {
    if (placeOf(page.state.view).name !== "my-run") page.open("my-run");
    (await mounted.get("my-run"))?.drop?.(files);
  }
  return { update, drop };
}

/** @param {string} name */
function loadStyle(name) {
  const href = `static/views/${name}/style.css`;
  return new Promise((onload, onerror) =>
    document.head.append(element("link", { rel: "stylesheet", href, onload, onerror })),
  );
}
