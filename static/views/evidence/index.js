/** Evidence: how far to trust the forecast. */

import { call } from "../../lib/api.js";
import { viewSwitch } from "../../lib/sections.js";
import { accuracyView } from "./accuracy.js";
import { claimsView } from "./claims.js";
import { labView } from "./lab.js";

/** @type {import("../../lib/types.js").Mount} */
export function mount(root, page) {
  /** @type {import("../../lib/types.js").Json} */
  let evidence;
  const load = async () => (evidence ??= await call("evidence"));
  const { nodes, update } = viewSwitch(page, "Kind of evidence", {
    accuracy: { title: "Accuracy", ...accuracyView(page, load) },
    claims: { title: "Claims", ...claimsView(page, load) },
    lab: { title: "Lab", ...labView(page) },
  });
  root.append(...nodes);
  return { update };
}
