/** Small helpers for the DOM. Text only ever goes in as text. */

/** @typedef {Node | string} Child */

/** @param {string} id */
export const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, any>} properties Attributes, and listeners such as `onclick`.
 * @param {...Child} children
 */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else if (value !== undefined) node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

/** A button that looks like a link. @param {string} text @param {() => unknown} onclick @param {string} [label] */
export function quietButton(text, onclick, label) {
  return element("button", { type: "button", class: "quiet", "aria-label": label, onclick }, text);
}

/** Leaves equal text alone, since a screen reader would repeat it. @param {Node} node @param {string} text */
export function setText(node, text) {
  if (node.textContent !== text) node.textContent = text;
}

/** @type {WeakMap<Element, string>} */
const filledFrom = new WeakMap();

/**
 * Rebuilds the children only if `data` has changed, which keeps the focus, and a button under its click.
 * @param {Element} node
 * @param {unknown} data
 * @param {() => Child[]} build
 */
export function fill(node, data, build) {
  const key = JSON.stringify([data]);
  if (filledFrom.get(node) === key) return;
  filledFrom.set(node, key);
  node.replaceChildren(...build());
}

export const darkScheme = matchMedia("(prefers-color-scheme: dark)");
/** Reading a style makes the browser recompute all of them, so each is read once. @type {Map<string, string>} */
const styles = new Map();

/** @param {string} property */
function styleOf(property) {
  const key = `${darkScheme.matches} ${property}`;
  const value = styles.get(key) ?? getComputedStyle(document.body).getPropertyValue(property).trim();
  styles.set(key, value);
  return value;
}

/** A colour's value in the current theme, by its name in the stylesheet. @param {string} name */
export const colour = (name) => styleOf(`--${name}`);
export const fontFamily = () => styleOf("font-family");

/**
 * A real link, which a plain click follows without loading the page again.
 * @param {Record<string, any>} properties
 * @param {() => void} follow
 * @param {...Child} children
 */
export function pageLink(properties, follow, ...children) {
  function onclick(/** @type {MouseEvent} */ event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow();
  }
  return element("a", { ...properties, onclick }, ...children);
}

/**
 * A small switch between a few choices.
 * @param {string} label
 * @param {Record<string, string>} choices Texts, by value.
 * @param {(value: string) => void} choose
 */
export function segments(label, choices, choose) {
  const radios = Object.keys(choices).map((value) =>
    element("input", { type: "radio", name: label, value, onchange: () => choose(value) }),
  );
  const labels = radios.map((radio) => element("label", {}, radio, element("span", {}, choices[radio.value])));
  return {
    node: element("div", { class: "segments", role: "radiogroup", "aria-label": label }, ...labels),
    /** @param {string} value */
    show: (value) => radios.forEach((radio) => (radio.checked = radio.value === value)),
  };
}

/** @param {string} text @returns {Promise<boolean>} Whether it worked. */
export async function copy(text) {
  try {
    await navigator.clipboard.writeText(text);
    return true;
  } catch {
    // Browsers withhold that API from plain HTTP on any host but localhost.
    const area = document.body.appendChild(element("textarea", {}, text));
    area.select();
    const copied = document.execCommand("copy");
    area.remove();
    return copied;
  }
}
