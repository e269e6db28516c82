// The dashboard's entry point and router. It renders the page that the URL names, or the sign-in page.
//
// Each page is an async function in pages/ that takes a `PageContext` and returns its content. web/ holds what those
// pages share. lib/ and views/ hold what the dashboard shares with the MCP App in app/.

import { h, setChildren } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { button, errorNotice } from "../lib/widgets.js";
import { assetPage } from "../pages/asset.js";
import { changesPage } from "../pages/changes.js";
import { findingPage } from "../pages/finding.js";
import { findingsPage } from "../pages/findings.js";
import { graphPage } from "../pages/graph.js";
import { inventoryPage } from "../pages/inventory.js";
import { overviewPage } from "../pages/overview.js";
import { projectsPage } from "../pages/projects.js";
import { runsPage } from "../pages/runs.js";
import { scopePage } from "../pages/scope.js";
import { signInPage } from "../pages/sign-in.js";
import { tokensPage } from "../pages/tokens.js";
import { apiClient } from "./api.js";
import { pageHeader } from "./layout.js";
import { currentRoute, routeHref } from "./routes.js";
import { currentSession, setSession } from "./session.js";
import { handleShortcut } from "./shortcuts.js";
import { sidebarContent } from "./sidebar.js";
import { applyTheme } from "./theme.js";

/** @type {Record<string, (context: PageContext) => Promise<Child>>} */
const PAGES = {
  overview: overviewPage,
  findings: findingsPage,
  finding: findingPage,
  inventory: inventoryPage,
  asset: assetPage,
  graph: graphPage,
  changes: changesPage,
  runs: runsPage,
  scope: scopePage,
  projects: projectsPage,
  tokens: tokensPage,
};
const TOAST_MS = 5000;

const sidebar = h("aside", "sidebar");
const main = h("main", "stack");
const toasts = h("div", { class: "toasts", role: "status" });
const skipLink = button("Skip to content", focusHeading, { class: "button skip-link" });
const shell = h("div", "shell", skipLink, sidebar, main, toasts);

/** Each render aborts the previous one, which cancels the old page's requests and stops its polling. */
let pageController = new AbortController();
/** The sidebar keeps linking to this project while a page of the organisation is shown. */
let lastProject = { org: "", project: "" };

applyTheme();
addEventListener("keydown", handleShortcut);
addEventListener("hashchange", () => render({ isNavigation: true }));
addEventListener("session", (event) => {
  render({ isNavigation: true, signOutReason: /** @type {CustomEvent} */ (event).detail });
});
render({ isNavigation: false });

/** @param {{ isNavigation: boolean, signOutReason?: string }} options A navigation resets the focus and the scroll. */
async function render({ isNavigation, signOutReason }) {
  pageController.abort();
  pageController = new AbortController();
  const { signal } = pageController;
  if (!currentSession()) {
    renderSignIn(signOutReason);
    return;
  }

  main.ariaBusy = "true";
  const content = await loadPage(signal).catch(errorPage);
  if (signal.aborted) return;
  if (!shell.isConnected) setChildren(document.body, shell);
  setChildren(main, content);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent} · Vedette`;

  if (isNavigation) {
    for (const dialog of document.querySelectorAll("dialog")) dialog.close();
    focusHeading();
    scrollTo(0, 0);
  }
}

/** @param {string} [signOutReason] */
function renderSignIn(signOutReason) {
  // The shell is emptied, so that the next user never sees the previous user's data.
  lastProject = { org: "", project: "" };
  for (const element of [sidebar, main, toasts]) setChildren(element);
  document.title = "Sign in · Vedette";
  setChildren(document.body, signInPage(signOutReason));
  document.querySelector("input")?.focus();
}

/** @param {AbortSignal} signal */
async function loadPage(signal) {
  const route = currentRoute();
  // The user is fetched for every page, because an admin can change their role at any time.
  const me = await apiClient({ org: route.org, signal })("get_me", {});
  const org = me.organization;

  let { project, page } = route;
  if (!page) {
    const projects = await apiClient({ org, signal })("list_projects", { limit: 1 });
    const hasOneProject = projects.total === 1;
    project = hasOneProject ? projects.items[0].name : "";
    page = hasOneProject ? "overview" : "projects";
    history.replaceState(null, "", routeHref({ org, project }, page));
  }

  if (project || org !== lastProject.org) lastProject = { org, project };
  setChildren(sidebar, sidebarContent(me, lastProject, page));
  if (!Object.hasOwn(PAGES, page)) throw new Error("there is no such page");
  return PAGES[page]({
    org,
    project,
    me,
    query: route.query,
    signal,
    call: apiClient({ org, project, signal }),
    href: (page, query) => routeHref({ org, project }, page, query),
    hasPermission: (scope) => me.scopes.includes(scope),
    refresh,
  });
}

/** @param {unknown} error */
function errorPage(error) {
  const actions = [
    button("Try again", () => render({ isNavigation: true })),
    h("a", { class: "button", href: "#/" }, "Go to the home page"),
  ];
  // The sidebar normally holds this button, but it is empty if the user could not be fetched.
  if (!sidebar.hasChildNodes()) actions.push(button("Sign out", () => setSession(null)));
  return [pageHeader("This page cannot be shown"), errorNotice(error), h("div", "actions", actions)];
}

/** @param {string} message */
async function refresh(message) {
  await render({ isNavigation: false });
  const toast = h("p", "toast", icon("check"), message);
  setChildren(toasts, toast);
  setTimeout(() => toast.remove(), TOAST_MS);
}

function focusHeading() {
  main.querySelector("h1")?.focus();
}
