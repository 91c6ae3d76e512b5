// What is drawn flat over the points: the scale, the sensor, the height above the ground, and the overview.
import { POINT_BYTES } from "./renderer.js";

/** @typedef {import("./camera.js").Camera} Camera */
/** @typedef {import("./cloud.js").Cloud} Cloud */

/** @type {(canvas: HTMLCanvasElement) => CanvasRenderingContext2D} */
const contextOf = (canvas) => /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));

/** @param {CanvasRenderingContext2D} pen @param {string} text @param {number} x @param {number} y */
function write(pen, text, x, y) {
  pen.save();
  Object.assign(pen, { strokeStyle: "#000", lineWidth: 3, lineJoin: "round" });
  pen.strokeText(text, x, y);
  pen.fillText(text, x, y);
  pen.restore();
}

/** @param {CanvasRenderingContext2D} pen @param {Vector[]} pixels */
function line(pen, pixels) {
  pen.beginPath();
  for (const [x, y] of pixels) pen.lineTo(x, y);
  pen.stroke();
}

/**
 * @param {HTMLCanvasElement} canvas @param {Camera} camera @param {Layout} layout
 * @param {{middle: Vector, height: number} | null} asked
 * @param {{path: Vector[], radius: number} | null} drawing
 */
export function drawOverlay(canvas, camera, layout, asked, drawing) {
  const pen = contextOf(canvas);
  pen.reset();
  pen.scale(canvas.width / camera.width, canvas.height / camera.height);
  Object.assign(pen, { strokeStyle: "#fff", fillStyle: "#fff", font: "13px system-ui, sans-serif", lineWidth: 1.5 });

  const perMetre = camera.focal / camera.distance,
    decade = 10 ** Math.floor(Math.log10(160 / perMetre));
  const metres = decade * ([5, 2].find((step) => step * decade * perMetre <= 160) ?? 1);
  const [right, low] = [14 + metres * perMetre, camera.height - 12];
  line(pen, [
    [14, low - 5],
    [14, low],
    [right, low],
    [right, low - 5],
  ]);
  write(pen, `${Number(metres.toPrecision(1))} m`, 19, low - 6);

  const sensor = layout.sensor && camera.project(layout.sensor);
  if (sensor && sensor[2] > 0) write(pen, "▲ sensor", sensor[0] - 6, sensor[1] + 4);
  if (asked) {
    const [x, y, z] = asked.middle,
      top = camera.project(asked.middle),
      foot = camera.project([x, y, z - asked.height]);
    if (top[2] > 0 && foot[2] > 0 && asked.height >= 0.3) {
      pen.setLineDash([4, 3]);
      line(pen, [top, foot]);
      write(pen, `${asked.height.toFixed(1)} m`, foot[0] + 5, foot[1] + 12);
      pen.setLineDash([]);
    }
  }
  if (drawing) {
    Object.assign(pen, {
      strokeStyle: drawing.radius ? "#ffffff66" : "#fff",
      lineWidth: 2 * drawing.radius || 1.5,
      lineCap: "round",
      lineJoin: "round",
    });
    line(pen, drawing.radius ? drawing.path : [...drawing.path, drawing.path[0]]);
  }
}

/** The scan from above, with the camera's place on it. */
export class Overview {
  /** @type {WeakMap<Cloud, ImageData>} */
  pictures = new WeakMap();

  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    this.canvas = canvas;
  }

  /** @param {Cloud} cloud @param {number} x @param {number} y In pixels. @returns {Vector} In metres. */
  placeAt(cloud, x, y) {
    const { middle, perMetre } = this.#frame(cloud),
      half = this.canvas.width / 2;
    return [middle[0] + (x - half) / perMetre, middle[1] - (y - half) / perMetre];
  }

  /** @param {Cloud} cloud @param {Camera} camera */
  draw(cloud, camera) {
    const pen = contextOf(this.canvas),
      side = this.canvas.width,
      { middle, perMetre } = this.#frame(cloud);
    /** @type {(x: number, y: number) => Vector} */
    const pixel = (x, y) => [side / 2 + (x - middle[0]) * perMetre, side / 2 - (y - middle[1]) * perMetre];
    let picture = this.pictures.get(cloud);
    if (!picture) {
      const bytes = new Uint8ClampedArray(4 * side * side).map((_, at) => (at % 4 === 3 ? 255 : 16));
      for (const sample of cloud.samples) {
        for (let at = 0; at < sample.length; at += POINT_BYTES / 4) {
          const [x, y] = pixel(sample[at], sample[at + 1]).map(Math.floor),
            first = 4 * (y * side + x);
          const grey = 90 + 165 * Math.sqrt(Math.max(sample[at + 3], 0) / cloud.layout.tall);
          if (Math.min(x, y) >= 0 && Math.max(x, y) < side) bytes.fill(Math.max(grey, bytes[first]), first, first + 3);
        }
      }
      this.pictures.set(cloud, (picture = new ImageData(bytes, side)));
    }
    pen.putImageData(picture, 0, 0);
    Object.assign(pen, { strokeStyle: "#ff3ddb", fillStyle: "#ffe14d", lineWidth: 2, font: "10px sans-serif" });
    if (cloud.layout.sensor) {
      const [x, y] = pixel(cloud.layout.sensor[0], cloud.layout.sensor[1]);
      write(pen, "▲", x - 4, y + 3);
    }
    const [x, y] = pixel(camera.target[0], camera.target[1]);
    line(pen, [
      [x, y],
      [x - 14 * Math.cos(camera.yaw), y + 14 * Math.sin(camera.yaw)],
    ]);
    pen.strokeRect(x - 3, y - 3, 6, 6);
  }

  /** @param {Cloud} cloud */
  #frame(cloud) {
    const [low, high] = cloud.layout.bounds;
    const perMetre = (0.95 * this.canvas.width) / Math.max(high[0] - low[0], high[1] - low[1], 1e-3);
    return { middle: low.map((at, axis) => (at + high[axis]) / 2), perMetre };
  }
}
