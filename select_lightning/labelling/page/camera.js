// A camera that turns round a point, with z up.
const FOCAL = 1.2,
  FLIGHT = 250;

/** @type {(a: Vector, b: Vector) => number} */
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

export class Camera {
  target = [0, 0, 0];
  distance = 30;
  yaw = 0.6;
  pitch = 0.5;
  width = 1;
  height = 1;
  /** @type {{from: number[], to: number[], start: number} | null} */
  flight = null;

  /** The pixels that a metre takes at the distance of one. */
  get focal() {
    return FOCAL * this.height;
  }

  /** Right, up and forward. */
  get axes() {
    const [c, s, flat, steep] = [Math.cos(this.yaw), Math.sin(this.yaw), Math.cos(this.pitch), Math.sin(this.pitch)];
    return [
      [s, -c, 0],
      [c * steep, s * steep, flat],
      [c * flat, s * flat, -steep],
    ];
  }

  /** Three rows, from a point to its pixel's x and y times its depth, and that depth. */
  get rows() {
    const [right, up, forward] = this.axes,
      eye = this.target.map((at, axis) => at - this.distance * forward[axis]);
    const x = forward.map((ahead, axis) => this.focal * right[axis] + (this.width / 2) * ahead);
    const y = forward.map((ahead, axis) => -this.focal * up[axis] + (this.height / 2) * ahead);
    return [x, y, forward].map((row) => [...row, -dot(row, eye)]);
  }

  /** @param {Vector} point @returns {Vector} Its pixel, and its depth. */
  project(point, rows = this.rows) {
    const [x, y, depth] = rows.map((row) => dot(row, point) + row[3]);
    return [x / depth, y / depth, depth];
  }

  /** @param {Vector} target @param {number} distance @param {boolean} isNear Another scan is jumped to. */
  flyTo(target, distance, yaw = this.yaw, isNear = true) {
    const turn = yaw - this.yaw,
      to = [...target, distance, this.yaw + Math.atan2(Math.sin(turn), Math.cos(turn))];
    const isFlown = isNear && !matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.flight = {
      from: [...this.target, this.distance, this.yaw],
      to,
      start: isFlown ? performance.now() : -Infinity,
    };
    this.advance();
  }

  advance() {
    if (!this.flight) return;
    const { from, to, start } = this.flight,
      left = Math.max(0, 1 - (performance.now() - start) / FLIGHT) ** 2;
    const now = to.map((end, place) => end + left * (from[place] - end));
    [this.target, this.distance, this.yaw] = [now.slice(0, 3), now[3], now[4]];
    if (!left) this.flight = null;
  }

  /** @param {number} x @param {number} y In pixels. */
  turn(x, y) {
    this.flight = null;
    this.yaw -= x / 200;
    this.pitch = Math.max(-1.57, Math.min(1.57, this.pitch + y / 200));
  }

  /** @param {number} x @param {number} y In pixels. */
  slide(x, y) {
    const [right, up] = this.axes,
      metres = this.distance / this.focal;
    this.flight = null;
    this.target = this.target.map((at, axis) => at + metres * (y * up[axis] - x * right[axis]));
  }

  /** @param {number} factor */
  zoom(factor) {
    this.flight = null;
    this.distance = Math.max(0.2, Math.min(1e5, this.distance * factor));
  }
}
