// Walking through the requests. The page moves on only after the server says that an answer is on disk.
const CLASS_KEYS = "1234567890qwertyuiopasdfghjklvbnm", CANNOT_TELL = -1, KEPT_AHEAD = 6;
const byId = (id) => document.getElementById(id);
const actions = new Map(), fetched = new Map();
const tab = (sessionStorage.tab ??= Math.random().toString(36).slice(2, 10));
let run, state, points, selected = null, busy = false;

async function ask(path, body) {
  const options = body && { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
  const response = await fetch(path, options).catch(() => {
    throw new Error(`The server does not answer${body ? ", so this was not saved" : ""}. Start it again, and repeat the key.`);
  });
  const content = await response.json();
  if (!response.ok) throw new Error(content.error);
  return content;
}

function pointsOf(request) {
  if (!fetched.has(request)) {
    fetched.set(request, ask(`points/${request}`));
    fetched.get(request).catch(() => fetched.delete(request));
    if (fetched.size > KEPT_AHEAD) fetched.delete(fetched.keys().next().value);
  }
  return fetched.get(request);
}

function say(text) {
  byId("message").textContent = text;
  byId("message").hidden = !text;
}

const nameOf = (label) => (label === CANNOT_TELL ? "cannot tell" : run.classes[label]);

function describe() {
  const given = [...new Set(state.labels.filter((label) => label !== null))].map(nameOf).join(", ");
  const open = state.labels.filter((label) => label === null).length;
  if (selected) return `${selected.length} of ${state.labels.length} points selected. Give them a class.`;
  if (given) return open ? `So far: ${given}. Give the other ${open} a class.` : `Answered: ${given}.`;
  return state.guess === null ? "What are the pink points?" : `The model guesses: ${nameOf(state.guess)}.`;
}

const coloursNow = () => state.labels.map((label) => (label === null ? ASKED : run.colours.at(label)));

async function draw() {
  const choice = byId("colour"), wanted = choice.value;
  const offered = ["height", points.intensity && "intensity", points.rgb && "RGB"].filter(Boolean);
  choice.replaceChildren(...offered.map((name) => new Option(name, name, false, name === wanted)));
  byId("where").textContent = `Round ${state.round}, voxel ${state.request} in scan ${state.scan}`;
  byId("progress").textContent = `${state.total - state.open} of ${state.total} answered`;
  Object.assign(byId("bar"), { max: state.total, value: state.total - state.open });
  byId("answer").textContent = describe();
  await drawScene(points, coloursNow(), choice.value, state.request);
  await drawCloseups(points, coloursNow(), choice.value, selected);
  if (!state.open) say("Every voxel is answered. Stop this page's command, and resume the run with --ckpt_path last.");
}

async function show(request) {
  if (request < 1 || request > (state?.total ?? request)) return;
  const next = await ask(`state/${request}`);
  try {
    points = await pointsOf(request);
  } catch (error) {
    // Nothing can be answered here, but the keys must still lead past it.
    [state, points] = [next, null];
    document.querySelector("main").style.opacity = 0.25;
    throw error;
  }
  document.querySelector("main").style.opacity = "";
  [state, selected] = [next, null];
  if (state.next) pointsOf(state.next).catch(() => {});
  await draw();
}

async function save(request, seen, labels) {
  const reply = await ask("answer", { request, seen, labels, classes: run.classes, tab });
  if (!reply.saved) {
    await show(request);
    say("This voxel was answered elsewhere meanwhile, and that answer is kept. Press a key again to correct it.");
  }
  return reply.saved && reply;
}

async function give(label) {
  if (!points) return show(state.request);
  const { request, labels: before } = state, partly = before.includes(null);
  const chosen = selected && new Set(selected);
  const after = before.map((old, row) => ((chosen ? chosen.has(row) : !partly || old === null) ? label : old));
  const reply = await save(request, before, after);
  if (!reply) return;
  state = reply;
  await show(after.includes(null) || (chosen && !partly) ? request : reply.next ?? request);
}

async function undo() {
  const { requests } = await ask("undo", { tab });
  if (!requests) return say("There is nothing to undo in this tab. Go back to correct an earlier answer.");
  await show(requests[0]);
}

async function select(rows) {
  selected = rows?.length ? rows : null;
  byId("answer").textContent = describe();
  if (points) await drawCloseups(points, coloursNow(), byId("colour").value, selected);
}

// A key pressed while the page changes would answer a voxel that nobody has seen.
async function act(work) {
  if (busy) return;
  document.body.ariaBusy = busy = true;
  say("");
  try {
    await work();
  } catch (error) {
    say(error.message);
  }
  document.body.ariaBusy = busy = false;
}

function addButton(list, key, shownKey, text, work, colour) {
  const button = document.createElement("button"), hint = document.createElement("kbd");
  hint.textContent = shownKey ?? "";
  button.append(hint);
  if (colour) button.append(Object.assign(document.createElement("span"), { className: "dot", style: `background: ${colour}` }));
  button.append(text);
  button.onclick = () => {
    button.blur(); // or Enter would press it again
    act(work);
  };
  byId(list).append(button);
  if (key) actions.set(key, work);
}

document.onkeydown = (event) => {
  // The top row counts as digits on every keyboard layout.
  const key = event.code.startsWith("Digit") ? event.code.at(-1) : event.key.toLowerCase();
  const modified = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  if (!actions.has(key) || modified || (key === "enter" && event.target.tagName === "BUTTON")) return;
  event.preventDefault();
  if (!event.repeat) act(actions.get(key));
};

act(async () => {
  run = await ask("start");
  run.classes.forEach((name, label) => addButton("classes", CLASS_KEYS[label], CLASS_KEYS[label], name, () => give(label), run.colours[label]));
  addButton("actions", "x", "x", "Cannot tell", () => give(CANNOT_TELL));
  addButton("actions", "enter", "Enter", "Confirm the guess", () => state.guess === null || give(state.guess));
  addButton("actions", "z", "z", "Undo", undo);
  addButton("actions", "arrowleft", "\u2190", "Back", () => show(state.request - 1));
  addButton("actions", "arrowright", "\u2192", "Forward", () => show(state.request + 1));
  addButton("actions", " ", "Space", "Next unanswered", async () => show((await ask(`state/${state.request}`)).next ?? state.request));
  addButton("actions", "escape", "Esc", "Clear the selection", () => select(null));
  actions.set("c", () => {
    byId("colour").selectedIndex = (byId("colour").selectedIndex + 1) % byId("colour").length;
    return draw();
  });
  byId("colour").onchange = () => {
    byId("colour").blur();
    act(draw);
  };
  for (const id of Object.keys(CLOSEUPS)) {
    await Plotly.newPlot(id, [], {}, { displayModeBar: false, doubleClick: false });
    byId(id).on("plotly_selected", (event) => {
      const rows = event?.lassoPoints && event.points.filter((point) => point.curveNumber === 1).map((point) => point.pointIndex);
      if (rows) act(() => select(rows));
    });
  }
  await show(run.first);
});
