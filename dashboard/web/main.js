// Shows the page that the address names, or the sign-in.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { button, failure } from "../lib/widgets.js";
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
import { addressOf, currentAddress } from "./address.js";
import { caller } from "./api.js";
import { onKey } from "./keys.js";
import { heading } from "./layout.js";
import { changeSession, session } from "./session.js";
import { sidebar } from "./sidebar.js";
import { applyTheme } from "./theme.js";

/** @type {Record<string, (context: Context) => Promise<Child>>} */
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

const [side, main, toasts] = [h("aside", "sidebar"), h("main", "pile"), h("div", { class: "toasts", role: "status" })];
const skip = button("Skip to the content", () => main.querySelector("h1")?.focus(), { class: "button skip" });
const shell = h("div", "shell", skip, side, main, toasts);
let visit = new AbortController();
/** The project that the sidebar keeps while a page of the organisation is shown. */
let recent = { org: "", project: "" };

applyTheme();
addEventListener("keydown", onKey);
addEventListener("hashchange", () => show(true));
addEventListener("session", (event) => show(true, /** @type {CustomEvent} */ (event).detail));
show(false);

/**
 * @param {boolean} isMove Whether the reader has gone elsewhere, so that the keyboard's focus goes there too.
 * @param {string} [reason] Why a sign-in has ended.
 */
async function show(isMove, reason) {
  visit.abort();
  const { signal } = (visit = new AbortController());
  if (!session()) {
    recent = { org: "", project: "" };
    [side, main, toasts].forEach((part) => fill(part));
    document.title = "Sign in · Vedette";
    fill(document.body, signInPage(reason));
    return document.querySelector("input")?.focus();
  }
  main.ariaBusy = "true";
  const content = await render(signal).catch((error) => {
    const ways = [button("Try again", () => show(true)), h("a", { class: "button", href: "#/" }, "Go to the start")];
    if (!side.hasChildNodes()) ways.push(button("Sign out", () => changeSession(null)));
    return [heading("This page cannot be shown"), failure(error), h("div", "actions", ways)];
  });
  if (signal.aborted) return;
  if (!shell.isConnected) fill(document.body, shell);
  fill(main, content);
  main.ariaBusy = null;
  document.title = `${main.querySelector("h1")?.textContent} · Vedette`;
  if (!isMove) return;
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
  main.querySelector("h1")?.focus();
  scrollTo(0, 0);
}

/** @param {AbortSignal} signal */
async function render(signal) {
  let { org, project, page, query } = currentAddress();
  // Asked each time, since a role can change at any moment.
  const me = await caller({ org, signal })("get_me", {});
  org = me.organization;
  if (!page) {
    const { items, total } = await caller({ org, signal })("list_projects", { limit: 1 });
    [project, page] = total === 1 ? [items[0].name, "overview"] : ["", "projects"];
    history.replaceState(null, "", addressOf({ org, project }, page));
  }
  if (project || org !== recent.org) recent = { org, project };
  fill(side, sidebar(me, recent, page));
  if (!Object.hasOwn(PAGES, page)) throw new Error("there is no such page");
  return PAGES[page]({
    org,
    project,
    me,
    query,
    signal,
    call: caller({ org, project, signal }),
    href: (page, query) => addressOf({ org, project }, page, query),
    may: (scope) => me.scopes.includes(scope),
    done,
  });
}

/** @param {string} message */
async function done(message) {
  await show(false);
  const toast = h("p", "toast", icon("check"), message);
  fill(toasts, toast);
  setTimeout(() => toast.remove(), TOAST_MS);
}
