// The way to every page, and who is signed in.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { button } from "../lib/widgets.js";
import { actor, phrase } from "../lib/words.js";
import { addressOf } from "./address.js";
import { caller } from "./api.js";
import { changeSession, session } from "./session.js";
import { switchTheme } from "./theme.js";

const OF_PROJECT = /** @type {const} */ (["overview", "findings", "inventory", "graph", "changes", "runs", "scope"]);
/** @type {Record<string, string>} The pages that are reached from a list. */
const LISTED_IN = { finding: "findings", asset: "inventory" };

/**
 * @param {Result<"get_me">} me
 * @param {{ org: string, project: string }} owner
 * @param {string} page
 */
export function sidebar(me, owner, page) {
  /** @param {import("../lib/icons.js").Icon} name */
  const entry = (name) => {
    const isHere = name === (LISTED_IN[page] ?? page);
    return h(
      "a",
      { href: addressOf(owner, name), "data-key": name, "aria-current": isHere && "page" },
      icon(name),
      phrase(name),
    );
  };
  const current = h("span", {}, h("small", "clipped", owner.org), h("b", "clipped", owner.project || "All projects"));
  return [
    h("div", "brand", icon("logo"), "Vedette"),
    h("a", { class: "switcher", href: addressOf(owner, "projects"), title: "Switch project" }, current, icon("swap")),
    h(
      "nav",
      { "aria-label": "Pages" },
      owner.project && [OF_PROJECT.map(entry), h("hr")],
      entry("projects"),
      session()?.gavePassword && entry("tokens"),
    ),
    h(
      "div",
      "account",
      h("span", {}, h("b", "clipped", actor(me.name)), h("small", {}, phrase(me.role))),
      button(icon("theme"), switchTheme, { class: "bare", title: "Light or dark", "aria-label": "Light or dark" }),
      button(icon("leave"), signOut, { class: "bare", title: "Sign out", "aria-label": "Sign out" }),
    ),
  ];
}

async function signOut() {
  let reason;
  if (session()?.gavePassword) {
    await caller({})("sign_out", {}).catch(
      (error) => (reason = `This tab is signed out, but the server was not told: ${error.message}.`),
    );
  }
  history.replaceState(null, "", location.pathname);
  changeSession(null, reason);
}
