// The Overview page, where a project opens. It shows the summary, and notices about anything that awaits a decision.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { button, emptyState, link } from "../lib/widgets.js";
import { summaryView, versionCaption } from "../views/summary.js";
import { pageHeader } from "../web/layout.js";
import { pendingRemovalsNotice } from "./pending-removals.js";
import { openReportDialog } from "./report.js";
import { startRunButton } from "./start-run.js";

/** @param {PageContext} context */
export async function overviewPage(context) {
  // The server lists pending scope entries first, so one entry is enough to tell whether there are any.
  const [summary, scope] = await Promise.all([
    context.call("graph_summary", {}),
    context.call("get_project", { limit: 1 }),
  ]);
  const hasPendingScope = scope.items[0]?.state === "pending";
  const hasResults = summary.version > 0 || Object.keys(summary.counts).length > 0;

  const reportButton = hasResults && button("Report", () => openReportDialog(context));
  const runButton = summary.active_run
    ? link(context, ["runs"], [icon("runs"), "View progress"], { class: "button" })
    : startRunButton(context);
  return [
    pageHeader("Overview", [`${summary.project} · `, versionCaption(summary)], [reportButton, runButton]),
    hasPendingScope && context.hasPermission("project:rescope") && pendingScopeNotice(context),
    pendingRemovalsNotice(context, summary.run, summary.coverage),
    hasResults ? summaryView(context, summary, { maxRisks: 10, showTrend: true }) : noResultsCard(context),
  ];
}

/** @param {PageContext} context */
function pendingScopeNotice(context) {
  const reviewLink = link(context, ["scope"], "Review\u00a0them");
  return h("p", "notice warn", icon("scope"), h("span", {}, "Some scope entries are pending approval. ", reviewLink));
}

/** @param {PageContext} context */
function noResultsCard(context) {
  const scopeLink = link(context, ["scope"], "Set the scope", { class: "button" });
  const description = "Vedette scans only approved targets. Set the scope, and then start a run.";
  return h("section", "card", emptyState("overview", "No results yet", description, scopeLink));
}
