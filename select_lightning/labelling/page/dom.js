// Small helpers for the document. Users' text only ever becomes text.

/** @template {Element} [T=HTMLElement] @param {string} id @param {new () => T} [kind] @returns {T} */
export function byId(id, kind) {
  const found = document.getElementById(id);
  if (!(found instanceof (kind ?? Element))) throw new Error(`The page lacks #${id}.`);
  return /** @type {T} */ (/** @type {Element} */ (found));
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag @param {object} properties @param {(Node | string)[]} children
 */
export function make(tag, properties, ...children) {
  const element = Object.assign(document.createElement(tag), properties);
  element.append(...children);
  return element;
}

/** @param {string} text Empty for none. */
export function say(text) {
  Object.assign(byId("message"), { textContent: text, hidden: !text });
}

/** @param {unknown} error */
export function complain(error) {
  say(error instanceof Error ? error.message : String(error));
}
