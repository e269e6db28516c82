// The projects of an organisation.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { paged } from "../lib/table.js";
import { blank, button, later, when } from "../lib/widgets.js";
import { SEVERITIES, TYPES, counted, figure, nameCount } from "../lib/words.js";
import { addressOf } from "../web/address.js";
import { caller } from "../web/api.js";
import { ask, field } from "../web/forms.js";
import { heading } from "../web/layout.js";

/** @param {Context} context */
export async function projectsPage(context) {
  const { org, me } = context;
  /** @param {string} [cursor] */
  const fetchPage = (cursor) => context.call("list_projects", { limit: 24, cursor });
  const first = await fetchPage();
  const others = me.organizations.map(({ name }) =>
    h(
      "a",
      { class: "tab", href: addressOf({ org: name, project: "" }, "projects"), "aria-current": name === org && "true" },
      name,
    ),
  );
  const create =
    context.may("project:create") &&
    button([icon("plus"), "New project"], () => askProject(context), { class: "button primary" });
  return [
    heading("Projects", `In the organisation ${org}`, create),
    others.length > 1 && h("nav", { class: "tabs", "aria-label": "Organisations" }, others),
    first.total
      ? paged(projectList(context), first, fetchPage)
      : h(
          "section",
          "card",
          blank("projects", "No projects yet", "A project holds one estate: its scope, its assets and their findings."),
        ),
  ];
}

/** @param {Context} context */
function projectList({ org, signal }) {
  const element = h("div", "gallery projects");
  /** @param {Result<"list_projects">["items"][number]} project */
  const tile = ({ name: project, last_start: start }) => {
    const figures = later(async () => {
      const { counts, findings } = await caller({ org, project, signal })("graph_summary", {});
      const open = SEVERITIES.filter((severity) => findings[severity]);
      return [
        h("div", "sub", `${counted(nameCount(counts), ["name"])} · ${counted(counts.ip ?? 0, TYPES.ip)}`),
        h(
          "div",
          "mix",
          open.map((severity) => h("i", { class: severity, "--count": findings[severity] })),
        ),
        h(
          "div",
          "legend",
          open.map((severity) => h("span", `dotted ${severity}`, `${figure(findings[severity])} ${severity}`)),
          !open.length && "No open findings",
        ),
      ];
    });
    const href = addressOf({ org, project }, "overview");
    return h(
      "a",
      { class: "lead", href },
      h("h2", {}, project),
      h("div", "sub", start ? ["Last run ", when(start)] : "No run yet"),
      figures,
    );
  };
  return {
    element,
    add: (/** @type {Result<"list_projects">["items"]} */ items) => element.append(...items.map(tile)),
  };
}

/** @param {Context} context */
function askProject(context) {
  const fields = [
    field("Name", h("input", { name: "name", required: true })),
    field(
      "Scope",
      h("textarea", { name: "scope", rows: 4, placeholder: "acme.example\n*.acme.example" }),
      "One entry a line. Each waits for an admin's approval.",
    ),
  ];
  ask(context, { title: "New project", fields, action: "Create" }, async ({ text }) => {
    const { project } = await context.call("create_project", {
      name: text("name"),
      scope: [text("scope").trim()].filter(Boolean),
    });
    history.pushState(null, "", addressOf({ org: context.org, project }, "scope"));
    return `${project} is created.`;
  });
}
