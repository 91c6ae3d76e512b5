// Drawing one request: the voxel in its surroundings, and two close-ups to select its points in.
const BACKGROUND = "#11151c", ASKED = "#ff2bd6", CLOSEUPS = { "from-above": "From above", "from-side": "From the side" };
const SHADES = [[0, "#3d5fe0"], [0.25, "#19b6d8"], [0.5, "#45d66f"], [0.75, "#e8e04a"], [1, "#ff8a3d"]];
const PLOT_SETTINGS = { displayModeBar: false, responsive: true, plotGlPixelRatio: devicePixelRatio };

function shading(points, colourBy, rows) {
  const take = (values) => (rows ? rows.map((row) => values[row]) : values);
  if (colourBy === "RGB") return { color: take(points.rgb).map((rgb) => `rgb(${rgb})`) };
  if (colourBy === "intensity") return { color: take(points.intensity), colorscale: SHADES, cmin: 0, cmax: 255 };
  // By rank, so that a kerb on flat ground gets as many shades as a tree does.
  const heights = take(points.around[2]), sorted = Float32Array.from(heights).sort();
  const at = (share) => sorted[Math.floor(share * (sorted.length - 1))] ?? 0;
  const low = Math.min(at(0.02), -points.edge / 2), high = Math.max(at(0.98), points.edge / 2);
  const stops = SHADES.map(([share, colour], index) => {
    const ranked = Math.min(Math.max((at(share) - low) / (high - low), 0), 1);
    return [index % (SHADES.length - 1) ? 0.2 * share + 0.8 * ranked : share, colour];
  });
  return { color: heights, colorscale: stops, cmin: low, cmax: high };
}

// Towards the cloud's origin, where a LiDAR stood: from there nothing hides the voxel.
function facing(points) {
  const angle = Math.atan2(points.origin[1], points.origin[0]);
  return [Math.cos(angle), Math.sin(angle)];
}

function drawScene(points, colours, colourBy, request) {
  const [x, y, z] = points.around, [towardsX, towardsY] = facing(points), half = points.edge * 0.75;
  const cloud = { type: "scatter3d", mode: "markers", hoverinfo: "skip" };
  const corners = [0, 1, 3, 2, 0, 4, 5, 1, 5, 7, 3, 7, 6, 2, 6, 4];
  const [boxX, boxY, boxZ] = [4, 2, 1].map((bit) => corners.map((corner) => (corner & bit ? half : -half)));
  const axis = { visible: false, range: [-points.reach, points.reach] };
  return Plotly.react("scene", [
    { ...cloud, x, y, z, marker: { symbol: "square", size: 1.5, ...shading(points, colourBy) } },
    { ...cloud, x: points.voxel[0], y: points.voxel[1], z: points.voxel[2], marker: { size: 3.5, color: colours } },
    { ...cloud, mode: "lines", x: boxX, y: boxY, z: boxZ, line: { color: "#fff", width: 3 } },
  ], {
    paper_bgcolor: BACKGROUND, showlegend: false, margin: { l: 0, r: 0, t: 0, b: 0 }, uirevision: request,
    scene: {
      xaxis: axis, yaxis: axis, zaxis: axis, aspectmode: "cube", dragmode: "turntable", hovermode: false,
      camera: { eye: { x: 0.62 * towardsX - 0.22 * towardsY, y: 0.62 * towardsY + 0.22 * towardsX, z: 0.33 } },
    },
  }, PLOT_SETTINGS);
}

function drawCloseups(points, colours, colourBy, selected) {
  const reach = 1.6 * points.edge, [towardsX, towardsY] = facing(points), [x, y, z] = points.around;
  const inside = x.flatMap((_, row) => (Math.max(Math.abs(x[row]), Math.abs(y[row]), Math.abs(z[row])) < reach ? [row] : []));
  const rows = inside.filter((_, place) => place % Math.ceil(inside.length / 200) === 0);
  const near = points.around.map((values) => rows.map((row) => values[row]));
  return Promise.all(Object.entries(CLOSEUPS).map(([id, title]) => {
    const flat = ([xs, ys, zs]) => ({
      x: xs.map((_, row) => towardsX * ys[row] - towardsY * xs[row]),
      y: id === "from-side" ? zs : xs.map((_, row) => -towardsX * xs[row] - towardsY * ys[row]),
    });
    const marks = { type: "scatter", mode: "markers", hoverinfo: "none", unselected: { marker: { opacity: 0.55 } } };
    const axis = { visible: false, range: [-reach, reach] };
    return Plotly.react(id, [
      { ...marks, ...flat(near), hoverinfo: "skip", marker: { size: 4, opacity: 0.55, ...shading(points, colourBy, rows) } },
      { ...marks, ...flat(points.voxel), selectedpoints: selected, selected: { marker: { size: 13 } }, marker: { size: 8, color: colours, line: { color: "#fff", width: 1 } } },
    ], {
      title: { text: title, font: { size: 12, color: "#9aa5b8" }, x: 0.04, y: 0.97 }, margin: { l: 0, r: 0, t: 0, b: 0 },
      paper_bgcolor: BACKGROUND, plot_bgcolor: BACKGROUND, showlegend: false, xaxis: axis, yaxis: { ...axis },
      dragmode: "lasso", selections: [], newselection: { line: { color: "#fff" } },
    }, { displayModeBar: false, doubleClick: false });
  }));
}
