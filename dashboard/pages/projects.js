// The Projects page: a tile for each project, an organisation switcher, and the "New project" dialog.

import { h } from "../lib/dom.js";
import { SEVERITIES, TYPE_NAMES, countHostnames, formatNumber, pluralize } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { paginated } from "../lib/table.js";
import { button, deferred, emptyState, relativeTime } from "../lib/widgets.js";
import { apiClient } from "../web/api.js";
import { field, openFormDialog } from "../web/forms.js";
import { pageHeader } from "../web/layout.js";
import { routeHref } from "../web/routes.js";

/** @typedef {Result<"list_projects">["items"][number]} Project */

/** @param {PageContext} context */
export async function projectsPage(context) {
  /** @param {string} [cursor] */
  const fetchPage = (cursor) => context.call("list_projects", { limit: 24, cursor });
  const firstPage = await fetchPage();

  const createButton =
    context.hasPermission("project:create") &&
    button([icon("plus"), "New project"], () => openNewProjectDialog(context), { class: "button primary" });
  const description = "A project holds one attack surface: its scope, its assets and their findings.";
  const content =
    firstPage.total > 0
      ? paginated(projectGallery(context), firstPage, fetchPage)
      : h("section", "card", emptyState("projects", "No projects yet", description));
  return [
    pageHeader("Projects", `In the organisation ${context.org}`, createButton),
    context.me.organizations.length > 1 && organisationTabs(context),
    content,
  ];
}

/** @param {PageContext} context */
function organisationTabs({ org, me }) {
  const links = me.organizations.map(({ name }) => {
    const href = routeHref({ org: name, project: "" }, "projects");
    return h("a", { class: "tab", href, "aria-current": name === org && "true" }, name);
  });
  return h("nav", { class: "tabs", "aria-label": "Organisations" }, links);
}

/** @param {PageContext} context */
function projectGallery(context) {
  const element = h("div", "gallery projects");
  /** @param {Project[]} projects */
  const add = (projects) => element.append(...projects.map((project) => projectTile(context, project)));
  return { element, add };
}

/**
 * @param {PageContext} context
 * @param {Project} project
 */
function projectTile({ org, signal }, { name: project, last_start: lastStart }) {
  const call = apiClient({ org, project, signal });
  return h(
    "a",
    { class: "item-title", href: routeHref({ org, project }, "overview") },
    h("h2", {}, project),
    h("div", "caption", lastStart ? ["Last run ", relativeTime(lastStart)] : "No run yet"),
    deferred(async () => projectStats(await call("graph_summary", {}))),
  );
}

/** @param {Summary} summary */
function projectStats({ counts, findings }) {
  const hostnames = pluralize(countHostnames(counts), "hostname");
  const addresses = pluralize(counts.ip ?? 0, ...TYPE_NAMES.ip);
  const severities = SEVERITIES.filter((severity) => findings[severity]);
  const segments = severities.map((severity) => h("i", { class: severity, "--count": findings[severity] }));
  const legend = severities.map((severity) =>
    h("span", `dot-label ${severity}`, `${formatNumber(findings[severity])} ${severity}`),
  );
  return [
    h("div", "caption", `${hostnames} · ${addresses}`),
    h("div", "severity-bar", segments),
    h("div", "legend", legend.length > 0 ? legend : "No open findings"),
  ];
}

/** @param {PageContext} context */
function openNewProjectDialog(context) {
  const scopeInput = h("textarea", { name: "scope", rows: 4, placeholder: "acme.example\n*.acme.example" });
  const fields = [
    field("Name", h("input", { name: "name", required: true })),
    field("Scope", scopeInput, "Enter one target per line. An admin must approve each."),
  ];
  openFormDialog(context, { title: "New project", fields, submitLabel: "Create" }, async (values) => {
    // The server splits the text into entries.
    const scopeText = values.get("scope").trim();
    const scope = scopeText ? [scopeText] : [];
    const { project } = await context.call("create_project", { name: values.get("name"), scope });
    history.pushState(null, "", routeHref({ org: context.org, project }, "scope"));
    return `Project ${project} created.`;
  });
}
