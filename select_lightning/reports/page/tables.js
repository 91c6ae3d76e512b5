/* global element, menu, series, whole */
const target = /** @type {HTMLInputElement} */ (element("target"));

/** @param {string} section @param {(run: Series) => (string | number)[]} cellsOf A number is a gain, and gets a shade. */
function fillTable(section, cellsOf) {
  element(section)
    .querySelectorAll("tbody tr")
    .forEach((row, place) => {
      const cells = cellsOf(series[place]).map((value) => {
        const cell = document.createElement("td");
        cell.textContent = typeof value === "number" ? signed(value) : value;
        if (typeof value === "number")
          cell.style.background = `rgb(${value < 0 ? "229 112 11" : "31 111 197"} / ${Math.min(Math.abs(value) / 40, 0.5)})`;
        return cell;
      });
      row.replaceChildren(row.children[0], ...cells);
    });
}

/** @param {number} value */
const signed = (value) =>
  value.toLocaleString("en", { signDisplay: "exceptZero", minimumFractionDigits: 1, maximumFractionDigits: 1 });

function showNeeded() {
  fillTable("needed", (run) => {
    const mark = run.curve.find(({ mean }) => mean >= target.valueAsNumber);
    return mark
      ? [run.ceiling ? "–" : whole(mark.answers), whole(mark.points), String(mark.round)]
      : [run.curve.length ? "not reached" : "not validated", "", ""];
  });
}

function showGains() {
  const row = menu("baseline").selectedIndex,
    baseline = series[row];
  fillTable("gains", (run) => {
    if (run === baseline || !run.comparable[row]) return [run === baseline ? "baseline" : "not comparable"];
    const gain = run.gains[row];
    const interval =
      gain && gain.margin !== null ? `${signed(gain.mean - gain.margin)} to ${signed(gain.mean + gain.margin)}` : "–";
    const byClass = run.iou.map((iou, at) =>
      iou === null || baseline.iou[at] === null ? "–" : iou - baseline.iou[at],
    );
    return [gain?.mean ?? "–", interval, String(gain?.seeds ?? 0), ...byClass];
  });
}

const usualBaseline = series.find(({ name }) => name === "Random") ?? series.findLast(({ curve }) => curve.length);
menu("baseline").append(...series.map((run) => new Option(run.name, run.name, false, run === usualBaseline)));
target.value = String(Math.floor(usualBaseline?.curve.at(-1)?.mean ?? 0));
target.oninput = showNeeded;
menu("baseline").onchange = showGains;
showNeeded();
showGains();
