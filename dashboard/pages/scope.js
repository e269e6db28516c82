// The Scope page: the targets that may be scanned, the exclusions, the requests that await an admin, and the rules of
// engagement.

import { h } from "../lib/dom.js";
import { formatActor, formatValue, labelFor, pluralize } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { appendableTable, paginated, table } from "../lib/table.js";
import { badge, button, card, descriptionList, emptyState } from "../lib/widgets.js";
import { field, openFormDialog } from "../web/forms.js";
import { pageHeader, rowSelection } from "../web/layout.js";
import { currentSession } from "../web/session.js";

/** @typedef {Result<"get_project">["items"][number]} ScopeEntry */

/** @type {Column<ScopeEntry>} */
const ENTRY_COLUMN = {
  title: "Entry",
  cell: ({ entry, type, cancelled_by: exclusion, covered_by: widerEntry }) => [
    h("span", "item-title", entry),
    h("div", "caption", labelFor(type)),
    exclusion && h("div", "caption", icon("alert"), ` Not scanned, because ${exclusion} is excluded`),
    widerEntry && h("div", "caption", icon("alert"), ` Still scanned, because ${widerEntry} is approved`),
  ],
  className: "wide",
};

/** @param {PageContext} context */
export async function scopePage(context) {
  /** @param {string} [cursor] */
  const fetchPage = (cursor) => context.call("get_project", { limit: 200, cursor });
  const project = await fetchPage();
  const canEdit = context.hasPermission("project:rescope");

  // The server lists pending entries first.
  const pending = project.items.filter(({ state }) => state === "pending");
  const decided = { ...project, items: project.items.slice(pending.length), total: project.total - pending.length };

  /** @type {(Column<ScopeEntry> | false)[]} */
  const columns = [
    ENTRY_COLUMN,
    { title: "State", cell: ({ state, type }) => badge(type === "exclusion" ? "excluded" : state) },
    { title: "Decided by", cell: (row) => formatActor(row.decided_by ?? ""), className: "hide-narrow text-secondary" },
    canEdit && {
      title: h("span", "visually-hidden", "Action"),
      cell: (row) => rowAction(context, row),
      className: "align-right",
    },
  ];
  const decidedList =
    decided.total > 0
      ? paginated(appendableTable(columns), decided, fetchPage)
      : emptyState(
          "scope",
          "No approved targets",
          "Add the domains and IP addresses that you are authorised to assess.",
        );

  const actions = canEdit && [
    button("Exclude", () => openExcludeDialog(context)),
    button([icon("plus"), "Add entries"], () => openAddDialog(context), { class: "button primary" }),
  ];
  const mainColumn = h(
    "div",
    "stack",
    pending.length > 0 && pendingCard(context, pending, project.approve_command),
    card("Entries and exclusions", decidedList),
  );
  return [
    pageHeader("Scope", "Only approved entries are scanned, and exclusions take precedence", actions),
    h("div", "two-columns", mainColumn, card("Rules of engagement", rulesOfEngagement(project))),
  ];
}

/** @param {Result<"get_project">} project */
function rulesOfEngagement({ rules, preset, schedules }) {
  const scheduleLines = schedules.map(({ next_at: nextAt, paused: pauseReason }) =>
    h("div", {}, pauseReason ?? `Next on ${new Date(nextAt).toLocaleString()}`),
  );
  return descriptionList([
    ["Rate limit", rules.max_rate ? `${rules.max_rate} per second` : "None"],
    ["Time window", formatValue(rules.window) || "Any time"],
    ["Preset", preset],
    ["Intrusive checks", rules.intrusive_checks ? "Allowed" : "Off"],
    ["Scanners", formatValue(rules.scanners)],
    ["Private networks", formatValue(rules.reachable_nets)],
    ["Schedules", scheduleLines],
  ]);
}

/**
 * @param {PageContext} context
 * @param {ScopeEntry[]} pending
 * @param {string | null} approveCommand
 */
function pendingCard(context, pending, approveCommand) {
  const title = ["Pending approval ", h("span", "badge warn", pending.length)];
  const canDecide = context.me.role === "admin" && currentSession()?.gavePassword;
  if (!canDecide) {
    const text = "An admin who signs in with a password can approve these here. The server's operator can also run ";
    const help = context.hasPermission("project:rescope") && h("p", "caption", text, h("code", {}, approveCommand));
    return card(title, [table([ENTRY_COLUMN], pending), help]);
  }

  /** @type {HTMLButtonElement[]} */
  const buttons = [
    button("Reject", () => openDecisionDialog(context, selectedItems(), "rejected")),
    button("Approve", () => openDecisionDialog(context, selectedItems(), "approved"), { class: "button primary" }),
  ];
  const { selectedItems, column } = rowSelection((/** @type {ScopeEntry} */ row) => row.entry, buttons);
  return card(title, table([column, ENTRY_COLUMN], pending), h("div", "actions", buttons));
}

/**
 * The request names each entry, so an entry that is requested while the dialog is open is not approved with the others.
 * @param {PageContext} context
 * @param {ScopeEntry[]} rows
 * @param {"approved" | "rejected"} state
 */
function openDecisionDialog(context, rows, state) {
  const entries = rows.map((row) => row.entry);
  const requests = pluralize(entries.length, "request");
  const isApproval = state === "approved";
  const submitLabel = isApproval ? "Approve" : "Reject";
  const warning = isApproval
    ? "This changes what Vedette scans. Approve only what you are authorised to assess."
    : "A rejected entry stays rejected if it is requested again.";
  const items = entries.map((entry) => h("li", {}, entry));
  const fields = [h("ul", "scroll-list mono", items), h("p", "text-secondary", warning)];

  const options = { title: `${submitLabel} ${requests}?`, fields, submitLabel, isDestructive: !isApproval };
  openFormDialog(context, options, async () => {
    const { warnings = [] } = await context.call("decide_scope", { entries, state });
    const message = `${requests} ${state}.`;
    return warnings.length > 0 ? `${message} ${warnings[0]}` : message;
  });
}

/** @param {PageContext} context */
function openAddDialog(context) {
  const fields = entriesField("Enter one domain, *.wildcard, URL, IP address or range per line. Each needs approval.");
  openFormDialog(context, { title: "Add entries", fields, submitLabel: "Add" }, async (values) => {
    const { pending } = await context.call("update_scope", { add: [values.get("entries")] });
    return pending ? "The entries are pending approval." : "These entries were already approved or rejected.";
  });
}

/** @param {PageContext} context */
function openExcludeDialog(context) {
  const fields = entriesField(
    "Enter one domain, IP address, port:22 or /path per line. Exclusions apply at once, even to a run in progress.",
  );
  openFormDialog(context, { title: "Exclude entries", fields, submitLabel: "Exclude" }, async (values) => {
    await context.call("update_scope", { exclude: [values.get("entries")] });
    return "Exclusions added.";
  });
}

/** @param {string} hint */
function entriesField(hint) {
  return field("Entries", h("textarea", { name: "entries", rows: 5, required: true, spellcheck: "false" }), hint);
}

/**
 * Returns the button for a row of the table, or `null` if the row cannot be changed.
 * @param {PageContext} context
 * @param {ScopeEntry} row
 */
function rowAction(context, { entry, type, state, decided_by: decidedBy, covered_by: widerEntry }) {
  // Rejecting an entry does not stop a wider, approved entry from covering it. Only an exclusion does.
  if (widerEntry) {
    return confirmButton(context, entry, {
      label: "Exclude",
      title: "Exclude this entry?",
      effect: ["is scanned as part of ", h("code", {}, widerEntry), " until it is excluded."],
      change: { exclude: [entry] },
      message: "Exclusion added.",
    });
  }
  if (state !== "approved" || decidedBy === "organisation") return null;
  if (type === "exclusion") {
    return confirmButton(context, entry, {
      label: "Remove",
      title: "Remove this exclusion?",
      effect: "stays excluded until an admin approves the removal.",
      change: { lift: [entry] },
      message: "The request is pending approval.",
    });
  }
  return confirmButton(context, entry, {
    label: "Remove",
    title: "Remove this entry?",
    effect: "leaves the scope at once. Adding it again needs a new approval.",
    change: { remove: [entry] },
    message: "Entry removed.",
  });
}

/**
 * Creates a button that asks for confirmation, and then changes the scope.
 * @param {PageContext} context
 * @param {string} entry
 * @param {{ label: string, title: string, effect: Child, change: Arguments<"update_scope">, message: string }} options
 *   `effect` completes a sentence that starts with the entry.
 */
function confirmButton(context, entry, { label, title, effect, change, message }) {
  function openConfirmation() {
    const fields = h("p", {}, h("code", {}, entry), " ", effect);
    openFormDialog(context, { title, fields, submitLabel: label }, async () => {
      await context.call("update_scope", change);
      return message;
    });
  }
  return button(label, openConfirmation, { class: "button small", "aria-label": `${label} ${entry}` });
}
