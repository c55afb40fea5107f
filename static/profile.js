/** Which profile is in use, and taking another by file picker. */

import { byId } from "./dom.js";

const BACKENDS = new Map([
  ["triton", "Triton kernels"],
  ["torch", "PyTorch reference"],
]);

/** @param {(file: File|null) => void} use Null stands for the shipped profile. */
export function enableProfiles(use) {
  const picker = byId("profile-file");
  byId("pick-profile").addEventListener("click", () => picker.click());
  byId("reset-profile").addEventListener("click", () => use(null));
  picker.addEventListener("change", () => {
    if (picker.files.length) use(picker.files[0]);
    picker.value = ""; // So that picking the same file again, after a change, reads it again.
  });
}

export function showProfile({ model, device, backend, shipped, notes }) {
  const parts = [model, device, BACKENDS.get(backend) ?? backend, shipped ? "shipped" : "custom"];
  byId("profile-source").textContent = parts.join(" · ");
  byId("profile-notes").textContent = notes.join(" ");
}
