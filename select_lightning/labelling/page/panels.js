// The list of classes, the accuracy and the trainer's state.
import { byId, make } from "./dom.js";

export const CLASS_KEYS = "1234567890qwertyuiopasdfghjklvbnm";

/** @param {number} share */
const percent = (share) => `${Math.round(100 * share)}\u00a0%`;

/**
 * The classes that the search matches. Returns them.
 * @param {State} state @param {Set<number>} hidden @param {number | null} guess
 * @param {{give: (label: number) => void, hide: (label: number) => void, name: (name: string, label: number | null) => void}} on
 */
export function showClasses(state, hidden, guess, on) {
  const typed = byId("search", HTMLInputElement).value.trim(),
    names = state.classes.map((name) => name.toLowerCase());
  const exact = names.indexOf(typed.toLowerCase());
  const found = [...names.keys()].filter((label) => names[label].includes(typed.toLowerCase()));
  found.sort((one, other) => Number(other === exact) - Number(one === exact));
  const rows = found.map((label) => {
    const name = state.classes[label],
      key = CLASS_KEYS[label] ? [make("kbd", {}, CLASS_KEYS[label])] : [];
    const give = make(
      "button",
      { className: label === guess ? "give guess" : "give", title: name, onclick: () => on.give(label) },
      ...key,
      ` ${name}`,
    );
    give.style.borderColor = state.colours[label];
    const rename = () => {
      const changed = prompt("A new name for this class. Its answers stay with it.", name);
      if (changed && changed !== name) on.name(changed, label);
    };
    const shown = make("input", {
      type: "checkbox",
      checked: !hidden.has(label),
      title: `Show ${name}`,
      onchange: () => on.hide(label),
    });
    return make(
      "div",
      {},
      give,
      make("button", { title: `Rename ${name}`, hidden: !state.classesMayChange, onclick: rename }, "✎"),
      shown,
    );
  });
  if (typed && exact < 0 && state.classesMayChange) {
    rows.push(
      make(
        "div",
        {},
        make(
          "button",
          { id: "add", className: "give", onclick: () => on.name(typed, null) },
          `Add the class “${typed}”`,
        ),
      ),
    );
  }
  byId("classes").replaceChildren(...rows);
  return found;
}

/** @param {Estimate[]} curve */
export function showAccuracy(curve) {
  const last = curve.at(-1);
  byId("accuracy").textContent = last
    ? `About ${percent(last.accuracy)} of points are right (${percent(last.low)} to ${percent(last.high)}), by ${last.checks} spot checks.`
    : "The accuracy shows after five spot checks.";
  const floor = Math.floor(10 * Math.min(0.5, ...curve.map(({ low }) => low))) / 10;
  /** @type {(end: "accuracy" | "low" | "high") => string[]} */
  const points = (end) =>
    curve.map((point) => `${(280 * point.answers) / (last?.answers ?? 1)},${(54 * (1 - point[end])) / (1 - floor)}`);
  byId("estimate").setAttribute("points", points("accuracy").join(" "));
  byId("interval").setAttribute("points", [...points("high"), ...points("low").reverse()].join(" "));
  byId("floor").textContent = percent(floor);
  byId("last").textContent = last ? `${last.answers} answers` : "";
}

/** @param {TrainerState | null} trainer */
export function showTrainer(trainer) {
  const work = byId("work", HTMLProgressElement);
  const text = !trainer
    ? "Training is left to fit."
    : trainer.error
      ? `The trainer stopped: ${trainer.error}`
      : trainer.output
        ? `The classified files are in ${trainer.output}`
        : trainer.doing;
  Object.assign(byId("trainer"), { textContent: text, title: text });
  work.hidden = !trainer || trainer.total < 2 || Boolean(trainer.error);
  if (trainer?.total) Object.assign(work, { max: trainer.total, value: trainer.done });
  byId("restart").hidden = !trainer?.error;
  Object.assign(byId("finish"), {
    disabled: !trainer || trainer.finishing,
    textContent: trainer?.finishing ? "Finishing…" : "Finish",
  });
}
