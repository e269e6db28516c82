// Who is signed in. It is kept for this tab alone, and never in a cookie or an address.

/** @typedef {{ secret: string, gavePassword: boolean }} Session */

const KEY = "vedette.session";

/** @returns {Session | null} */
export function session() {
  return JSON.parse(sessionStorage.getItem(KEY) ?? "null");
}

/**
 * Raises the event `session`, whose detail is the reason.
 * @param {Session | null} next
 * @param {string} [reason] Why one has ended.
 */
export function changeSession(next, reason) {
  if (next) sessionStorage.setItem(KEY, JSON.stringify(next));
  else sessionStorage.removeItem(KEY);
  dispatchEvent(new CustomEvent("session", { detail: reason }));
}
