// The table columns for assets and findings, and the labels and badges that other views share with those tables.

import { h } from "../lib/dom.js";
import { formatValue, pluralTypeLabel, typeLabel } from "../lib/format.js";
import { badge, link, relativeTime } from "../lib/widgets.js";

/** @type {Partial<Record<AssetType, string[]>>} These attributes make up an asset's one-line summary. */
const SUMMARY_ATTRIBUTES = {
  domain: ["cname", "a", "aaaa"],
  subdomain: ["cname", "a", "aaaa"],
  ip: ["ptr", "provider", "asn"],
  service: ["protocol", "product", "version"],
  url: ["status_code", "title", "technologies"],
  path: ["method", "status", "content_type"],
  certificate: ["subject", "issuer"],
  finding: ["severity", "host"],
};

/**
 * The graph treats a finding as an asset whose value is its id, so a finding is named by its title.
 * @param {Pick<Asset, "type" | "value" | "attributes">} asset
 */
export function assetName({ type, value, attributes }) {
  return type === "finding" ? formatValue(attributes.title) : value;
}

/**
 * Returns the target of a `link` to the asset's own page.
 * @param {Pick<Asset, "type" | "value">} asset
 * @returns {[string, QueryParams]}
 */
export function detailPage({ type, value }) {
  return type === "finding" ? ["finding", { id: value }] : ["asset", { value }];
}

/** @param {Asset} asset */
export function assetSummary({ type, attributes }) {
  const values = (SUMMARY_ATTRIBUTES[type] ?? []).map((name) => formatValue(attributes[name]));
  return values.filter(Boolean).join(" · ");
}

/**
 * Names an asset type, after a dot in that type's colour.
 * @param {AssetType} type
 * @param {{ plural?: boolean }} [options]
 */
export function typeTag(type, { plural } = {}) {
  return h("span", `dot-label ${type}`, plural ? pluralTypeLabel(type) : typeLabel(type));
}

/**
 * @param {DataSource} source
 * @returns {Column<Asset>[]}
 */
export function assetColumns(source) {
  /** @param {Asset} asset */
  const nameCell = (asset) => [
    link(source, detailPage(asset), assetName(asset), { class: "item-title" }),
    asset.criticality && asset.criticality !== "normal" && badge(`${asset.criticality} criticality`, "warn"),
    asset.tags?.map((tag) => h("span", "badge neutral", tag)),
    h("div", "caption truncate", assetSummary(asset)),
  ];
  /** @param {Asset} asset */
  const statusCell = ({ status }) => (status === "confirmed" ? "Confirmed" : badge(status));
  return [
    { title: "Asset", cell: nameCell, className: "wide" },
    { title: "Type", cell: ({ type }) => typeTag(type) },
    { title: "Status", cell: statusCell, className: "hide-narrow text-secondary" },
    { title: "First seen", cell: (asset) => relativeTime(asset.first_seen), className: "hide-narrow text-secondary" },
  ];
}

/**
 * Chooses the colour of a change. A new finding is bad and a removed one is good, but a change of assets is neither.
 * @param {string} type
 * @param {string} change
 */
export function changeTone(type, change) {
  if (change === "changed") return "warn";
  if (type === "finding") return change === "added" ? "bad" : "good";
  return change === "added" ? "low" : "neutral";
}

/**
 * Returns the badges that qualify a finding's status. `seen` is set if the last run could not check the finding.
 * @param {Finding} finding
 */
export function findingFlags({ muted, unproven, doubted, seen }) {
  return [muted && badge("muted"), unproven && badge("unproven"), doubted && badge("doubted"), seen && badge(seen)];
}

/**
 * @param {DataSource} source
 * @returns {Column<Finding>[]}
 */
export function findingColumns(source) {
  /** @param {Finding} finding */
  const titleCell = (finding) => [
    link(source, ["finding", { id: finding.id }], finding.title, { class: "item-title" }),
    findingFlags(finding),
    h("div", "caption", finding.host),
  ];
  /** @param {Finding} finding */
  const riskCell = ({ risk, severity }) =>
    h("span", { class: `risk ${severity}`, "--fraction": risk / 10 }, risk.toFixed(1));
  return [
    { title: "Severity", cell: ({ severity }) => badge(severity, severity) },
    { title: "Finding", cell: titleCell, className: "wide" },
    { title: "Status", cell: ({ status }) => badge(status), className: "hide-narrow" },
    { title: "Risk", cell: riskCell, className: "hide-narrow" },
  ];
}
