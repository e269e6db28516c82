// The Findings page: a filterable list in order of risk, with bulk triage.

import { SEVERITIES, labelFor } from "../lib/format.js";
import { appendableTable, paginated } from "../lib/table.js";
import { button, emptyState } from "../lib/widgets.js";
import { findingColumns } from "../views/columns.js";
import { checkbox, optionsFor, select } from "../web/forms.js";
import { filterableCard, pageHeader, rowSelection, searchBox } from "../web/layout.js";
import { openBulkTriageDialog } from "./triage.js";

const STATUSES = ["new", "confirmed", "reopened", "retest_required", "fixed", "false_positive", "accepted_risk"];
/** The server shows only findings in these statuses to the role `client`. */
const CLIENT_STATUSES = ["confirmed", "reopened", "retest_required", "accepted_risk"];

/** @param {PageContext} context */
export async function findingsPage(context) {
  const isClient = context.me.role === "client";
  const canTriage = context.hasPermission("triage:write");
  /** @type {() => Finding[]} Each change of filter builds a new table, and replaces this function. */
  let selectedFindings = () => [];
  const triageButton = button("Triage selected", () => openBulkTriageDialog(context, selectedFindings()));

  /** @param {Record<string, any>} filters */
  async function findingList(filters) {
    const { host, severity, status, muted } = filters;
    const args = { host, severity, status: status && [status], include_muted: Boolean(muted), limit: 50 };
    /** @param {string} [cursor] */
    const fetchPage = (cursor) => context.call("list_findings", { ...args, cursor });
    const selection = rowSelection((/** @type {Finding} */ item) => `${item.title} on ${item.host}`, [triageButton]);
    selectedFindings = selection.selectedItems;

    const firstPage = await fetchPage();
    if (firstPage.total > 0) {
      const columns = [canTriage && selection.column, ...findingColumns(context)];
      return paginated(appendableTable(columns), firstPage, fetchPage);
    }
    if (Object.keys(filters).length > 0) return emptyState("search", "No matching findings", "Try fewer filters.");
    const hint = isClient ? "Findings appear here once the team confirms them." : "Findings appear here after a run.";
    return emptyState("findings", "No open findings", hint);
  }

  const list = await filterableCard(context, "findings", filterControls(context, isClient), findingList);
  const subtitle = isClient ? "Confirmed by the team, highest risk first" : "Highest risk first";
  return [pageHeader("Findings", subtitle, canTriage && triageButton), list];
}

/**
 * @param {PageContext} context
 * @param {boolean} isClient
 */
function filterControls(context, isClient) {
  const { query } = context;
  // The filter is a minimum, so `info` would be the same as no filter.
  const severities = SEVERITIES.filter((severity) => severity !== "info").map((severity) => [
    severity,
    severity === "critical" ? labelFor(severity) : `${labelFor(severity)} or higher`,
  ]);
  const statuses = optionsFor(isClient ? CLIENT_STATUSES : STATUSES);
  return [
    // The server matches whole hosts, so a search for a half-typed name would find nothing.
    searchBox(context, "host", "Type a hostname or IP address, then Enter", { "data-search-on-enter": true }),
    select(
      { name: "severity", "aria-label": "Severity" },
      [["", "Any severity"], ...severities],
      query.get("severity"),
    ),
    select({ name: "status", "aria-label": "Status" }, [["", "Open"], ...statuses], query.get("status")),
    !isClient && checkbox("Include muted", { name: "muted", checked: query.has("muted") }),
  ];
}
