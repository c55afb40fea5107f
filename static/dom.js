/** Small helpers for the DOM. Text only ever goes in as text. */

/** @param {string} id */
export const byId = (id) => document.getElementById(id);

/**
 * @param {string} tag
 * @param {Record<string, any>} properties Attributes, and listeners such as `onclick`.
 * @param {...(Node|string)} children
 */
export function element(tag, properties = {}, ...children) {
  const node = document.createElement(tag);
  for (const [name, value] of Object.entries(properties)) {
    if (name.startsWith("on")) node.addEventListener(name.slice(2), value);
    else node.setAttribute(name, value);
  }
  node.append(...children);
  return node;
}

/** Returns a function from a colour's name in the stylesheet to its value in the current theme. */
export function palette() {
  const style = getComputedStyle(document.body);
  return (/** @type {string} */ name) => style.getPropertyValue(`--${name}`).trim();
}

export const fontFamily = () => getComputedStyle(document.body).fontFamily;

/** A real link, which a plain click follows without loading the page again. @param {() => void} follow */
export function pageLink(properties, follow, ...children) {
  function onclick(event) {
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    follow();
  }
  return element("a", { ...properties, onclick }, ...children);
}

/** A small switch between a few choices, the first chosen. @param {Record<string, string>} choices Texts, by value. */
export function radios(label, choices, onchange) {
  const labels = Object.entries(choices).map(([value, text], index) =>
    element(
      "label",
      {},
      element("input", { type: "radio", name: label, value, ...(index === 0 && { checked: "" }) }),
      element("span", {}, text),
    ),
  );
  const node = element(
    "div",
    { class: "segments small", role: "radiogroup", "aria-label": label, onchange },
    ...labels,
  );
  return { node, value: () => node.querySelector(":checked").value };
}
