/** Mouse, touch and keys on the timeline. A plain wheel, an upward swipe and typing are left to the page. */

export const ZOOM_STEP = 1.5;
const PAN_SHARE = 0.2;
const WHEEL_PX_PER_DOUBLING = 160;
const CLICK_PX = 4;
const TYPING = 'textarea, select, [contenteditable], input:not([type="range"], [type="checkbox"], [type="radio"])';

export const KEYS = [
  ["W, S", "Zoom in and out. So do Ctrl with the wheel, and a pinch."],
  ["A, D", "Pan. So does a drag."],
  ["F", "Fit the selected slice, or everything. So does a double click."],
  ["Arrows", "Select a slice. So does a click."],
  ["Esc", "Clear the selection."],
];

/**
 * @param {HTMLCanvasElement} canvas
 * @param {import("./camera.js").Camera} camera
 * @param {object} view Has `selected`, and `moved()`, `hover(place, point)`, `select(place)` and `showKeys(shown?)`.
 */
export function listen(canvas, camera, view) {
  const pointOf = ({ clientX, clientY }) => {
    const box = canvas.getBoundingClientRect();
    return { x: clientX - box.left, y: clientY - box.top };
  };
  const pressed = new Map();
  let [mouse, travelPx] = [null, 0];

  canvas.addEventListener("pointerdown", (event) => {
    if (event.button) return;
    travelPx = pressed.size ? Infinity : 0;
    pressed.set(event.pointerId, pointOf(event));
    canvas.setPointerCapture(event.pointerId);
  });
  canvas.addEventListener("pointermove", (event) => {
    const point = pointOf(event);
    if (event.pointerType !== "touch") mouse = point;
    if (!pressed.has(event.pointerId)) return view.hover(camera.pick(point.x, point.y), point);
    const before = grip([...pressed.values()]);
    const after = grip([...pressed.set(event.pointerId, point).values()]);
    travelPx += Math.hypot(after.x - before.x, after.y - before.y);
    camera.pan(after.x - before.x, after.y - before.y);
    if (before.spreadPx && after.spreadPx) camera.zoom(after.spreadPx / before.spreadPx, after.x, after.y);
    return view.moved();
  });
  canvas.addEventListener("pointerup", (event) => {
    const { x, y } = pointOf(event);
    if (pressed.delete(event.pointerId) && travelPx < CLICK_PX) view.select(camera.pick(x, y));
  });
  canvas.addEventListener("pointercancel", (event) => pressed.delete(event.pointerId));
  canvas.addEventListener("pointerleave", () => view.hover((mouse = null)));
  canvas.addEventListener("dblclick", fit);
  canvas.addEventListener("blur", () => view.select(null));

  function onWheel(event) {
    const unitPx = event.deltaMode ? 16 : 1;
    const sidewaysPx = unitPx * (event.shiftKey ? event.deltaX || event.deltaY : Math.abs(event.deltaX) > Math.abs(event.deltaY) && event.deltaX);
    const { x, y } = pointOf(event);
    if (event.ctrlKey || event.metaKey) camera.zoom(2 ** ((-unitPx * event.deltaY) / WHEEL_PX_PER_DOUBLING), x, y);
    else if (sidewaysPx && camera.isZoomed) camera.pan(-sidewaysPx, 0);
    else return;
    event.preventDefault();
    view.moved();
  }
  canvas.addEventListener("wheel", onWheel, { passive: false });

  /** A second time, it goes back to the whole. */
  function fit() {
    const before = camera.width;
    camera.fit(view.selected);
    if (Math.abs(camera.width / before - 1) < 1e-6) camera.fit(null);
    view.moved();
  }

  const anywhere = {
    w: () => camera.zoom(ZOOM_STEP, mouse?.x, mouse?.y),
    s: () => camera.zoom(1 / ZOOM_STEP, mouse?.x, mouse?.y),
    a: () => camera.pan(PAN_SHARE * camera.plotPx, 0),
    d: () => camera.pan(-PAN_SHARE * camera.plotPx, 0),
    f: fit,
    "?": () => view.showKeys(),
  };
  const step = (along, up) => () => view.select(neighbour(camera, view.selected, along, up));
  const inFocus = {
    ...anywhere,
    arrowleft: step(-1, 0),
    arrowright: step(1, 0),
    arrowup: step(0, 1),
    arrowdown: step(0, -1),
    escape: () => view.select(null),
  };
  addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest?.(TYPING)) return;
    if (event.key === "Escape") view.showKeys(false);
    const keys = event.target === canvas ? inFocus : canvas.parentNode.matches(":hover, :focus-within") && anywhere;
    const act = keys[event.key?.toLowerCase()];
    if (!act) return;
    event.preventDefault();
    act();
    view.moved();
  });
}

/** The middle of one or two pointers, and how far apart they are. */
function grip([first, second = first]) {
  return { x: (first.x + second.x) / 2, y: (first.y + second.y) / 2, spreadPx: Math.hypot(first.x - second.x, first.y - second.y) };
}

/** The first arrow selects the trainer's slice in the middle of the view. */
function neighbour(camera, place, along, up) {
  const [fromS, toS] = [camera.widthPx - camera.plotPx, camera.widthPx].map((x) => camera.timeAt(x));
  if (!place) return camera.nearest(0, (fromS + toS) / 2);
  if (along) return camera.rows[place.row][place.index + along] ? { ...place, index: place.index + along } : place;
  const { startS, endS } = camera.sliceAt(place);
  let row = place.row + up;
  while (camera.rows[row]?.length === 0) row += up;
  return camera.nearest(row, (Math.max(fromS, startS) + Math.min(toS, endS)) / 2) ?? place;
}
