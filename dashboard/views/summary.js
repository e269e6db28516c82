// A project's summary: open findings and their trend, top risks, recent changes, asset counts and coverage gaps.
// The overview page and the MCP App both show it.

import { h } from "../lib/dom.js";
import { SEVERITIES, entriesByType, formatNumber, labelFor, pluralize } from "../lib/format.js";
import { table } from "../lib/table.js";
import { card, deferred, emptyState, link, relativeTime } from "../lib/widgets.js";
import { changeTone, findingColumns, typeTag } from "./columns.js";
import { coverageGaps } from "./coverage.js";
import { countOpenFindings, trendChart } from "./trend.js";

const CHANGE_SYMBOLS = { added: "+", removed: "−", changed: "~" };

/**
 * Says which version a summary shows, and whether it is complete.
 * @param {Summary} summary
 */
export function versionCaption({ version, created_at: createdAt, provisional, active_run: activeRun, coverage }) {
  if (provisional) return "Results so far of the run in progress";
  return [
    version ? [`Version ${version}, created `, relativeTime(createdAt)] : "No full run yet",
    coverage?.cut_short && " by a run that did not finish",
    activeRun && " · a run is in progress",
  ];
}

/**
 * @param {DataSource} source
 * @param {Summary} summary
 * @param {{ maxRisks: number, showTrend: boolean }} options
 */
export function summaryView(source, summary, { maxRisks, showTrend }) {
  const { change, coverage } = summary;
  const tiles = SEVERITIES.map((severity) => severityTile(source, severity, summary.findings[severity] ?? 0));
  const trend = showTrend && deferred(() => trendChart(source, summary));
  const mainColumn = h(
    "div",
    "stack",
    trend && card("Open findings by version", trend),
    topRisksCard(source, summary, maxRisks),
  );
  const sideColumn = h(
    "div",
    "stack summary-side",
    change && card(`Since version ${change.since_version}`, changeCounts(source, change.counts)),
    card("Assets", assetCounts(source, summary)),
    coverage && card("Coverage gaps", coverageGaps(coverage)),
  );
  return [h("div", "tiles", tiles), h("div", "two-columns", mainColumn, sideColumn)];
}

/**
 * @param {DataSource} source
 * @param {Severity} severity
 * @param {number} count
 */
function severityTile(source, severity, count) {
  const content = [h("span", "dot-label", labelFor(severity)), h("b", {}, formatNumber(count))];
  return link(source, ["findings", { severity }], content, { class: `tile ${severity} ${count ? "" : "zero"}` });
}

/**
 * @param {DataSource} source
 * @param {Summary} summary
 * @param {number} maxRisks
 */
function topRisksCard(source, summary, maxRisks) {
  const openCount = countOpenFindings(summary);
  if (openCount === 0) {
    return card("Top risks", emptyState("findings", "No open findings", "This version has none that you can see."));
  }
  const risks = table(findingColumns(source), summary.top_risks.slice(0, maxRisks));
  return card("Top risks", risks, link(source, ["findings"], `${formatNumber(openCount)} open`));
}

/**
 * @param {DataSource} source
 * @param {Record<string, Record<string, number>>} countsByType
 */
function changeCounts(source, countsByType) {
  const rows = entriesByType(countsByType).map(([type, counts]) => {
    const deltas = [];
    for (const [change, symbol] of Object.entries(CHANGE_SYMBOLS)) {
      const count = counts[change];
      if (!count) continue;
      const props = { class: `delta ${changeTone(type, change)}`, title: `${count} ${change}` };
      deltas.push(h("b", props, symbol, formatNumber(count)));
    }
    return link(source, ["changes", { type }], [typeTag(type, { plural: true }), deltas]);
  });
  if (rows.length === 0) return h("p", "text-secondary", "Nothing has changed.");
  return h("div", "rows", rows);
}

/**
 * @param {DataSource} source
 * @param {Summary} summary
 */
function assetCounts(source, { counts, unconfirmed, stale }) {
  const rows = entriesByType(counts).map(([type, count]) =>
    link(source, ["inventory", { type }], [typeTag(type, { plural: true }), h("b", {}, formatNumber(count))]),
  );
  const notConfirmed = unconfirmed + stale;
  return [
    rows.length > 0 ? h("div", "rows", rows) : h("p", "text-secondary", "No assets have been found."),
    notConfirmed > 0 &&
      h("p", "caption", `${pluralize(notConfirmed, "asset is", "assets are")} not confirmed by a run.`),
  ];
}
