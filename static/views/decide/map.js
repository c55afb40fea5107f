/** Throughput and stability over any two knobs. */

import { stream } from "../../lib/api.js";
import { element, setText } from "../../lib/dom.js";
import { chart } from "../../lib/plot.js";
import { detail } from "../../lib/sections.js";
import { bodyOf, candidateAnswer } from "./candidates.js";
import { describeCell, drawing, knobsAt, rowsOf } from "./map-drawing.js";

/** @import { Page } from "../../lib/types.js" */
/** @import { Start } from "./candidates.js" */
/** @import { Axis, Grid, Spot } from "./map-drawing.js" */

const USUAL_AXES = { x: "off_policy", y: "precision" };
/** @type {Record<string, number[]>} */
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const SETTLE_MS = 250; // A dragged slider gets the server to itself.
const REPORT_MS = 600;
const HINT = "Click a cell to load it, and Pin to compare it. By keyboard, the arrows pick a cell and Enter loads it.";

/** @param {Page} page */
export function mapView(page) {
  /** @type {{grid: Grid, start: Start, present: Spot | null} | undefined} */
  let drawn;
  /** @type {Spot | null} */
  let cursor = null;

  const axis = (/** @type {"x" | "y"} */ side) => page.state.options[`map.${side}`] ?? USUAL_AXES[side];
  const menus = { x: axisMenu("x"), y: axisMenu("y") };
  const notes = element("p", { class: "warning" });
  const reading = element("p", { id: "map-reading", role: "status" });
  const footnote = detail();
  const plot = chart("Stability map", {
    id: "map-chart",
    note: element("div", {}, reading, footnote),
    table: () => (drawn ? rowsOf(drawn.grid) : [[]]),
  });
  const stage = /** @type {HTMLElement} */ (plot.node.querySelector(".chart"));
  Object.assign(stage, { tabIndex: 0, role: "application", ariaLabel: `Stability map. ${HINT}` });
  stage.addEventListener("keydown", onKey);
  stage.addEventListener("blur", () => cursor && point(null));
  new ResizeObserver(paint).observe(stage); // The cells' numbers need room.
  plot.onClick(({ x, y }) => load({ column: x, row: y }));

  const { answer } = candidateAnswer(page, {
    name: "map",
    terms: () => ({ x: axis("x"), y: axis("y") }),
    ask: askForGrid,
    offers: ({ x, y }) => x.ticks.flatMap((across) => y.ticks.map((up) => ({ ...across.knobs, ...up.knobs }))),
    settleMs: SETTLE_MS,
    waiting: "Mapping…",
    body: element("div", { class: "stack" }, notes, plot.node),
    draw(grid, start) {
      if (start !== drawn?.start) [cursor, reading.textContent] = [null, ""];
      drawn = { grid, start, present: presentIn(grid) };
      paint();
    },
  });

  /** @param {"x" | "y"} side */
  function axisMenu(side) {
    const knobs = [
      { name: "precision", label: "Precision, on both sides", group: "Precision" },
      ...page.schema.knobs.filter(({ type }) => type !== "object" && type !== "array"),
    ];
    const groups = [...new Set(page.schema.knobs.map(({ group }) => group))].map((label) => {
      const members = knobs.filter(({ group }) => group === label);
      return element(
        "optgroup",
        { label },
        ...members.map((knob) => element("option", { value: knob.name }, knob.label)),
      );
    });
    function onchange() {
      const [chosen, other] = [menu.value, /** @type {"x" | "y"} */ (side === "x" ? "y" : "x")];
      if (chosen === axis(other)) page.setOption(`map.${other}`, axis(side)); // They swap.
      page.setOption(`map.${side}`, chosen);
    }
    const menu = element("select", { onchange }, ...groups);
    return menu;
  }

  /** @param {Grid} grid @returns {Spot | null} */
  function presentIn({ x, y }) {
    const config = { ...page.result?.config, ...page.state.knobs };
    const [column, row] = [x, y].map(({ ticks }) =>
      ticks.findIndex(({ knobs }) => Object.keys(knobs).every((name) => knobs[name] === config[name])),
    );
    return column < 0 || row < 0 ? null : { column, row };
  }

  function paint() {
    if (!drawn) return;
    const { traces, layout, remarks } = drawing(drawn.grid, drawn.present, cursor, stage.clientWidth);
    setText(notes, drawn.grid.notes.join(" "));
    setText(footnote, [HINT, ...remarks].join(" "));
    plot.draw(traces, layout);
  }

  /** @param {KeyboardEvent} event */
  function onKey(event) {
    if (!drawn || event.altKey || event.ctrlKey || event.metaKey) return;
    const from = cursor ?? drawn.present ?? { column: 0, row: 0 };
    /** @param {number} at @param {Axis} axis */
    const within = (at, { ticks }) => Math.min(Math.max(at, 0), ticks.length - 1);
    if (event.key === "Enter" || event.key === " ") load(from);
    else if (event.key in KEYS) {
      const [across, up] = KEYS[event.key];
      point({ column: within(from.column + across, drawn.grid.x), row: within(from.row + up, drawn.grid.y) });
    } else return;
    event.preventDefault();
  }

  /** @param {Spot | null} spot */
  function point(spot) {
    cursor = spot;
    setText(reading, spot && drawn ? describeCell(drawn.grid, spot).join(" ") : "");
    paint();
  }

  /** A refused cell has no result to move to, so it gives its reason instead. @param {Spot} spot */
  function load(spot) {
    if (!drawn || !answer.value) return;
    const { grid, start } = drawn;
    if (grid.cells[spot.row][spot.column]?.refusal) return point(spot);
    setText(reading, describeCell(grid, spot).join(" "));
    page.load({ ...start.knobs, ...knobsAt(grid, spot) });
  }

  const bar = element(
    "div",
    { class: "toolbar" },
    element("label", {}, "Across", menus.x),
    element("label", {}, "Up", menus.y),
  );
  return {
    nodes: [bar, answer.node],
    update() {
      [menus.x.value, menus.y.value] = [axis("x"), axis("y")];
      if (!drawn || !answer.value || !page.result) return;
      const present = presentIn(drawn.grid);
      if (JSON.stringify(present) === JSON.stringify(drawn.present)) return;
      drawn.present = present;
      paint();
    },
  };
}

/** @type {import("../../lib/answer.js").Asking<Grid>["ask"]} */
async function askForGrid(start, { signal, report }) {
  /** @type {Grid | undefined} */
  let grid;
  let reportedMs = performance.now();
  for await (const item of stream("map", bodyOf(start), signal)) {
    if (grid) grid.cells[item.row][item.column] = item;
    else grid = { ...item, cells: item.y.ticks.map(() => []) };
    if (!grid || performance.now() - reportedMs < REPORT_MS) continue;
    reportedMs = performance.now();
    report(grid);
  }
  if (grid && grid.cells.flat().length === grid.x.ticks.length * grid.y.ticks.length) return grid;
  throw new Error("The map ended early. The server's terminal shows the cause.");
}
