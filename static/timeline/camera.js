/** Which part of a scene is in view, and where each of its rows lies. No DOM. */

export const LABELS_PX = 60;
export const AXIS_PX = 18;
export const TRACK_PX = 16;
export const GAP_PX = 4;

const MOST_ZOOM = 10_000;
const MOST_PITCH_PX = 10;
const ZOOMED_PITCH_PX = 6;
const REACH_PX = 3; // A pointer this near a slice is on it.

const clamp = (value, least, most) => Math.min(most, Math.max(least, value));

/** Rows count from the bottom: the trainer, the pushes, the samplers, and then the lanes of rollouts. */
export class Camera {
  /** As shares of the scene, so that they carry over to the next result. */
  left = 0;
  width = 1;
  bottom = 0;

  /** @param {import("./scene.js").Scene} scene @param {boolean} growsLanes As time is zoomed. */
  aim(scene, widthPx, heightPx, growsLanes) {
    const tracks = Object.values(scene.tracks).reverse();
    Object.assign(this, { scene, widthPx, heightPx, growsLanes, tracks: tracks.length, rows: [...tracks, ...scene.lanes] });
    this.plotPx = widthPx - LABELS_PX;
    this.lanesPx = this.#trackTop(tracks.length - 1) - 2 * GAP_PX;
    this.pan(0, 0);
  }

  get isZoomed() {
    return this.width < 1;
  }

  get pitchPx() {
    const fitPx = Math.min(MOST_PITCH_PX, this.lanesPx / this.scene.lanes.length);
    return this.growsLanes ? Math.max(fitPx, Math.min(ZOOMED_PITCH_PX, fitPx / this.width)) : fitPx;
  }

  get allLanesPx() {
    return Math.max(this.lanesPx, this.pitchPx * this.scene.lanes.length);
  }

  /** Lanes thinner than a pixel would only blur, so then one in this many stands for them. */
  get laneStride() {
    return Math.ceil(1 / this.pitchPx);
  }

  x(timeS) {
    const { startS, endS } = this.scene;
    return LABELS_PX + (this.plotPx * ((timeS - startS) / (endS - startS) - this.left)) / this.width;
  }

  timeAt(x) {
    const { startS, endS } = this.scene;
    return startS + (endS - startS) * (this.left + (this.width * (x - LABELS_PX)) / this.plotPx);
  }

  /** @returns {{y: number, heightPx: number}} */
  band(row) {
    if (row < this.tracks) return { y: this.#trackTop(row), heightPx: TRACK_PX };
    const [pitchPx, stride] = [this.pitchPx, this.laneStride];
    const y = this.lanesPx + this.bottom * this.allLanesPx - (row - this.tracks + stride) * pitchPx;
    return { y, heightPx: pitchPx >= 2.5 ? pitchPx - 1 : 0.8 * stride * pitchPx };
  }

  /** The slice at a point, if any. @returns {{row: number, index: number}|null} */
  pick(x, y) {
    const lane = Math.floor((this.lanesPx + this.bottom * this.allLanesPx - y) / this.pitchPx);
    const track = Math.floor((this.heightPx - AXIS_PX - GAP_PX / 2 - y) / (TRACK_PX + GAP_PX));
    const row = y < this.lanesPx ? this.tracks + lane - (lane % this.laneStride) : Math.min(track, this.tracks - 1);
    const place = x >= LABELS_PX && this.nearest(row, this.timeAt(x));
    if (!place) return null;
    const { startS, endS } = this.sliceAt(place);
    return x > this.x(startS) - REACH_PX && x < this.x(endS) + REACH_PX ? place : null;
  }

  nearest(row, timeS) {
    const distances = (this.rows[row] ?? []).map(({ startS, endS }) => Math.max(startS - timeS, timeS - endS, 0));
    return distances.length ? { row, index: distances.indexOf(Math.min(...distances)) } : null;
  }

  sliceAt({ row, index }) {
    return this.rows[row][index];
  }

  /** Moves the picture by this many pixels. */
  pan(rightPx, downPx) {
    this.left = clamp(this.left - (this.width * rightPx) / this.plotPx, 0, 1 - this.width);
    this.bottom = clamp(this.bottom + downPx / this.allLanesPx, 0, 1 - this.lanesPx / this.allLanesPx);
  }

  /** What lies at the point stays there. */
  zoom(factor, x = LABELS_PX + this.plotPx / 2, y = this.lanesPx / 2) {
    const [across, upPx] = [clamp((x - LABELS_PX) / this.plotPx, 0, 1), Math.max(0, this.lanesPx - y)];
    const [time, lane] = [this.left + across * this.width, this.bottom + upPx / this.allLanesPx];
    this.width = this.width / factor > 0.999 ? 1 : Math.max(1 / MOST_ZOOM, this.width / factor);
    [this.left, this.bottom] = [time - across * this.width, lane - upPx / this.allLanesPx];
    this.pan(0, 0);
  }

  /** Fills the view with a slice, or without one, with the whole scene. */
  fit(place) {
    if (!place) return this.zoom(0);
    const { startS, endS } = this.sliceAt(place);
    this.zoom((0.8 * this.plotPx) / (this.x(endS) - this.x(startS)));
    this.pan(LABELS_PX + this.plotPx / 2 - this.x((startS + endS) / 2), 0);
    return this.reveal(place);
  }

  /** Pans to a slice that is out of view. */
  reveal(place) {
    const [{ startS, endS }, { y }] = [this.sliceAt(place), this.band(place.row)];
    const isAside = this.x(endS) <= LABELS_PX + 1 || this.x(startS) >= this.widthPx - 1;
    const isHidden = place.row >= this.tracks && (y < 0 || y > this.lanesPx - this.pitchPx);
    this.pan(isAside ? LABELS_PX + this.plotPx / 2 - this.x((startS + endS) / 2) : 0, isHidden ? this.lanesPx / 2 - y : 0);
  }

  #trackTop(row) {
    return this.heightPx - AXIS_PX - (row + 1) * (TRACK_PX + GAP_PX);
  }
}
