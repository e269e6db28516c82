// The findings, the highest risk first.

import { growingTable, paged } from "../lib/table.js";
import { blank, button } from "../lib/widgets.js";
import { SEVERITIES, phrase } from "../lib/words.js";
import { findingColumns } from "../views/columns.js";
import { checkbox, select } from "../web/forms.js";
import { filtered, heading, picker, searchBox } from "../web/layout.js";
import { askBulkTriage } from "./triage.js";

const STATUSES = ["new", "confirmed", "reopened", "retest_required", "fixed", "false_positive", "accepted_risk"];
const VETTED = ["confirmed", "reopened", "retest_required", "accepted_risk"];

/** @param {Context} context */
export async function findingsPage(context) {
  const { query } = context;
  const [isClient, mayTriage] = [context.me.role === "client", context.may("triage:write")];
  const severities = SEVERITIES.map((word, at) => [word, at ? `${phrase(word)} or worse` : phrase(word)]);
  const statuses = (isClient ? VETTED : STATUSES).map((word) => [word, phrase(word)]);
  const controls = [
    searchBox(context, "host", "A host name or address, then Enter", { "data-whole": true }),
    select(
      { name: "severity", "aria-label": "Severity" },
      [["", "Any severity"], ...severities.slice(0, -1)],
      query.get("severity"),
    ),
    select({ name: "status", "aria-label": "Status" }, [["", "Open"], ...statuses], query.get("status")),
    !isClient && checkbox("With muted", { name: "muted", checked: query.has("muted") }),
  ];
  /** @type {() => Finding[]} */
  let picked = () => [];
  const triage = button("Triage selected", () => askBulkTriage(context, picked()));
  const list = await filtered(context, "findings", controls, async (filters) => {
    const { host, severity, status, muted } = filters;
    /** @param {string} [cursor] */
    const fetchPage = (cursor) =>
      context.call("list_findings", {
        host,
        severity,
        status: status && [status],
        include_muted: Boolean(muted),
        limit: 50,
        cursor,
      });
    const picks = picker((/** @type {Finding} */ { title, host }) => `${title} on ${host}`, [triage]);
    picked = picks.picked;
    const first = await fetchPage();
    if (first.total)
      return paged(growingTable([mayTriage && picks.column, ...findingColumns(context)]), first, fetchPage);
    if (Object.keys(filters).length) return blank("search", "No finding fits", "Try fewer filters.");
    return blank(
      "findings",
      "No open findings",
      isClient ? "A finding shows here once the team has confirmed it." : "What a run's checks find shows here.",
    );
  });
  const subtitle = `${isClient ? "Those that the team has confirmed, the" : "The"} highest risk first`;
  return [heading("Findings", subtitle, mayTriage && triage), list];
}
