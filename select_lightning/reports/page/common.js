// The report is one file, so its scripts are joined in order and share these names.
/* exported element, series, scoreName, menu, asText, whole, CHART */

/** @param {string} id */
const element = (id) => /** @type {HTMLElement} */ (document.getElementById(id));
/** @param {string} id */
const menu = (id) => /** @type {HTMLSelectElement} */ (element(id));
/** @type {Series[]} */
const series = JSON.parse(element("series").textContent);
/** @type {string} */
const scoreName = JSON.parse(element("score-name").textContent);
const CHART = { responsive: true, displayModeBar: false };
/** Plotly takes some markup in its labels. @param {string} name */
const asText = (name) => name.replace(/&/g, "&amp;").replace(/</g, "&lt;").replace(/>/g, "&gt;");
/** @param {number} value */
const whole = (value) => Math.round(value).toLocaleString("en");
