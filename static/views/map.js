/** Throughput and stability over any two knobs. */

import { stream } from "../api.js";
import { element } from "../dom.js";
import { chart } from "../plot.js";
import { describeCell, drawing, rowsOf } from "./map-drawing.js";

export const styled = true;

const DEFAULT_AXES = { x: "off_policy", y: "precision" };
const KEYS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, 1], ArrowDown: [0, -1] };
const SETTLE_MS = 250; // A dragged slider gets the server to itself.
const REDRAW_MS = 500;
const BUSY_RETRY_MS = 1000;
const HINT = "Click a cell to move there. By keyboard, the arrows pick a cell and Enter moves.";

/**
 * @typedef {object} Grid
 * @property {object} x An axis: its name, label and ticks, each with a label and the knobs that it sets.
 * @property {object} y
 * @property {string[]} notes
 * @property {object[][]} cells By row and column; undefined until it has come.
 * @typedef {{column: number, row: number}} Place
 */

/** @param {HTMLElement} root @param {import("../main.js").Page} page @returns {import("../tabs.js").View} */
export function mount(root, page) {
  /** @type {Grid|null} */
  let grid = null;
  /** @type {Place|null} */
  let cursor = null;
  let wanted = null;
  let [request, timer, redraw] = [null, null, null];

  const menus = { x: axisMenu("x"), y: axisMenu("y") };
  const problem = element("p", { class: "problem", role: "alert" });
  const notes = element("p", { class: "warning" });
  const reading = element("p", { id: "map-reading", role: "status" });
  const footnote = element("p", { class: "detail" });
  const figure = chart("Stability map", { id: "map-chart", note: element("div", {}, reading, footnote), table: () => (grid ? rowsOf(grid) : [[]]) });
  const area = figure.node.querySelector(".chart");
  area.tabIndex = 0;
  area.setAttribute("role", "application");
  area.setAttribute("aria-label", `Stability map. ${HINT}`);
  area.addEventListener("keydown", onKey);
  area.addEventListener("blur", () => point(null));
  figure.onClick(({ x, y }) => moveTo({ column: x, row: y }));
  const labelled = (text, menu) => element("label", {}, text, menu);
  root.append(element("div", { class: "toolbar" }, labelled("Across", menus.x), labelled("Up", menus.y)), problem, notes, figure.node);

  function axisMenu(side) {
    const groups = Map.groupBy(page.schema.knobs.filter(({ type }) => type !== "object"), ({ group }) => group);
    groups.get("Precision").unshift({ name: "precision", label: "Precision, on both sides" });
    const options = (knobs) => knobs.map(({ name, label }) => element("option", { value: name }, label));
    function onchange() {
      const other = side === "x" ? "y" : "x";
      if (menus[side].value === menus[other].value) page.setOption(`map.${other}`, axis(side)); // They swap.
      page.setOption(`map.${side}`, menus[side].value);
      update();
    }
    return element("select", { onchange }, ...[...groups].map(([label, knobs]) => element("optgroup", { label }, ...options(knobs))));
  }

  const axis = (side) => page.option(`map.${side}`) ?? DEFAULT_AXES[side];

  /** @returns {Place|null} */
  function present() {
    const config = page.result?.config ?? {};
    const place = ({ ticks }) => ticks.findIndex(({ knobs }) => Object.keys(knobs).every((name) => knobs[name] === config[name]));
    const [column, row] = [place(grid.x), place(grid.y)];
    return column < 0 || row < 0 ? null : { column, row };
  }

  /** A move within the map needs no new one. */
  function update() {
    for (const side of ["x", "y"]) menus[side].value = axis(side);
    const body = { ...page.body(), x: axis("x"), y: axis("y") };
    const onAxes = [body.x, body.y].flatMap((name) => (name === "precision" ? ["rollout_format", "train_format"] : name));
    const next = { all: JSON.stringify(body), offAxes: JSON.stringify(Object.entries(body).filter(([name]) => !onAxes.includes(name))) };
    if (next.all !== wanted?.all && (next.offAxes !== wanted?.offAxes || !grid || !present())) {
      stop();
      timer = setTimeout(fetchGrid, wanted ? SETTLE_MS : 0, body);
      wanted = next;
      figure.node.setAttribute("aria-busy", true);
    }
    draw();
  }

  async function fetchGrid(body) {
    request = new AbortController();
    try {
      await stream("map", body, take, request.signal);
      problem.textContent = "";
    } catch (error) {
      if (error.name === "AbortError") return;
      problem.textContent = error.message;
      if (error.status === 429 || error.unreachable) return void (timer = setTimeout(fetchGrid, BUSY_RETRY_MS, body));
      grid = null;
    }
    await draw();
    if (!request.signal.aborted) figure.node.setAttribute("aria-busy", false);
  }

  function take(item) {
    if (item.x) [grid, cursor] = [{ ...item, cells: item.y.ticks.map(() => []) }, null];
    else grid.cells[item.row][item.column] = item;
    redraw ??= setTimeout(draw, REDRAW_MS);
  }

  function stop() {
    clearTimeout(timer);
    request?.abort();
  }

  function draw() {
    clearTimeout(redraw);
    redraw = null;
    figure.node.hidden = !grid && problem.textContent !== "";
    notes.textContent = grid?.notes.join(" ") ?? "";
    if (!grid) return null;
    const { traces, layout, remarks } = drawing(grid, present(), cursor, area.clientWidth);
    footnote.textContent = [HINT, ...remarks].join(" ");
    return figure.draw(traces, layout);
  }

  function onKey(event) {
    if (!grid || event.altKey || event.ctrlKey || event.metaKey) return;
    const from = cursor ?? present() ?? { column: 0, row: 0 };
    const within = (place, { ticks }) => Math.min(Math.max(place, 0), ticks.length - 1);
    if (event.key === "Enter" || event.key === " ") moveTo(from);
    else if (event.key in KEYS) {
      const [across, up] = KEYS[event.key];
      point({ column: within(from.column + across, grid.x), row: within(from.row + up, grid.y) });
    } else return;
    event.preventDefault();
  }

  function point(place) {
    cursor = place;
    reading.textContent = place ? describeCell(grid, place).join(". ") : "";
    draw();
  }

  /** A refused cell has no result to move to, so it gives its reason instead. */
  function moveTo({ column, row }) {
    if (grid.cells[row][column]?.refusal) return point({ column, row });
    reading.textContent = "";
    page.change({ ...grid.x.ticks[column].knobs, ...grid.y.ticks[row].knobs });
  }

  return {
    update,
    hide() {
      stop();
      if (figure.node.getAttribute("aria-busy") === "true") wanted = null;
    },
  };
}
