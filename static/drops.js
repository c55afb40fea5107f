/** Files dropped anywhere on the page. */

const SNIFF_BYTES = 2 ** 16;

/** @param {(files: File[], kind: "profile"|"model"|"other") => void} take */
export function enableDrops(take) {
  const hint = (shown) => document.body.classList.toggle("dropping", shown);
  document.addEventListener("dragover", (event) => {
    if (!event.dataTransfer.types.includes("Files")) return;
    event.preventDefault();
    hint(true);
  });
  document.addEventListener("dragleave", (event) => event.relatedTarget || hint(false));
  document.addEventListener("drop", async (event) => {
    hint(false);
    const files = [...event.dataTransfer.files];
    if (!files.length || event.defaultPrevented) return; // A view's own drop area took them.
    event.preventDefault();
    take(files, files.length === 1 ? await kindOf(files[0]) : "other");
  });
}

/** By its keys, without parsing, so that a damaged profile gets a message about profiles. */
async function kindOf(file) {
  const start = await file
    .slice(0, SNIFF_BYTES)
    .text()
    .catch(() => ""); // A folder can't be read.
  const text = start.replace(/[\0\ufffd]/g, ""); // What is left of UTF-16 is then ASCII.
  const has = (key) => text.trimStart().startsWith("{") && new RegExp(`"${key}"\\s*:`).test(text);
  if (has("terms") || (has("version") && has("source"))) return "profile";
  return has("model_type") ? "model" : "other";
}
