// The Tokens page, which creates and revokes API tokens. A user sees their own, and an admin sees the organisation's.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { appendableTable, fetchAllPages, paginated } from "../lib/table.js";
import { badge, button, emptyState, relativeTime } from "../lib/widgets.js";
import { checkbox, field, openDialog, openFormDialog, select } from "../web/forms.js";
import { pageHeader } from "../web/layout.js";

/** @typedef {Result<"list_tokens">["items"][number]} Token */
/** @typedef {Result<"list_projects">["items"][number]} Project */

/** @param {PageContext} context */
export async function tokensPage(context) {
  /** @param {string} [cursor] */
  const fetchPage = (cursor) => context.call("list_tokens", { limit: 50, cursor });
  const [firstPage, projects] = await Promise.all([
    fetchPage(),
    fetchAllPages((paging) => context.call("list_projects", paging)),
  ]);

  /** @type {Column<Token>[]} */
  const columns = [
    { title: "Token", cell: (token) => tokenCell(token, projects), className: "wide" },
    { title: "Owner", cell: ({ user }) => user ?? "None", className: "hide-narrow text-secondary" },
    { title: "Expires", cell: expiryCell, className: "hide-narrow text-secondary" },
    {
      title: h("span", "visually-hidden", "Action"),
      cell: (token) => actionCell(context, token),
      className: "align-right",
    },
  ];
  const list =
    firstPage.total > 0
      ? paginated(appendableTable(columns), firstPage, fetchPage)
      : emptyState("tokens", "No tokens yet", "An MCP client or a script needs a token to use this server.");
  const createButton = button([icon("plus"), "New token"], () => openNewTokenDialog(context, projects), {
    class: "button primary",
  });
  return [
    pageHeader("Tokens", "Give an agent a token with only the scopes that it needs, never a password", createButton),
    h("section", "card", list),
  ];
}

/**
 * @param {Token} token
 * @param {Project[]} projects
 */
function tokenCell({ id, label, scopes, projects: projectIds, admin }, projects) {
  const names = projectIds.map((projectId) => projects.find((project) => project.id === projectId)?.name ?? projectId);
  return [
    h("span", "item-title", label || id),
    admin && badge("admin", "warn"),
    h("div", "caption", `${scopes.join(", ")} · ${names.join(", ") || "all projects"}`),
  ];
}

/** @param {Token} token */
function expiryCell({ revoked_at: revokedAt, expires_at: expiresAt }) {
  if (revokedAt) return "";
  return expiresAt ? relativeTime(expiresAt) : "Never";
}

/**
 * @param {PageContext} context
 * @param {Token} token
 */
function actionCell(context, token) {
  if (token.revoked_at) return badge("revoked");
  if (token.expires_at && Date.parse(token.expires_at) < Date.now()) return badge("expired");
  const props = { class: "button small", "aria-label": `Revoke ${token.label || token.id}` };
  return button("Revoke", () => openRevokeDialog(context, token), props);
}

/**
 * @param {PageContext} context
 * @param {Token} token
 */
function openRevokeDialog(context, { id, label }) {
  const fields = h("p", {}, "Every client that uses ", h("code", {}, label || id), " will lose access.");
  const options = { title: "Revoke this token?", fields, submitLabel: "Revoke", isDestructive: true };
  openFormDialog(context, options, async () => {
    await context.call("revoke_token", { token: id });
    return "Token revoked.";
  });
}

/**
 * @param {PageContext} context
 * @param {Project[]} projects
 */
function openNewTokenDialog(context, projects) {
  const scopeCheckboxes = context.me.scopes.map((scope) =>
    checkbox(scope, { name: "scope", value: scope, checked: scope === "recon:read" }),
  );
  const projectOptions = [["", "All projects"], ...projects.map(({ name }) => [name, name])];
  const daysInput = h("input", { name: "days", type: "number", min: 1, max: 366, value: 90, required: true });
  const fields = [
    field("Label", h("input", { name: "label", required: true, maxlength: 80, autocomplete: "off" })),
    h("fieldset", {}, h("legend", {}, "Scopes"), scopeCheckboxes),
    field("Project", select({ name: "project" }, projectOptions)),
    field("Days until it expires", daysInput),
    context.me.role === "admin" &&
      checkbox("Admin: can approve scope from an MCP client's prompt, and read the audit log", { name: "admin" }),
  ];
  openFormDialog(context, { title: "New token", fields, submitLabel: "Create" }, async (values) => {
    const { secret } = await context.call("create_token", {
      label: values.get("label"),
      scopes: /** @type {Arguments<"create_token">["scopes"]} */ (values.getAll("scope")),
      projects: values.getAll("project").filter(Boolean),
      expires_in_days: Number(values.get("days")),
      admin: Boolean(values.get("admin")),
    });
    // Closing this dialog moves the keyboard focus, so the next dialog opens only after that.
    setTimeout(() => openSecretDialog(secret));
    return "Token created.";
  });
}

/** @param {string} secret */
function openSecretDialog(secret) {
  const input = h("input", { class: "mono", readonly: true, value: secret, onfocus: (event) => event.target.select() });
  const copyButton = button("Copy", async () => {
    try {
      await navigator.clipboard.writeText(secret);
      copyButton.textContent = "Copied";
    } catch {
      // Focusing the input selects the token, so that the user can copy it by hand.
      input.focus();
    }
  });
  openDialog("Your new token", (close) => {
    // The clipboard API exists only over HTTPS and on localhost.
    const actions = [isSecureContext && copyButton, button("Done", close, { class: "button primary" })];
    return h("div", "form", field("Token", input, "Copy it now. It is not shown again."), h("div", "actions", actions));
  });
}
