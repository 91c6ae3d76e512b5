// One scan, with as many of each block's points as the view deserves.
import { Batch, POINT_BYTES } from "./renderer.js";
import { call } from "./server.js";

const BUDGET = 3e6,
  FEWEST = 2048,
  SAMPLED = 40000;

export class Cloud {
  /** @type {(Batch | undefined)[]} */
  batches = [];
  /** @type {string[]} The version of each block's labels. */
  versions = [];
  /** @type {Float32Array[]} A few points of each block, for the overview. */
  samples = [];
  isFreed = false;

  /** @param {WebGL2RenderingContext} gl @param {string} scan @param {Layout} layout */
  constructor(gl, scan, layout) {
    this.gl = gl;
    this.scan = scan;
    this.layout = layout;
    this.size = layout.blocks.reduce((sum, block) => sum + block.size, 0);
  }

  /** @param {WebGL2RenderingContext} gl @param {string} scan */
  static async open(gl, scan) {
    const cloud = new Cloud(gl, scan, await call("layout", { scan }, {}));
    for (const [block, { size }] of cloud.layout.blocks.entries())
      await cloud.#load(block, cloud.size > BUDGET ? FEWEST : size);
    return cloud;
  }

  get loaded() {
    return this.batches.reduce((sum, batch) => sum + (batch?.count ?? 0), 0);
  }

  /**
   * Blocks near what is looked at get all their points, and the others share the rest of the budget.
   * @param {import("./camera.js").Camera} camera
   */
  wanted(camera) {
    const { blocks } = this.layout;
    if (this.size <= BUDGET) return blocks.map(({ size }) => size);
    const weights = blocks.map(({ low, high }) => {
      const gap = Math.hypot(...camera.target.map((at, axis) => Math.max(low[axis] - at, 0, at - high[axis])));
      return 1 / (gap + camera.distance / 2) ** 3;
    });
    /** @type {(scale: number) => number[]} */
    const counts = (scale) =>
      blocks.map(({ size }, block) =>
        Math.min(size, Math.max(FEWEST, 2 ** Math.ceil(Math.log2(scale * weights[block])))),
      );
    let scale = FEWEST / Math.max(...weights);
    for (let step = 0; step < 40 && counts(2 * scale).reduce((sum, count) => sum + count) <= BUDGET; step++) scale *= 2;
    return counts(scale);
  }

  /**
   * Fetches the one thing that is most out of date. False if there was none.
   * @param {number[]} wanted @param {string} version
   */
  async improve(wanted, version) {
    const order = [...wanted.keys()].sort((one, other) => wanted[other] - wanted[one]);
    const block = order.find((at) => {
      const count = this.batches[at]?.count ?? 0;
      return count < wanted[at] || count > 4 * wanted[at] || this.versions[at] !== version;
    });
    if (block === undefined) return false;
    if (this.batches[block]?.count !== wanted[block]) await this.#load(block, wanted[block]);
    const labels = await call("labels", { scan: this.scan, block, count: wanted[block] });
    if (!this.isFreed) this.batches[block]?.setLabels(labels);
    this.versions[block] = version;
    return true;
  }

  free() {
    this.isFreed = true;
    for (const batch of this.batches) batch?.free();
  }

  /** @param {number} block @param {number} count */
  async #load(block, count) {
    const points = await call("points", { scan: this.scan, block, count }, {});
    if (this.isFreed) return;
    this.batches[block]?.free();
    this.batches[block] = new Batch(this.gl, points);
    this.samples[block] ??= new Float32Array(
      points.slice(0, POINT_BYTES * Math.ceil((SAMPLED * this.layout.blocks[block].size) / this.size)),
    );
  }
}
