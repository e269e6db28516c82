// API tokens: a user's own, or for an admin all of the organisation's.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { everything, growingTable, paged } from "../lib/table.js";
import { badge, blank, button, when } from "../lib/widgets.js";
import { ask, checkbox, dialog, field, select } from "../web/forms.js";
import { heading } from "../web/layout.js";

/** @typedef {Result<"list_tokens">["items"][number]} Token */

/** @param {Context} context */
export async function tokensPage(context) {
  /** @param {string} [cursor] */
  const fetchPage = (cursor) => context.call("list_tokens", { limit: 50, cursor });
  const [first, projects] = await Promise.all([
    fetchPage(),
    everything((paging) => context.call("list_projects", paging)),
  ]);
  /** @param {Token} token */
  const described = ({ id, label, scopes, projects: ids, admin }) => {
    const names = ids.map((id) => projects.find((project) => project.id === id)?.name ?? id);
    return [
      h("span", "lead", label || id),
      admin && badge("admin", "warn"),
      h("div", "sub", `${scopes.join(", ")} · ${names.join(", ") || "all projects"}`),
    ];
  };
  /** @type {Column<Token>[]} */
  const columns = [
    { title: "Token", cell: described, kind: "wide" },
    { title: "Owner", cell: ({ user }) => user ?? "None", kind: "minor quiet" },
    {
      title: "Expires",
      cell: (token) => (stateOf(token) === "revoked" ? "" : when(token.expires_at) || "Never"),
      kind: "minor quiet",
    },
    {
      title: h("span", "unseen", "Action"),
      cell: (token) => (stateOf(token) === "live" ? revokeButton(context, token) : badge(stateOf(token))),
      kind: "number",
    },
  ];
  const create = button(
    [icon("plus"), "New token"],
    () =>
      askToken(
        context,
        projects.map(({ name }) => name),
      ),
    { class: "button primary" },
  );
  return [
    heading("Tokens", "Give an agent a token with the scopes that it needs, never a password", create),
    h(
      "section",
      "card",
      first.total
        ? paged(growingTable(columns), first, fetchPage)
        : blank("tokens", "No tokens yet", "An MCP client or a script needs one to reach this server."),
    ),
  ];
}

/** @param {Token} token */
function stateOf({ revoked_at: revoked, expires_at: expires }) {
  if (revoked) return "revoked";
  return expires && Date.parse(expires) < Date.now() ? "expired" : "live";
}

/**
 * @param {Context} context
 * @param {Token} token
 */
function revokeButton(context, { id, label }) {
  const fields = h("p", {}, "Whatever uses ", h("code", {}, label || id), " is refused from then on.");
  const revoke = () =>
    ask(context, { title: "Revoke this token?", fields, action: "Revoke", isGrave: true }, async () => {
      await context.call("revoke_token", { token: id });
      return "The token is revoked.";
    });
  return button("Revoke", revoke, { class: "button small", "aria-label": `Revoke ${label || id}` });
}

/**
 * @param {Context} context
 * @param {string[]} projects
 */
function askToken(context, projects) {
  const scopes = context.me.scopes.map((scope) =>
    checkbox(scope, { name: "scope", value: scope, checked: scope === "recon:read" }),
  );
  const fields = [
    field("Label", h("input", { name: "label", required: true, maxlength: 80, autocomplete: "off" })),
    h("fieldset", {}, h("legend", {}, "Scopes"), scopes),
    field("Project", select({ name: "project" }, [["", "All projects"], ...projects.map((name) => [name, name])])),
    field(
      "Days until it expires",
      h("input", { name: "days", type: "number", min: 1, max: 366, value: 90, required: true }),
    ),
    context.me.role === "admin" &&
      checkbox("Admin: may approve scope when its client asks, and read the audit log", { name: "admin" }),
  ];
  ask(context, { title: "New token", fields, action: "Create" }, async ({ text, all }) => {
    const { secret } = await context.call("create_token", {
      label: text("label"),
      scopes: /** @type {Arguments<"create_token">["scopes"]} */ (all("scope")),
      projects: all("project").filter(Boolean),
      expires_in_days: Number(text("days")),
      admin: Boolean(text("admin")),
    });
    // After this dialog has closed and given the keyboard's focus back.
    setTimeout(() => showSecret(secret));
    return "The token is created.";
  });
}

/** @param {string} secret */
function showSecret(secret) {
  const input = h("input", { class: "data", readonly: true, value: secret, onfocus: (event) => event.target.select() });
  const copy = button("Copy", () =>
    navigator.clipboard.writeText(secret).then(
      () => (copy.textContent = "Copied"),
      () => input.focus(),
    ),
  );
  dialog("Your new token", (close) =>
    h(
      "div",
      "form",
      field("Token", input, "It is shown this once."),
      h("div", "actions", isSecureContext && copy, button("Done", close, { class: "button primary" })),
    ),
  );
}
