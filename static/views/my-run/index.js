/** My run: one drop zone, and what came of the files. */

import { element } from "../../lib/dom.js";
import { viewSwitch } from "../../lib/sections.js";
import { calibrationView } from "./calibration.js";
import { customView } from "./custom.js";
import { dropZone } from "./drop-zone.js";
import { fitPanel } from "./fit.js";
import { outcomePanel } from "./outcome.js";
import { scriptPanel } from "./script.js";
import { takersFor } from "./takers.js";

/** @type {import("../../lib/types.js").Mount} */
export function mount(root, page) {
  const fit = fitPanel(page, (name, act) => zone.work(name, act));
  const script = scriptPanel(page, fit.describeRun);
  const panels = [script, fit, outcomePanel(page)];
  const views = viewSwitch(page, "Part of my run", {
    fit: {
      title: "Script and log",
      node: element("div", { class: "view" }, ...panels.map(({ node }) => node)),
      update: () => panels.forEach((panel) => panel.update()),
    },
    custom: { title: "Your setup", ...customView(page) },
    calibration: { title: "Calibration", ...calibrationView(page) },
  });

  /** A long upload may end after the user has gone elsewhere. @param {string} view */
  function show(view) {
    if (!root.hidden) page.open(view);
  }
  const zone = dropZone(takersFor(page, script, fit), show);
  root.append(zone.node, ...views.nodes);
  return { update: views.update, drop: zone.drop };
}
