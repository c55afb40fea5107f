/** Copying a link, and opening a pasted one. */

import { byId, element } from "./dom.js";
import { looksLikeLink } from "./link.js";

const HINT_MS = 5000;

/** @param {(link: string) => Promise<boolean>} open Tells whether the link was good. */
export function enableSharing(open) {
  let hideHint;
  byId("copy-link").addEventListener("click", async () => {
    byId("copy-outcome").textContent = (await copy(location.href)) ? "Copied." : "Copy it from the address bar.";
    byId("copy-hint").classList.add("shown");
    clearTimeout(hideHint);
    hideHint = setTimeout(() => {
      byId("copy-hint").classList.remove("shown");
      byId("copy-outcome").textContent = "";
    }, HINT_MS);
  });

  const form = byId("open-link");
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (await open(form.elements.link.value)) form.reset();
  });
  document.addEventListener("paste", (event) => {
    const text = event.clipboardData.getData("text");
    if (!looksLikeLink(text)) return;
    event.preventDefault();
    open(text);
  });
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
