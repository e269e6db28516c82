// A stacked bar chart of the open findings in the latest versions, by severity.

import { h } from "../lib/dom.js";
import { SEVERITIES, countHostnames, formatNumber, labelFor, pluralize } from "../lib/format.js";
import { emptyState, link } from "../lib/widgets.js";

const MAX_TREND_VERSIONS = 10;

/**
 * @param {DataSource} source
 * @param {Summary} current
 */
export async function trendChart(source, current) {
  const { items } = await source.call("list_versions", { limit: MAX_TREND_VERSIONS });
  const olderVersions = items.filter(({ version }) => version < current.version).reverse();
  if (olderVersions.length === 0) return emptyState("runs", "No trend yet", "It appears after the second full run.");

  const summaries = await Promise.all(olderVersions.map(({ version }) => source.call("graph_summary", { version })));
  // Older versions report their findings as they were published, so the last bar must also leave out later triage.
  summaries.push({ ...current, findings: current.as_published?.findings ?? current.findings });

  const maxCount = Math.max(1, ...summaries.map(countOpenFindings));
  const bars = summaries.map((summary) => h("li", {}, trendBar(source, summary, maxCount)));
  const severities = SEVERITIES.filter((severity) => summaries.some(({ findings }) => findings[severity]));
  const legend = severities.map((severity) => h("span", `dot-label ${severity}`, labelFor(severity)));
  return [h("ol", "trend", bars), h("p", "legend", legend)];
}

/** @param {Summary} summary */
export function countOpenFindings({ findings }) {
  return Object.values(findings).reduce((sum, count) => sum + count, 0);
}

/**
 * @param {DataSource} source
 * @param {Summary} summary
 * @param {number} maxCount A bar with this many findings has the full height.
 */
function trendBar(source, summary, maxCount) {
  const { version, findings, counts } = summary;
  const openCount = countOpenFindings(summary);
  const severities = SEVERITIES.filter((severity) => findings[severity]);
  const hostnames = pluralize(countHostnames(counts), "host");
  const isIncomplete = Boolean(summary.coverage?.cut_short);

  const date = new Date(summary.created_at).toLocaleDateString("en", { month: "short", day: "numeric" });
  const breakdown = severities.map((severity) => `${findings[severity]} ${severity}`).join(", ") || "no findings";
  const title = `Version ${version}, ${date}: ${breakdown}; ${hostnames}${isIncomplete ? "; incomplete" : ""}`;

  const segments = severities.map((severity) => h("i", { class: severity, "--count": findings[severity] }));
  const bar = h("span", { class: "trend-bar", "--fraction": openCount / maxCount }, segments);
  const content = [
    h("span", "trend-plot", h("b", {}, formatNumber(openCount)), bar),
    h("span", {}, `v${version}`),
    h("small", {}, isIncomplete ? "incomplete" : hostnames),
  ];
  return link(source, ["changes", { to: version }], content, { title });
}
