// How an asset and a finding stand in a table.

import { h } from "../lib/dom.js";
import { badge, link, when } from "../lib/widgets.js";
import { TYPES, phrase, plain } from "../lib/words.js";

/** @type {Partial<Record<AssetType, string[]>>} The attributes that say most of each type. */
const TELLING = {
  domain: ["cname", "a", "aaaa"],
  subdomain: ["cname", "a", "aaaa"],
  ip: ["ptr", "provider", "asn"],
  service: ["protocol", "product", "version"],
  url: ["status_code", "title", "technologies"],
  path: ["method", "status", "content_type"],
  certificate: ["subject", "issuer"],
  finding: ["severity", "host"],
};

/** @param {Pick<Asset, "type" | "value" | "attributes">} asset */
export function nameOf({ type, value, attributes }) {
  return type === "finding" ? plain(attributes.title) : value;
}

/**
 * @param {Pick<Asset, "type" | "value">} asset
 * @returns {[string, Query]}
 */
export function placeOf({ type, value }) {
  return type === "finding" ? ["finding", { id: value }] : ["asset", { value }];
}

/** @param {Asset} asset */
export function gist({ type, attributes }) {
  return (TELLING[type] ?? [])
    .map((name) => plain(attributes[name]))
    .filter(Boolean)
    .join(" · ");
}

/**
 * @param {Source} source
 * @returns {Column<Asset>[]}
 */
export function assetColumns(source) {
  /** @param {Asset} asset */
  const named = (asset) => [
    link(source, placeOf(asset), nameOf(asset), { class: "lead" }),
    asset.criticality && asset.criticality !== "normal" && badge(`${asset.criticality} criticality`, "warn"),
    asset.tags?.map((tag) => h("span", "badge plain", tag)),
    h("div", "sub clipped", gist(asset)),
  ];
  return [
    { title: "Asset", cell: named, kind: "wide" },
    { title: "Type", cell: ({ type }) => h("span", `dotted ${type}`, phrase(TYPES[type][0])) },
    {
      title: "Status",
      cell: ({ status }) => (status === "confirmed" ? "Confirmed" : badge(status)),
      kind: "minor quiet",
    },
    { title: "First seen", cell: (asset) => when(asset.first_seen), kind: "minor quiet" },
  ];
}

/**
 * A finding that comes is bad news, and one that goes is good. For an asset it is neither.
 * @param {string} type
 * @param {string} change
 */
export function changeTone(type, change) {
  if (change === "changed") return "warn";
  const [added, removed] = type === "finding" ? ["bad", "good"] : ["low", "plain"];
  return change === "added" ? added : removed;
}

/** @param {Finding} finding What qualifies its status. */
export function caveats({ muted, unproven, doubted, seen }) {
  return [muted && "muted", unproven && "unproven", doubted && "doubted", seen].map((word) => word && badge(word));
}

/**
 * @param {Source} source
 * @returns {Column<Finding>[]}
 */
export function findingColumns(source) {
  /** @param {Finding} finding */
  const titled = (finding) => [
    link(source, ["finding", { id: finding.id }], finding.title, { class: "lead" }),
    caveats(finding),
    h("div", "sub", finding.host),
  ];
  /** @param {Finding} finding */
  const risk = ({ risk, severity }) => h("span", { class: `risk ${severity}`, "--share": risk / 10 }, risk.toFixed(1));
  return [
    { title: "Severity", cell: ({ severity }) => badge(severity, severity) },
    { title: "Finding", cell: titled, kind: "wide" },
    { title: "Status", cell: ({ status }) => badge(status), kind: "minor" },
    { title: "Risk", cell: risk, kind: "minor" },
  ];
}
