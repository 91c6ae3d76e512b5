// The questions and what a person does about them. Actions run one at a time, in the order given, and none is dropped.
import { byId, complain, make, say } from "./dom.js";
import { CLASS_KEYS, showAccuracy, showClasses, showTrainer } from "./panels.js";
import { COLOURINGS } from "./renderer.js";
import { call, insist, NotReady, pause, Refusal } from "./server.js";
import { extentOf, Viewer } from "./viewer.js";

const CANNOT_TELL = -1,
  NO_ANSWER = -2,
  SLOW = 700,
  POLL = 600;
const SILENT = "The server does not answer. What you last did is not confirmed, and is sent again until it is.";
const [scanMenu, colourMenu, reviewMenu] = ["scan", "colour", "reviewed"].map((id) => byId(id, HTMLSelectElement));
const [search, stack] = ["search", "stack"].map((id) => byId(id, HTMLInputElement));
const tab = crypto.randomUUID(),
  hidden = /** @type {Set<number>} */ (new Set());

/** @type {State} */
let state;
/** @type {Question | null} */
let question = null;
/** @type {Selected[]} */
let selected = [];
/** @type {{action: string, request: number | null}[]} What this tab has saved, to undo. A reload keeps it. */
const saved = JSON.parse(sessionStorage.getItem(location.search) ?? "[]");
/** @type {number[]} The questions that this tab has shown, and those that it has passed over. */
const seen = [],
  skipped = /** @type {number[]} */ ([]);
/** @type {Promise<void> | null} A class key that follows a drawing at once is meant for its points. */
let selecting = null;
/** @type {number[]} The classes that the search finds. */
let matching = [];
let queue = Promise.resolve();
let pending = 0;
let isBrowsing = false;
let drawnClasses = "";
let lastGiven = "";

addEventListener("error", (event) => say(event.message));
export const viewer = new Viewer(toolInUse, select);

/** @param {string} route @param {object} fields */
const send = (route, fields) => insist(route, fields, () => say(SILENT));

/** @param {() => Promise<unknown>} action */
function enqueue(action) {
  document.body.ariaBusy = String(++pending > 0);
  queue = queue.then(async () => {
    const waiting = "Waiting for the server…",
      sign = setTimeout(() => byId("message").hidden && say(waiting), SLOW);
    say("");
    await action().catch(complain);
    clearTimeout(sign);
    if ([waiting, SILENT].includes(byId("message").textContent)) say("");
    document.body.ariaBusy = String(--pending > 0);
  });
}

function toolInUse() {
  return /** @type {import("./viewer.js").Tool} */ (
    /** @type {HTMLInputElement} */ (document.querySelector("#tools :checked")).value
  );
}

/** @param {Question | null} next */
async function present(next) {
  [question, selected, isBrowsing] = [null, [], false];
  try {
    if (next) {
      const before = viewer.cloud;
      if (!seen.includes(next.request)) seen.push(next.request);
      await viewer.show(next.scan, next);
      question = next;
      if (viewer.cloud !== before) enterScan();
    }
  } finally {
    refresh();
  }
}

function enterScan() {
  const { scan, layout } = /** @type {import("./cloud.js").Cloud} */ (viewer.cloud);
  const offered = COLOURINGS.filter(
    (name) => (name !== "RGB" || layout.hasRgb) && (name !== "intensity" || layout.hasIntensity),
  );
  colourMenu.replaceChildren(...offered.map((name) => new Option(name)));
  colourMenu.value = viewer.colouring = offered.includes(viewer.colouring) ? viewer.colouring : offered[0];
  if (![...scanMenu.options].some((option) => option.value === scan)) scanMenu.add(new Option(scan, scan));
  scanMenu.value = scan;
  if (stack.checked) stackFrames();
}

function stackFrames() {
  viewer.stack(stack.checked).catch((error) => {
    stack.checked = false;
    complain(error);
  });
}

/** @param {number} label */
const nameOf = (label) => (label === CANNOT_TELL ? "cannot tell" : state.classes[label]);

function description() {
  const chosen = selected.reduce((sum, { size }) => sum + size, 0);
  if (chosen) return `${chosen.toLocaleString()} points are selected. Give them a class, or press Escape.`;
  if (isBrowsing) return "Select some points to label them, or press Space for the next question.";
  if (!question) {
    if (state.trainer?.asks_more && !state.trainer.error)
      return "The next questions are on their way. Meanwhile you can label any points.";
    return state.trainer ? "Every question is answered. Press Finish." : "Every question is answered. Go on with fit.";
  }
  const { labels, guess, request } = question,
    { height, across } = extentOf(question);
  const given = [...new Set(labels)]
    .filter((label) => label !== NO_ANSWER)
    .map(nameOf)
    .join(", ");
  const left = labels.filter((label) => label === NO_ANSWER).length;
  const facts = `${labels.length} points, ${across.toFixed(1)} m across, ${height.toFixed(1)} m above the ground.`;
  const status = given
    ? left
      ? `Partly ${given}. What are the other ${left}?`
      : `Answered: ${given}.`
    : guess === null
      ? "What is this?"
      : `Is this ${nameOf(guess)}?`;
  return `Question ${request}${question.isSpotCheck ? ", a spot check" : ""}. ${status} ${facts}`;
}

function refresh() {
  byId("question").textContent = description();
  byId("question").dataset.request = String(question?.request ?? "");
  viewer.mark(question, selected);
  refreshClasses();
}

function refreshClasses() {
  const guess = selected.length ? null : (question?.guess ?? null),
    drawn = JSON.stringify([state.classes, [...hidden], guess, search.value]);
  if (drawn === drawnClasses) return;
  drawnClasses = drawn;
  matching = showClasses(state, hidden, guess, { give, hide, name: nameClass });
  viewer.renderer.setClasses(state.colours, hidden);
  viewer.redraw();
}

/** @param {string} action @param {number | null} request */
function remember(action, request) {
  saved.push({ action, request });
  sessionStorage.setItem(location.search, JSON.stringify(saved.slice(-1000)));
}

/** A class goes to what is on screen as its key is pressed, however long the server takes. @param {number} label */
function give(label) {
  const [asked, selections] = [question, selected.map(({ selection }) => selection)];
  const fields = { tab, action: crypto.randomUUID(), label, name: state.classes[label] ?? null };
  search.value = "";
  if (!asked && !selections.length)
    return say("No question is on screen and nothing is selected, so that key did nothing.");
  const [before, now] = [lastGiven, JSON.stringify([asked?.request, selections, label])];
  lastGiven = now;
  if (pending && now === before) return; // the same key again, while the first is on its way
  enqueue(async () => {
    if (selections.length) {
      await send("paint", { ...fields, selections });
      remember(fields.action, null);
      [selected, question] = [[], question && (await send("question", { request: question.request }))];
      if (toolInUse() === "split")
        /** @type {HTMLInputElement} */ (document.querySelector("#tools input")).checked = true;
      const isDone = asked?.labels.includes(NO_ANSWER) && !question?.labels.includes(NO_ANSWER);
      return isDone ? present(await send("next", { tab, skipped })) : refresh();
    }
    const reply = await send("answer", { ...fields, request: asked?.request, seen: asked?.labels, skipped });
    if (reply.saved) remember(fields.action, asked?.request ?? null);
    await present(reply.question);
    if (!reply.saved) say("Someone else answered this meanwhile, and their answer is kept. A class key corrects it.");
  });
}

function undo() {
  lastGiven = "";
  enqueue(async () => {
    const last = saved.at(-1);
    if (!last) return say("There is nothing of yours to undo.");
    await send("undo", { tab, action: last.action });
    saved.pop();
    sessionStorage.setItem(location.search, JSON.stringify(saved));
    const request = last.request ?? question?.request;
    if (request) await present(await send("question", { request }));
  });
}

/** @param {number} by */
function step(by) {
  enqueue(async () => {
    const place = (question ? seen.indexOf(question.request) : seen.length) + by;
    if (place >= 0)
      await present(await (place < seen.length ? send("question", { request: seen[place] }) : nextOpen()));
  });
}

function nextOpen() {
  if (question?.labels.includes(NO_ANSWER)) skipped.push(question.request);
  return send("next", { tab, skipped });
}

/** @param {import("./viewer.js").Drawing} drawn */
function select(drawn) {
  const isSplit = drawn.tool === "split",
    drawing = { ...drawn, tool: isSplit ? "lasso" : drawn.tool },
    scan = viewer.cloud?.scan;
  const within = isSplit ? (question?.request ?? null) : null;
  if (!scan) return;
  enqueue(async () => {
    /** @type {Selected} */
    const found = await send("select", { scan, drawing, hidden: [...hidden], within });
    if (scan !== viewer.cloud?.scan) return;
    selected = [...(drawn.tool === "click" ? [] : selected), ...(found.size ? [found] : [])];
    refresh();
  });
  const mine = (selecting = queue.then(() => {
    if (selecting === mine) selecting = null;
  }));
}

function deselect() {
  enqueue(async () => {
    selected = [];
    refresh();
  });
}

/** @param {number} label */
function hide(label) {
  if (!hidden.delete(label)) hidden.add(label);
  refreshClasses();
}

/** @param {string} name @param {number | null} label */
function nameClass(name, label) {
  enqueue(async () => {
    await send("name_class", { name, label });
    search.value = "";
    await poll();
  });
}

async function review() {
  const chosen = reviewMenu.value,
    classes = [...state.classes.keys(), CANNOT_TELL];
  reviewMenu.replaceChildren(
    new Option("Those the model doubts most", ""),
    ...classes.map((label) => new Option(nameOf(label), String(label))),
  );
  reviewMenu.value = chosen;
  /** @type {Reviewed[]} */
  const answers = await call("review", { label: chosen ? Number(chosen) : null });
  byId("answers").replaceChildren(
    ...answers.map(({ request, label, guess }) =>
      make(
        "button",
        { onclick: () => enqueue(async () => present(await send("question", { request }))) },
        `${request}: ${nameOf(label)}${guess >= 0 && guess !== label ? `, but predicted as ${nameOf(guess)}` : ""}`,
      ),
    ),
  );
}

async function poll() {
  const before = state;
  state = await call("state", { tab, request: question?.request ?? null, scan: viewer.cloud?.scan ?? null });
  viewer.version = state.version;
  if (!scanMenu.length) scanMenu.append(...state.scans.map((scan) => new Option(scan, scan)));
  byId("progress").textContent = `${state.answered.toLocaleString()} answered, ${state.open.toLocaleString()} waiting`;
  showAccuracy(state.accuracy);
  showTrainer(state.trainer);
  if (state.trainer?.output && before?.trainer?.finishing)
    say(`Finished. The classified files are in ${state.trainer.output}`);
  refreshClasses();
  for (const scan of state.coming) viewer.load(scan).catch(() => null); // it is named when its question comes
  if (question || pending || selected.length || isBrowsing) return;
  if (state.open) enqueue(async () => present(await send("next", { tab, skipped })));
  else if (!viewer.cloud) browse(state.scans[0]);
  else refresh();
}

/** @param {string} scan */
function browse(scan) {
  enqueue(async () => {
    await viewer.show(scan, null);
    [question, selected, isBrowsing] = [null, [], state.open > 0];
    enterScan();
    refresh();
  });
}

/** @param {() => void} action */
const afterSelecting = (action) => () => (selecting ? selecting.then(action) : action());
/** @type {[key: string, shown: string, text: string, action: () => void][]} */
const ACTIONS = [
  [
    "Enter",
    "Enter",
    "Yes",
    () => !selecting && !selected.length && typeof question?.guess === "number" && give(question.guess),
  ],
  ["x", "x", "Cannot tell", afterSelecting(() => give(CANNOT_TELL))],
  ["z", "z", "Undo", undo],
  ["ArrowLeft", "←", "Back", () => step(-1)],
  ["ArrowRight", "→", "Forward", () => step(1)],
  [" ", "Space", "Next open", () => enqueue(async () => present(await nextOpen()))],
  ["Escape", "Esc", "Deselect", deselect],
];
byId("actions").append(
  ...ACTIONS.map(([, shown, text, onclick]) => make("button", { onclick }, make("kbd", {}, shown), ` ${text}`)),
);

document.addEventListener("keydown", (event) => {
  if (!state || event.ctrlKey || event.metaKey || event.altKey || event.repeat) return;
  if (event.target === search) {
    if (event.key === "Enter" && search.value.trim() && matching.length) give(matching[0]);
    if (event.key === "Escape") search.value = "";
    if (!search.value && ["Enter", "Escape"].includes(event.key)) search.blur();
    return refreshClasses();
  }
  // The digits by their place, since some keyboards need Shift for them.
  const key = /^(Digit|Numpad)\d$/.test(event.code)
    ? event.code.slice(-1)
    : event.key.length > 1
      ? event.key
      : event.key.toLowerCase();
  const label = key.length === 1 ? CLASS_KEYS.indexOf(key) : -1,
    action = ACTIONS.find(([known]) => known === key)?.[3];
  if (event.key === "/") search.focus();
  else if (action) action();
  else if (label >= 0 && label < state.classes.length) afterSelecting(() => give(label))();
  else if (key === "c") {
    colourMenu.selectedIndex = (colourMenu.selectedIndex + 1) % colourMenu.length;
    colourMenu.dispatchEvent(new Event("change"));
  } else return;
  event.preventDefault();
});
search.oninput = refreshClasses;
scanMenu.onchange = () => browse(scanMenu.value);
stack.onchange = stackFrames;
colourMenu.onchange = () => {
  viewer.colouring = colourMenu.value;
  viewer.redraw();
};
reviewMenu.onchange = () => review().catch(complain);
byId("review").onclick = () => (byId("reviewing").toggleAttribute("hidden") ? null : review().catch(complain));
for (const route of ["finish", "restart"])
  byId(route).onclick = () => enqueue(async () => (await send(route, {}), poll()));
addEventListener("pagehide", () => call("leave", { tab }, { keepalive: true }).catch(() => null));
addEventListener("beforeunload", (event) => pending && event.preventDefault());
byId("points").addEventListener("webglcontextlost", () => say("The graphics card was reset. Reload the page."));

async function keepPolling() {
  for (let trouble = ""; ; await pause(question || isBrowsing ? POLL : POLL / 3)) {
    const before = trouble;
    trouble = await poll().then(() => "", troubleOf);
    if (trouble || (before && byId("message").textContent === before)) say(trouble);
  }
}

/** @param {unknown} error */
function troubleOf(error) {
  if (error instanceof NotReady) return `${error.message}…`;
  if (error instanceof Refusal) return error.message;
  return pending ? SILENT : "The server does not answer. Is label still running?";
}

keepPolling();
