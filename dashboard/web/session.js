// Stores the signed-in user's bearer token. It is kept in session storage and never in a cookie or a URL, so it ends
// with the tab and another site cannot make the browser send it.

/** @typedef {{ secret: string, gavePassword: boolean }} Session */

const STORAGE_KEY = "vedette.session";

/** @returns {Session | null} */
export function currentSession() {
  return JSON.parse(sessionStorage.getItem(STORAGE_KEY) ?? "null");
}

/**
 * Stores or clears the session, and fires a `session` event so that the router renders again.
 * @param {Session | null} session
 * @param {string} [signOutReason] The sign-in page shows this message.
 */
export function setSession(session, signOutReason) {
  if (session) sessionStorage.setItem(STORAGE_KEY, JSON.stringify(session));
  else sessionStorage.removeItem(STORAGE_KEY);
  dispatchEvent(new CustomEvent("session", { detail: signOutReason }));
}
