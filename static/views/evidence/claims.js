/** The ledger: what the sources claim, beside what the model says. */

import { call } from "../../lib/api.js";
import { element, setText } from "../../lib/dom.js";
import { figure } from "../../lib/format.js";
import { detail } from "../../lib/sections.js";
import { table } from "../../lib/tables.js";

/** @import { Json, Page } from "../../lib/types.js" */

const ORDER = ["not reproduced", "reproduced", "input"];
const METHOD =
  "Each claim is a ratio. An input is one that the model was built to say. The runs behind most claims are in the fit, " +
  "so agreement is no independent test. Each claim links to its source.";

/** @param {Page} page */
export function claimsView(page) {
  const [lead, rows] = [element("p", { class: "lead" }), element("div")];

  /** @param {{ledger: Json[]}} evidence */
  function draw({ ledger }) {
    const groups = ORDER.map((status) => ledger.filter((entry) => entry.status === status));
    const [missed, met, inputs] = groups.map(({ length }) => length);
    setText(
      lead,
      `Of ${ledger.length} published claims, the model reproduces ${met}, misses ${missed}, and takes ${inputs} as inputs.`,
    );
    const header = ["Claim", "Published", "Ours", "Status"];
    rows.replaceChildren(
      table("The sources' claims", [header, ...groups.flat().map(cellsOf)], { numeric: [1, 2], stacked: true }),
    );
  }
  const body = element("div", { class: "stack claims" }, lead, detail(METHOD), rows);
  const { node } = page.answer({
    name: "claims",
    standalone: true,
    waiting: "Simulating the claims…",
    input: () => "all",
    ask: (_, { signal }) => call("evidence/claims", undefined, signal),
    body,
    draw,
  });
  return { nodes: [node] };
}

/** @param {Json} entry */
function cellsOf({ claim, source, measure, published, ours, status }) {
  return [
    element(
      "div",
      {},
      element("a", { href: source, target: "_blank", rel: "noreferrer" }, claim),
      " ",
      element("span", { class: "detail" }, measure),
    ),
    published === null ? "over 1" : figure(published),
    figure(ours),
    element("span", { class: status === ORDER[0] ? "miss" : status === "input" ? "unit" : undefined }, status),
  ];
}
