// The scan on screen, and the mouse on it.
import { Camera } from "./camera.js";
import { Cloud } from "./cloud.js";
import { byId } from "./dom.js";
import { drawOverlay, Overview } from "./overlay.js";
import { Batch, POINT_BYTES, Renderer } from "./renderer.js";
import { call, pause } from "./server.js";

const ASKED = [1, 0.2, 0.85],
  SELECTED = [1, 0.9, 0.2],
  RADIUS = { click: 9, brush: 16, lasso: 0, split: 0 };
const KEPT_POINTS = 8e6,
  KEPT_SCANS = 32,
  POINTS_IN_MOTION = 1e6;

/** @typedef {keyof typeof RADIUS} Tool */
/** @typedef {{tool: Tool, path: Vector[], radius: number, matrix: number[]}} Drawing */

/** @param {Marks} marks */
export function extentOf({ xyz, aboveGround }) {
  const axes = [0, 1, 2].map((axis) => xyz.filter((_, at) => at % 3 === axis));
  /** @type {(values: number[]) => number} */
  const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
  const across = Math.hypot(
    ...axes.map((along) => along.reduce((a, b) => Math.max(a, b)) - along.reduce((a, b) => Math.min(a, b))),
  );
  return { middle: axes.map(mean), across, height: Math.max(mean(aboveGround), 0) };
}

export class Viewer {
  camera = new Camera();
  renderer = new Renderer(byId("points", HTMLCanvasElement));
  overlay = byId("overlay", HTMLCanvasElement);
  overview = new Overview(byId("overview", HTMLCanvasElement));
  colouring = "height";
  /** Of the answers and predictions. */
  version = "";
  /** @type {Cloud | null} */
  cloud = null;
  /** @type {{cloud: Cloud, matrix: number[]}[]} */
  stacked = [];
  /** @type {Map<string, Promise<Cloud>>} The latest used come last. */
  #clouds = new Map();
  /** @type {{batch: Batch, ring: number[]}[]} */
  #marks = [];
  /** @type {ReturnType<typeof extentOf> | null} */
  #asked = null;
  /** @type {Drawing | null} */
  #drawing = null;
  #isDue = false;
  #isDragged = false;

  /** @param {() => Tool} toolInUse @param {(drawing: Drawing) => void} onDrawn */
  constructor(toolInUse, onDrawn) {
    new ResizeObserver(
      ([
        {
          contentRect: { width, height },
        },
      ]) => {
        Object.assign(this.camera, { width, height });
        [this.overlay.width, this.overlay.height] = [width, height].map((side) =>
          Math.max(1, Math.round(side * devicePixelRatio)),
        );
        this.renderer.resize(this.overlay.width, this.overlay.height);
        this.redraw();
      },
    ).observe(this.overlay);
    this.#listen(toolInUse, onDrawn);
    this.#keepFetching();
  }

  /** @param {string} scan */
  load(scan) {
    const cloud = this.#clouds.get(scan) ?? Cloud.open(this.renderer.gl, scan);
    this.#clouds.delete(scan);
    this.#clouds.set(scan, cloud);
    cloud.catch(() => this.#clouds.delete(scan));
    return cloud;
  }

  /** @param {string} scan @param {Marks | null} marks What to fly to, or else the whole scan. */
  async show(scan, marks) {
    const cloud = await this.load(scan),
      isSame = cloud === this.cloud,
      {
        sensor,
        bounds: [low, high],
      } = cloud.layout;
    const wide = Math.hypot(high[0] - low[0], high[1] - low[1]);
    if (!isSame) [this.cloud, this.stacked] = [cloud, []];
    if (marks) {
      const { middle, across } = extentOf(marks);
      // From the sensor's side, since that is the side of things that has points.
      const yaw = sensor ? Math.atan2(middle[1] - sensor[1], middle[0] - sensor[0]) + 0.35 : this.camera.yaw;
      const context = sensor ? 8 + 0.7 * Math.hypot(middle[0] - sensor[0], middle[1] - sensor[1]) : 26;
      this.camera.flyTo(middle, Math.max(3 * across, Math.min(context, wide / 2)), yaw, isSame);
    } else {
      this.camera.flyTo(
        low.map((at, axis) => (at + high[axis]) / 2),
        wide,
        this.camera.yaw,
        isSame,
      );
    }
    this.#forgetOldScans();
    this.redraw();
  }

  /** @param {Question | null} question @param {Marks[]} selected */
  mark(question, selected) {
    for (const { batch } of this.#marks) batch.free();
    const isPartly = question?.labels.some((label) => label === -2);
    this.#marks = [
      ...(question
        ? [{ batch: this.#batchOf(question, (point) => !isPartly || question.labels[point] === -2), ring: ASKED }]
        : []),
      ...selected.map((marks) => ({ batch: this.#batchOf(marks, () => true), ring: SELECTED })),
    ];
    this.#asked = question && extentOf(question);
    this.redraw();
  }

  /** @param {boolean} isOn */
  async stack(isOn) {
    const { cloud } = this;
    /** @type {{scan: string, matrix: number[]}[]} */
    const frames = isOn && cloud ? await call("neighbours", { scan: cloud.scan }, {}) : [];
    const stacked = await Promise.all(
      frames.map(async ({ scan, matrix }) => ({ cloud: await this.load(scan), matrix })),
    );
    if (cloud === this.cloud) this.stacked = stacked;
    this.redraw();
  }

  redraw() {
    if (!this.#isDue) requestAnimationFrame(() => this.#draw());
    this.#isDue = true;
  }

  #draw() {
    const { camera, cloud } = this;
    this.#isDue = false;
    if (!cloud) return;
    camera.advance();
    const shown = [{ cloud, matrix: undefined }, ...this.stacked],
      loaded = shown.reduce((sum, one) => sum + one.cloud.loaded, 0);
    const share = camera.flight || this.#isDragged ? Math.min(1, POINTS_IN_MOTION / loaded) : 1;
    const parts = shown.flatMap((one) =>
      one.cloud.batches.flatMap((batch) => (batch ? [{ batch, count: share * batch.count, model: one.matrix }] : [])),
    );
    const { layout } = cloud,
      [low, high] = layout.bounds;
    const spacing = Math.sqrt(((high[0] - low[0]) * (high[1] - low[1])) / cloud.size);
    this.renderer.draw(camera, parts, this.#marks, {
      colouring: this.colouring,
      tall: layout.tall,
      pointSize: layout.sensor ? Math.min(spacing, 0.07) : spacing,
    });
    drawOverlay(this.overlay, camera, layout, this.#asked, this.#drawing);
    this.overview.draw(cloud, camera);
    if (camera.flight || (share < 1 && !this.#isDragged)) this.redraw();
  }

  async #keepFetching() {
    for (;;) {
      const { cloud, camera } = this;
      // A failure is tried again, and the page's own call for the state says what is wrong.
      const changed =
        cloud && !camera.flight && (await cloud.improve(cloud.wanted(camera), this.version).catch(() => false));
      if (changed) this.redraw();
      else await pause(100);
    }
  }

  async #forgetOldScans() {
    let [points, scans] = [0, 0];
    for (const [scan, loading] of [...this.#clouds].reverse()) {
      const cloud = await loading.catch(() => null),
        isShown = cloud === this.cloud || this.stacked.some((one) => one.cloud === cloud);
      [points, scans] = [points + (cloud?.loaded ?? 0), scans + 1];
      if (cloud && !isShown && (points > KEPT_POINTS || scans > KEPT_SCANS) && this.#clouds.delete(scan)) cloud.free();
    }
  }

  /** @param {Marks} marks @param {(point: number) => boolean} isKept */
  #batchOf({ xyz, intensity, rgb }, isKept) {
    const kept = [...intensity.keys()].filter(isKept),
      bytes = new Uint8Array(POINT_BYTES * kept.length),
      floats = new Float32Array(bytes.buffer);
    kept.forEach((point, at) => {
      floats.set(xyz.slice(3 * point, 3 * point + 3), (at * POINT_BYTES) / 4);
      bytes.set([...rgb.slice(3 * point, 3 * point + 3), intensity[point]], at * POINT_BYTES + 16);
    });
    return new Batch(this.renderer.gl, bytes.buffer);
  }

  /** @param {() => Tool} toolInUse @param {(drawing: Drawing) => void} onDrawn */
  #listen(toolInUse, onDrawn) {
    const { overlay, camera } = this;
    /** @type {(tool: Tool, event: MouseEvent) => Drawing} */
    const begin = (tool, event) => ({
      tool,
      path: [[event.offsetX, event.offsetY]],
      radius: RADIUS[tool],
      matrix: camera.rows.flat(),
    });
    let last = [0, 0],
      travelled = 0;
    overlay.oncontextmenu = (event) => event.preventDefault();
    overlay.onpointerdown = (event) => {
      const tool = event.shiftKey ? "lasso" : event.altKey ? "brush" : toolInUse();
      overlay.setPointerCapture(event.pointerId);
      [last, travelled, this.#isDragged] = [[event.offsetX, event.offsetY], 0, true];
      this.#drawing = event.button === 0 && tool !== "click" ? begin(tool, event) : null;
    };
    overlay.onpointermove = (event) => {
      if (!this.#isDragged) return;
      const [x, y] = [event.offsetX - last[0], event.offsetY - last[1]];
      [last, travelled] = [[event.offsetX, event.offsetY], travelled + Math.hypot(x, y)];
      if (this.#drawing) this.#drawing.path.push(last);
      else if (event.buttons === 1 && !event.ctrlKey) camera.turn(x, y);
      else camera.slide(x, y);
      this.redraw();
    };
    overlay.onpointerup = (event) => {
      const drawing = this.#drawing ?? (event.button === 0 && travelled < 4 ? begin("click", event) : null);
      [this.#drawing, this.#isDragged] = [null, false];
      if (drawing) onDrawn(drawing);
      this.redraw();
    };
    overlay.addEventListener(
      "wheel",
      (event) => {
        event.preventDefault();
        camera.zoom(Math.exp(Math.max(-0.3, Math.min(0.3, event.deltaY / 400))));
        this.redraw();
      },
      { passive: false },
    );
    this.overview.canvas.onclick = (event) => {
      if (!this.cloud) return;
      const [x, y] = this.overview.placeAt(this.cloud, event.offsetX, event.offsetY);
      let [nearest, ground] = [Infinity, camera.target[2]];
      for (const sample of this.cloud.samples) {
        for (let at = 0; at < sample.length; at += POINT_BYTES / 4) {
          const gap = Math.hypot(sample[at] - x, sample[at + 1] - y);
          if (gap < nearest) [nearest, ground] = [gap, sample[at + 2] - sample[at + 3]];
        }
      }
      camera.flyTo([x, y, ground], camera.distance);
      this.redraw();
    };
  }
}
