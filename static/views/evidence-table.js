/** The Evidence view's points as rows, which the keyboard can reach. */

import { element, pageLink } from "../dom.js";
import { table } from "../tables.js";

/** The run's name, which opens it, and its source. */
export function caseLinks(run, page) {
  const source = { href: run.source, target: "_blank", rel: "noreferrer", "aria-label": `source of ${run.id}` };
  const open = () => {
    page.load(run.config);
    page.openView("simulate");
  };
  return [pageLink({ href: page.linkTo(run.config) }, open, run.id), " (", element("a", source, "source"), ")"];
}

/** @param {import("./evidence-charts.js").Point[]} points */
export function casesTable(points, page) {
  const rows = points
    .toSorted((a, b) => b.miss - a.miss || Math.min(b.error, 99) - Math.min(a.error, 99))
    .map(({ run, quantity, measured, predicted, miss }) => [
      element("span", {}, ...caseLinks(run, page)),
      quantity,
      measured,
      predicted,
      miss ? element("strong", {}, "miss") : "hit",
    ]);
  return table("Every comparison", [["Run", "Quantity", "Measured", "Predicted", "Call"], ...rows], { numeric: [2, 3] });
}
