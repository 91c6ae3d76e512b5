// Talking to the server. Whatever is sent may be sent again: the server stores each action once.
const token = new URLSearchParams(location.search).get("token");
const PATIENCE = 8000,
  RETRY_AFTER = 700;

/** The server said no, and would say so again. */
export class Refusal extends Error {}

/** The server has no question to show yet. */
export class NotReady extends Error {}

/** @param {number} milliseconds */
export const pause = (milliseconds) => new Promise((done) => setTimeout(done, milliseconds));

/**
 * @param {string} route
 * @param {object} fields
 * @param {RequestInit} options
 * @returns {Promise<any>}
 */
export async function call(route, fields = {}, options = { signal: AbortSignal.timeout(PATIENCE) }) {
  const headers = { Authorization: `token ${token}`, "Content-Type": "application/json" };
  const reply = await fetch(`api/${route}`, { method: "POST", headers, body: JSON.stringify(fields), ...options });
  const isJson = reply.headers.get("Content-Type")?.includes("json");
  if (reply.ok) return isJson ? reply.json() : reply.arrayBuffer();
  const { error } = isJson
    ? await reply.json()
    : { error: `The server failed (${reply.status}). Its terminal says why.` };
  throw reply.status === 503 ? new NotReady(error) : new Refusal(error);
}

/**
 * Calls until the server answers.
 * @param {string} route
 * @param {object} fields
 * @param {() => void} onTrouble
 */
export async function insist(route, fields, onTrouble) {
  for (;;) {
    try {
      return await call(route, fields);
    } catch (error) {
      if (error instanceof Refusal) throw error;
      onTrouble();
      await pause(RETRY_AFTER);
    }
  }
}
