/* global element, menu, series, scoreName, asText, whole, CHART */
const MOST_BANDS = 6;
const legend = [...element("curve-legend").querySelectorAll("button")];
let highlighted = -1;

/** @param {string} id @param {"points" | "answers" | "round"} key @param {string} title */
function drawCurves(id, key, title) {
  const shown = series.filter((run, row) => run.curve.length && legend[row].ariaPressed === "true");
  const xs = shown.flatMap((run) => (run.ceiling ? [] : run.curve.map((mark) => mark[key])));
  const ends = xs.length ? [Math.min(...xs), Math.max(...xs)] : [0, 1];
  const chosen = shown.find((run) => run === series[highlighted]);
  const traces = shown.flatMap((run) => {
    const marks = run.ceiling ? ends.map(() => run.curve[0]) : run.curve;
    const x = run.ceiling ? ends : marks.map((mark) => mark[key]);
    /** @param {number} sign */
    const edge = (sign) => marks.map((mark) => mark.mean + sign * (mark.deviation ?? 0));
    const hasBand = chosen ? run === chosen : shown.length <= MOST_BANDS;
    const band = {
      x: [...x, ...[...x].reverse()],
      y: [...edge(1), ...edge(-1).reverse()],
      mode: "none",
      fill: "toself",
      fillcolor: run.colour + (hasBand ? "22" : "00"),
      hoverinfo: "skip",
    };
    const line = {
      x,
      y: edge(0),
      mode: run.ceiling ? "lines" : "lines+markers",
      opacity: chosen && run !== chosen ? 0.15 : 1,
      hoverinfo: "text",
      line: { color: run.colour, dash: run.ceiling ? "dash" : "solid", width: run === chosen ? 4 : 2 },
      hovertext: marks.map(
        (mark) =>
          `${asText(run.name)}<br>${mark.mean.toFixed(1)} with ${whole(mark.answers)} answers and ${whole(mark.points)} points`,
      ),
    };
    return [band, line];
  });
  const axis =
    key === "round" ? { dtick: Math.ceil(ends[1] / 10) || 1 } : { type: ends[1] > 20 * ends[0] ? "log" : "linear" };
  const layout = {
    showlegend: false,
    // On a touch screen, dragging has to scroll the page. Two fingers zoom it.
    dragmode: matchMedia("(pointer: coarse)").matches ? false : "zoom",
    uirevision: key,
    margin: { l: 48, r: 10, t: 10, b: 44 },
    font: { family: "system-ui, sans-serif" },
    xaxis: { title: { text: title }, zeroline: false, ...axis },
    yaxis: { title: { text: scoreName } },
  };
  Plotly.react(id, traces, layout, CHART);
}

function drawBothCurves() {
  const isAnswers = menu("cost").value === "answers";
  drawCurves("by-points", isAnswers ? "answers" : "points", isAnswers ? "Answers" : "Labelled points");
  drawCurves("by-round", "round", "Round");
}

/** @param {number} row */
function highlight(row) {
  highlighted = row;
  drawBothCurves();
}

/** @param {HTMLElement[]} buttons @param {boolean} isShown */
function showCurves(buttons, isShown) {
  for (const button of buttons) button.ariaPressed = String(isShown);
  drawBothCurves();
}

legend.forEach((button, row) => {
  button.onclick = () => showCurves([button], button.ariaPressed !== "true");
  button.onpointerenter = button.onfocus = () => highlight(row);
  button.onpointerleave = button.onblur = () => highlight(-1);
});
element("all").onclick = () => showCurves(legend, true);
element("none").onclick = () => showCurves(legend, false);
menu("cost").onchange = drawBothCurves;
drawBothCurves();
