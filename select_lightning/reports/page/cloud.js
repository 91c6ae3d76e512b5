/* global element, menu, series, asText, CHART */

/** @param {LabelledPoints} points @param {Scene} scene @param {object} marker */
function cloudTrace({ xyz, labels }, scene, marker) {
  const [x, y, z] = [0, 1, 2].map((axis) => xyz[axis].map((value) => value * scene.unit));
  const color = labels.map((label) => scene.colours.at(label));
  const hovertext = labels.map((label) => asText(scene.classes.at(label) ?? ""));
  return { type: "scatter3d", mode: "markers", x, y, z, hovertext, hoverinfo: "text", marker: { color, ...marker } };
}

function drawCloud() {
  const scene = /** @type {Scene} */ (series[Number(menu("run").value)].scene);
  const chosen = menu("layer").value;
  menu("layer").replaceChildren(...scene.layers.map(({ title }) => new Option(title, title, false, title === chosen)));
  const { cloud: place, labels, picks, first_picks: first } = scene.layers[menu("layer").selectedIndex];
  const cloud = scene.clouds[place];
  const traces = [cloudTrace({ xyz: cloud.xyz, labels }, scene, { size: 1.6 })];
  if (picks) traces.push(cloudTrace(picks, scene, { size: 6, line: { color: "#000", width: 1 } }));
  if (first) traces.push(cloudTrace(first, scene, { size: 5, symbol: "square-open" }));
  const sides = cloud.xyz.map((axis) => Math.max(...axis) - Math.min(...axis) || 1);
  const [x, y, z] = sides.map((side) => (4 * side) / Math.max(...sides));
  const hidden = { visible: false };
  const view = {
    aspectmode: "manual",
    aspectratio: { x, y, z },
    xaxis: hidden,
    yaxis: hidden,
    zaxis: hidden,
    camera: { eye: { x: 0, y: -1.9, z: 1.5 } },
  };
  Plotly.react(
    "cloud",
    traces,
    { showlegend: false, margin: { l: 0, r: 0, t: 0, b: 0 }, uirevision: "kept", scene: view },
    CHART,
  );
  const marks = !picks
    ? ""
    : first
      ? `Dots are the queries' picks here (${picks.labels.length} shown), and squares are round 0.`
      : "The picks include round 0. Resume the run to draw them apart, on the same scan as the other rows.";
  element("cloud-note").textContent =
    `${cloud.title}, thinned, from the first seed. ${marks} Drag to turn, and scroll to zoom.`;
  element("cloud-legend").replaceChildren(
    ...scene.classes.map((name, index) => {
      const [key, dot] = [document.createElement("span"), document.createElement("span")];
      dot.className = "dot";
      dot.style.background = scene.colours[index];
      key.append(dot, name);
      return key;
    }),
  );
}

series.forEach((run, row) => run.scene && menu("run").append(new Option(run.name, String(row))));
if (menu("run").length) {
  element("view").hidden = false;
  menu("run").onchange = menu("layer").onchange = drawCloud;
  drawCloud();
}
