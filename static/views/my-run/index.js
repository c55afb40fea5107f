/** My run: one drop zone, and what came of the files. */

import { viewSwitch } from "../../lib/sections.js";
import { calibrationPanels } from "./calibration.js";
import { customPanels } from "./custom.js";
import { dropZone } from "./drop-zone.js";
import { fitPanel } from "./fit.js";
import { outcomePanel } from "./outcome.js";
import { scriptPanel } from "./script.js";
import { takersFor } from "./takers.js";

/** @param {{node: Node, update?: () => void}[]} panels */
const viewOf = (panels) => ({
  nodes: panels.map(({ node }) => node),
  update: () => panels.forEach((panel) => panel.update?.()),
});

/** @type {import("../../lib/types.js").Mount} */
export function mount(root, page) {
  const fit = fitPanel(page, (name, act) => zone.work(name, act));
  const script = scriptPanel(page, fit.describeRun);
  const views = viewSwitch(page, "Part of my run", {
    fit: { title: "Script and log", build: () => viewOf([script, fit, outcomePanel(page)]) },
    custom: { title: "Your setup", build: () => viewOf(customPanels(page)) },
    calibration: { title: "Calibration", build: () => viewOf(calibrationPanels(page)) },
  });

  /** A long upload may end after the user has gone elsewhere. @param {string} view */
  function show(view) {
    if (!root.hidden) page.open(view);
  }
  const zone = dropZone(takersFor(page, script, fit), show);
  root.append(zone.node, ...views.nodes);
  return { update: views.update, drop: zone.drop };
}
