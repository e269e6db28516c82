// The sidebar: the project switcher, the navigation links, and the user's account controls.

import { h } from "../lib/dom.js";
import { formatActor, labelFor } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button } from "../lib/widgets.js";
import { apiClient } from "./api.js";
import { routeHref } from "./routes.js";
import { currentSession, setSession } from "./session.js";
import { toggleTheme } from "./theme.js";

/** @import { Icon } from "../lib/icons.js" */

/** @type {Icon[]} Each page has an icon of the same name. */
const PROJECT_PAGES = ["overview", "findings", "inventory", "graph", "changes", "runs", "scope"];
/** @type {Record<string, string>} A detail page has no link of its own, so the link to its list is highlighted. */
const PARENT_PAGES = { finding: "findings", asset: "inventory" };

/**
 * @param {Result<"get_me">} me
 * @param {{ org: string, project: string }} owner
 * @param {string} currentPage
 */
export function sidebarContent(me, owner, currentPage) {
  /** @param {Icon} page */
  function navLink(page) {
    const isCurrent = page === (PARENT_PAGES[currentPage] ?? currentPage);
    const props = { href: routeHref(owner, page), "data-key": page, "aria-current": isCurrent && "page" };
    return h("a", props, icon(page), labelFor(page));
  }

  const switcher = h(
    "a",
    { class: "switcher", href: routeHref(owner, "projects"), title: "Switch project" },
    h("span", {}, h("small", "truncate", owner.org), h("b", "truncate", owner.project || "All projects")),
    icon("swap"),
  );
  const navigation = h(
    "nav",
    { "aria-label": "Pages" },
    owner.project && [PROJECT_PAGES.map(navLink), h("hr")],
    navLink("projects"),
    currentSession()?.gavePassword && navLink("tokens"),
  );
  const account = h(
    "div",
    "account",
    h("span", {}, h("b", "truncate", formatActor(me.name)), h("small", {}, labelFor(me.role))),
    iconButton("theme", "Switch theme", toggleTheme),
    iconButton("signOut", "Sign out", signOut),
  );
  return [h("div", "brand", icon("logo"), "Vedette"), switcher, navigation, account];
}

/**
 * @param {Icon} iconName
 * @param {string} label
 * @param {() => unknown} onclick
 */
function iconButton(iconName, label, onclick) {
  return button(icon(iconName), onclick, { class: "icon-button", title: label, "aria-label": label });
}

async function signOut() {
  let warning;
  // Only a password sign-in has a session on the server. An API token stays valid until it is revoked.
  if (currentSession()?.gavePassword) {
    await apiClient({})("sign_out", {}).catch((error) => {
      warning = `This tab is signed out, but the session on the server could not be ended: ${error.message}.`;
    });
  }
  history.replaceState(null, "", location.pathname);
  setSession(null, warning);
}
