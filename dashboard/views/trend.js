// Open findings and names, as each version held them when it was published.

import { h } from "../lib/dom.js";
import { blank, link } from "../lib/widgets.js";
import { SEVERITIES, counted, figure, nameCount, phrase } from "../lib/words.js";

const VERSIONS_SHOWN = 10;

/**
 * @param {Source} source
 * @param {Summary} current
 */
export async function trend(source, current) {
  const { items } = await source.call("list_versions", { limit: VERSIONS_SHOWN });
  const older = items.filter(({ version }) => version < current.version).reverse();
  if (!older.length) return blank("runs", "No trend yet", "It shows after the second full run.");
  const points = await Promise.all(older.map(({ version }) => source.call("graph_summary", { version })));
  points.push({ ...current, findings: current.as_published?.findings ?? current.findings });
  const most = Math.max(1, ...points.map(openCount));
  const present = SEVERITIES.filter((severity) => points.some(({ findings }) => findings[severity]));
  return [
    h(
      "ol",
      "trend",
      points.map((point) => h("li", {}, trendBar(source, point, most))),
    ),
    h(
      "p",
      "legend",
      present.map((severity) => h("span", `dotted ${severity}`, phrase(severity))),
    ),
  ];
}

/** @param {Summary} summary */
export function openCount({ findings }) {
  return Object.values(findings).reduce((sum, count) => sum + count, 0);
}

/**
 * @param {Source} source
 * @param {Summary} point
 * @param {number} most
 */
function trendBar(source, point, most) {
  const { version, findings, counts } = point;
  const present = SEVERITIES.filter((severity) => findings[severity]);
  const names = counted(nameCount(counts), ["name"]);
  const day = new Date(point.created_at).toLocaleDateString("en", { month: "short", day: "numeric" });
  const open = present.map((severity) => `${findings[severity]} ${severity}`).join(", ") || "no findings";
  const isWhole = !point.coverage?.cut_short;
  const title = `Version ${version}, ${day}: ${open}; ${names}${isWhole ? "" : "; incomplete"}`;
  const parts = present.map((severity) => h("i", { class: severity, "--count": findings[severity] }));
  const plot = h(
    "span",
    "plot",
    h("b", {}, figure(openCount(point))),
    h("span", { class: "stack", "--share": openCount(point) / most }, parts),
  );
  const label = [plot, h("span", {}, `v${version}`), h("small", {}, isWhole ? names : "incomplete")];
  return link(source, ["changes", { to: version }], label, { title });
}
