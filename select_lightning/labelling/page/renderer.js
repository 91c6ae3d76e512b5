// Points in WebGL 2, with eye-dome lighting: a pixel darkens where its neighbours are nearer, which shows depth.
export const COLOURINGS = ["height", "intensity", "RGB", "prediction", "confidence", "answers"];
export const POINT_BYTES = 20;

const POINT_VERTEX = `#version 300 es
layout(location = 0) in vec4 place; // x, y, z and the height above the ground
layout(location = 1) in vec4 shade; // red, green, blue and intensity
layout(location = 2) in vec4 label; // prediction, confidence of 255, and answer
uniform mat4 view, model;
uniform sampler2D classes;
uniform int colouring, isMark;
uniform vec4 halo;
uniform float tall, size, ratio;
out vec3 colour;

vec3 ramp(float at) {
  vec3 stops[5] = vec3[](vec3(.30, .40, .85), vec3(.15, .72, .75), vec3(.45, .85, .35), vec3(.98, .85, .25), vec3(.98, .45, .25));
  at = clamp(at, 0., .999) * 4.;
  return mix(stops[int(at)], stops[int(at) + 1], fract(at));
}

void main() {
  gl_Position = view * model * vec4(place.xyz, 1);
  float best = label.z >= 0. ? label.z : label.x, light = .3 + .7 * sqrt(shade.a);
  vec4 ofClass = best >= 0. ? texelFetch(classes, ivec2(best, 0), 0) : vec4(vec3(.7), 1);
  vec3 grey = vec3(light), classed = mix(ofClass.rgb, vec3(1), .15) * (.7 + .4 * light);
  if (colouring == 0) colour = ramp(sqrt(max(place.w, 0.) / tall)) * (.62 + .42 * light);
  if (colouring == 1) colour = grey;
  if (colouring == 2) colour = .12 + .88 * pow(shade.rgb, vec3(.8));
  if (colouring == 3) colour = classed;
  if (colouring == 4) colour = label.x < 0. ? grey : ramp(1. - label.y / 255.);
  if (colouring == 5) colour = label.z >= 0. ? classed : .7 * grey;
  if (isMark == 1) colour = halo.a > 0. ? halo.rgb : colouring == 2 ? colour : grey;
  gl_PointSize = ratio * (clamp(size / gl_Position.w, isMark == 1 ? 3.5 : 2., 9.) + halo.a);
  if (isMark == 0 && ofClass.a == 0.) gl_Position = vec4(2, 2, 2, 1);
}`;

const POINT_FRAGMENT = `#version 300 es
precision highp float;
in vec3 colour;
out vec4 pixel;
void main() {
  if (length(gl_PointCoord - .5) > .5) discard;
  pixel = vec4(colour, 1);
}`;

const LIGHT_VERTEX = `#version 300 es
void main() { gl_Position = vec4(gl_VertexID == 1 ? 3 : -1, gl_VertexID == 2 ? 3 : -1, 0, 1); }`;

const LIGHT_FRAGMENT = `#version 300 es
precision highp float;
uniform highp sampler2D colours, depths;
uniform float ratio;
out vec4 pixel;
float nearness(ivec2 at) { return log2(max(1. - texelFetch(depths, at, 0).r, 1e-7)); }
void main() {
  ivec2 at = ivec2(gl_FragCoord), across = ivec2(2. * ratio, 0);
  vec4 around = vec4(nearness(at + across), nearness(at - across), nearness(at + across.yx), nearness(at - across.yx));
  float shadow = dot(clamp(around - nearness(at), 0., .04), vec4(7));
  pixel = vec4(texelFetch(colours, at, 0).rgb * exp(-shadow), 1);
}`;

const HALO = 6; // pixels
const IDENTITY = [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1];

/** Some points on the graphics card. */
export class Batch {
  /** @param {WebGL2RenderingContext} gl @param {ArrayBuffer} points */
  constructor(gl, points) {
    this.gl = gl;
    this.count = points.byteLength / POINT_BYTES;
    this.array = gl.createVertexArray();
    this.points = gl.createBuffer();
    this.labels = gl.createBuffer();
    gl.bindVertexArray(this.array);
    gl.bindBuffer(gl.ARRAY_BUFFER, this.points);
    gl.bufferData(gl.ARRAY_BUFFER, points, gl.STATIC_DRAW);
    gl.vertexAttribPointer(0, 4, gl.FLOAT, false, POINT_BYTES, 0);
    gl.vertexAttribPointer(1, 4, gl.UNSIGNED_BYTE, true, POINT_BYTES, 16);
    this.setLabels(new Int16Array(4 * this.count).fill(-2).buffer);
    gl.vertexAttribPointer(2, 4, gl.SHORT, false, 0, 0);
    for (const location of [0, 1, 2]) gl.enableVertexAttribArray(location);
  }

  /** @param {ArrayBuffer} labels */
  setLabels(labels) {
    this.gl.bindBuffer(this.gl.ARRAY_BUFFER, this.labels);
    this.gl.bufferData(this.gl.ARRAY_BUFFER, labels, this.gl.DYNAMIC_DRAW);
  }

  free() {
    this.gl.deleteVertexArray(this.array);
    for (const buffer of [this.points, this.labels]) this.gl.deleteBuffer(buffer);
  }
}

export class Renderer {
  /** @param {HTMLCanvasElement} canvas */
  constructor(canvas) {
    const gl = canvas.getContext("webgl2", { antialias: false, depth: false });
    if (!gl) throw new Error("This browser has no WebGL 2. Turn on its hardware acceleration, or use another.");
    this.gl = gl;
    this.pointProgram = this.#program(POINT_VERTEX, POINT_FRAGMENT);
    this.lightProgram = this.#program(LIGHT_VERTEX, LIGHT_FRAGMENT);
    this.frame = gl.createFramebuffer();
    // Each stays bound to its own unit: the classes' colours, and the frame's colours and depths.
    this.textures = [0, 1, 2].map((unit) => {
      const texture = gl.createTexture();
      gl.activeTexture(gl.TEXTURE0 + unit);
      gl.bindTexture(gl.TEXTURE_2D, texture);
      for (const filter of [gl.TEXTURE_MIN_FILTER, gl.TEXTURE_MAG_FILTER])
        gl.texParameteri(gl.TEXTURE_2D, filter, gl.NEAREST);
      return texture;
    });
    this.setClasses(["#000000"], new Set());
  }

  /** @param {string[]} colours @param {Set<number>} hidden */
  setClasses(colours, hidden) {
    const { gl } = this;
    const bytes = colours.flatMap((hex, label) => [
      ...[1, 3, 5].map((at) => parseInt(hex.slice(at, at + 2), 16)),
      hidden.has(label) ? 0 : 255,
    ]);
    gl.activeTexture(gl.TEXTURE0);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA8, colours.length, 1, 0, gl.RGBA, gl.UNSIGNED_BYTE, new Uint8Array(bytes));
  }

  /** @param {number} width @param {number} height */
  resize(width, height) {
    const { gl } = this;
    [gl.canvas.width, gl.canvas.height] = [width, height];
    gl.viewport(0, 0, width, height);
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    gl.activeTexture(gl.TEXTURE1);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.RGBA8, width, height, 0, gl.RGBA, gl.UNSIGNED_BYTE, null);
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.TEXTURE_2D, this.textures[1], 0);
    gl.activeTexture(gl.TEXTURE2);
    gl.texImage2D(gl.TEXTURE_2D, 0, gl.DEPTH_COMPONENT32F, width, height, 0, gl.DEPTH_COMPONENT, gl.FLOAT, null);
    gl.framebufferTexture2D(gl.FRAMEBUFFER, gl.DEPTH_ATTACHMENT, gl.TEXTURE_2D, this.textures[2], 0);
  }

  /**
   * @param {import("./camera.js").Camera} camera
   * @param {{batch: Batch, count: number, model?: number[]}[]} parts
   * @param {{batch: Batch, ring: number[]}[]} marks They are drawn over everything, in their own shade, inside a ring.
   * @param {{colouring: string, tall: number, pointSize: number}} look `pointSize` is in metres.
   */
  draw(camera, parts, marks, look) {
    const { gl } = this,
      ratio = gl.canvas.width / camera.width;
    /** @type {(name: string, program?: WebGLProgram) => WebGLUniformLocation | null} */
    const at = (name, program = this.pointProgram) => gl.getUniformLocation(program, name);
    const [x, y, depth] = camera.rows,
      near = camera.distance / 100;
    const view = depth.flatMap((w, i) => [
      (2 * x[i]) / camera.width - w,
      w - (2 * y[i]) / camera.height,
      i === 3 ? w - 2 * near : w,
      w,
    ]);

    gl.useProgram(this.pointProgram);
    gl.uniformMatrix4fv(at("view"), false, view);
    gl.uniform1i(at("colouring"), COLOURINGS.indexOf(look.colouring));
    gl.uniform1f(at("tall"), look.tall);
    gl.uniform1f(at("size"), look.pointSize * camera.focal);
    gl.uniform1f(at("ratio"), ratio);
    /** @type {(batch: Batch, count: number, model: number[], halo: number[] | null) => void} */
    const drawPoints = (batch, count, model, halo) => {
      gl.uniformMatrix4fv(at("model"), false, model);
      gl.uniform1i(at("isMark"), halo ? 1 : 0);
      gl.uniform4fv(at("halo"), halo ?? [0, 0, 0, 0]);
      gl.bindVertexArray(batch.array);
      gl.drawArrays(gl.POINTS, 0, count);
    };
    gl.bindFramebuffer(gl.FRAMEBUFFER, this.frame);
    gl.enable(gl.DEPTH_TEST);
    gl.clearColor(0.04, 0.05, 0.09, 1);
    gl.clear(gl.COLOR_BUFFER_BIT | gl.DEPTH_BUFFER_BIT);
    for (const { batch, count, model } of parts) drawPoints(batch, count, model ?? IDENTITY, null);

    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    gl.disable(gl.DEPTH_TEST);
    gl.useProgram(this.lightProgram);
    gl.uniform1i(at("colours", this.lightProgram), 1);
    gl.uniform1i(at("depths", this.lightProgram), 2);
    gl.uniform1f(at("ratio", this.lightProgram), ratio);
    gl.bindVertexArray(null);
    gl.drawArrays(gl.TRIANGLES, 0, 3);

    gl.useProgram(this.pointProgram);
    for (const { batch, ring } of marks) {
      for (const width of [HALO, 0]) drawPoints(batch, batch.count, IDENTITY, [...ring, width]);
    }
  }

  /** @param {string} vertex @param {string} fragment */
  #program(vertex, fragment) {
    const { gl } = this,
      program = gl.createProgram();
    for (const [kind, source] of /** @type {const} */ ([
      [gl.VERTEX_SHADER, vertex],
      [gl.FRAGMENT_SHADER, fragment],
    ])) {
      const shader = /** @type {WebGLShader} */ (gl.createShader(kind));
      gl.shaderSource(shader, source);
      gl.compileShader(shader);
      gl.attachShader(program, shader);
    }
    gl.linkProgram(program);
    if (!gl.getProgramParameter(program, gl.LINK_STATUS))
      throw new Error(`WebGL failed: ${gl.getProgramInfoLog(program)}`);
    return program;
  }
}
