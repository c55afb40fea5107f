/** Evidence: how far to trust the forecast. */

import { viewSwitch } from "../../lib/sections.js";
import { accuracyView } from "./accuracy.js";
import { claimsView } from "./claims.js";
import { labView } from "./lab.js";

/** @type {import("../../lib/types.js").Mount} */
export function mount(root, page) {
  const { nodes, update } = viewSwitch(page, "Kind of evidence", {
    accuracy: { title: "Accuracy", build: () => accuracyView(page) },
    claims: { title: "Claims", build: () => claimsView(page) },
    lab: { title: "Lab", build: () => labView(page) },
  });
  root.append(...nodes);
  return { update };
}
