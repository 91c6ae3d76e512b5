const series = JSON.parse(document.getElementById("series").textContent);
const byId = (id) => document.getElementById(id);
const settings = { responsive: true, displayModeBar: false };
// Plotly takes some markup in its labels.
const asText = (name) => name.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
const whole = (value) => Math.round(value).toLocaleString("en");

function drawCurves(id, key, title) {
  const curves = series.filter((run) => !run.ceiling && run.curve.length);
  const xs = curves.flatMap((run) => run.curve.map((mark) => mark[key]));
  const ends = xs.length ? [Math.min(...xs), Math.max(...xs)] : [0, 1];
  const traces = series
    .filter((run) => run.curve.length)
    .flatMap((run) => {
      const marks = run.ceiling ? ends.map(() => run.curve[0]) : run.curve;
      const x = run.ceiling ? ends : marks.map((mark) => mark[key]);
      const edge = (sign) => marks.map((mark) => mark.mean + sign * (mark.deviation ?? 0));
      const band = {
        x: [...x, ...[...x].reverse()],
        y: [...edge(1), ...edge(-1).reverse()],
        mode: "none",
        fill: "toself",
        fillcolor: run.colour + "22",
        hoverinfo: "skip",
      };
      const line = {
        x,
        y: edge(0),
        mode: run.ceiling ? "lines" : "lines+markers",
        hoverinfo: "text",
        line: { color: run.colour, dash: run.ceiling ? "dash" : "solid" },
        hovertext: marks.map(
          (mark) => `${asText(run.name)}<br>mIoU ${mark.mean.toFixed(1)} with ${whole(mark.points)} points`,
        ),
      };
      return [band, line];
    });
  const axis =
    key === "round" ? { dtick: Math.ceil(ends[1] / 10) || 1 } : { type: ends[1] > 20 * ends[0] ? "log" : "linear" };
  Plotly.newPlot(
    id,
    traces,
    {
      showlegend: false,
      dragmode: false,
      margin: { l: 48, r: 10, t: 10, b: 44 },
      font: { family: "system-ui, sans-serif" },
      xaxis: { title: { text: title }, zeroline: false, ...axis },
      yaxis: { title: { text: "mIoU" } },
    },
    settings,
  );
}

function cloudTrace(xyz, labels, scene, marker) {
  const [x, y, z] = [0, 1, 2].map((axis) => xyz[axis].map((value) => value * scene.unit));
  const color = labels.map((label) => scene.colours.at(label));
  const hovertext = labels.map((label) => asText(scene.classes.at(label)));
  return { type: "scatter3d", mode: "markers", x, y, z, hovertext, hoverinfo: "text", marker: { color, ...marker } };
}

function drawCloud() {
  const scene = series[byId("run").value].scene;
  const layers = scene.layers,
    chosen = byId("layer").value;
  byId("layer").replaceChildren(
    ...layers.map((layer) => new Option(layer.title, layer.title, false, layer.title === chosen)),
  );
  const layer = layers[byId("layer").selectedIndex],
    cloud = scene.clouds[layer.cloud];
  const traces = [cloudTrace(cloud.xyz, layer.labels, scene, { size: 1.6 })];
  if (layer.picks) {
    traces.push(cloudTrace(layer.picks.xyz, layer.picks.labels, scene, { size: 5, line: { color: "#000", width: 1 } }));
  }
  const sides = cloud.xyz.map((axis) => Math.max(...axis) - Math.min(...axis) || 1),
    longest = Math.max(...sides);
  const [x, y, z] = sides.map((side) => (4 * side) / longest),
    hidden = { visible: false };
  Plotly.react(
    "cloud",
    traces,
    {
      showlegend: false,
      margin: { l: 0, r: 0, t: 0, b: 0 },
      uirevision: "kept",
      scene: {
        aspectmode: "manual",
        aspectratio: { x, y, z },
        xaxis: hidden,
        yaxis: hidden,
        zaxis: hidden,
        camera: { eye: { x: 0, y: -1.9, z: 1.5 } },
      },
    },
    settings,
  );
  byId("cloud-note").textContent = `${cloud.title}, thinned, from the first seed. Drag to turn, and scroll to zoom.`;
  byId("cloud-legend").replaceChildren(
    ...scene.classes.map((name, index) => {
      const key = document.createElement("span"),
        dot = document.createElement("span");
      dot.className = "dot";
      dot.style.background = scene.colours[index];
      key.append(dot, name);
      return key;
    }),
  );
}

drawCurves("by-points", "points", "Labelled points");
drawCurves("by-round", "round", "Round");
series.forEach((run, index) => run.scene && byId("run").append(new Option(run.name, index)));
if (byId("run").length) {
  byId("view").hidden = false;
  byId("run").onchange = byId("layer").onchange = drawCloud;
  drawCloud();
}
