// The Inventory page: a searchable table of all assets, or a gallery of the sites' screenshots.

import { h } from "../lib/dom.js";
import { entriesByType, formatNumber, pluralTypeLabel, pluralize } from "../lib/format.js";
import { appendableTable, paginated } from "../lib/table.js";
import { emptyState } from "../lib/widgets.js";
import { assetColumns } from "../views/columns.js";
import { optionsFor, select } from "../web/forms.js";
import { filterableCard, pageHeader, searchBox } from "../web/layout.js";
import { siteTile } from "../web/screenshot.js";

/** This value of the type filter is not an asset type. It selects the sites, and shows them as a gallery. */
const GALLERY_FILTER = "screenshots";

/** @param {PageContext} context */
export async function inventoryPage(context) {
  const { query } = context;
  const summary = await context.call("graph_summary", {});
  const counts = entriesByType(summary.counts);
  const total = counts.reduce((sum, [, count]) => sum + count, 0);

  const statuses = optionsFor(["confirmed", "unconfirmed", "stale"]);
  const controls = [
    searchBox(context, "search", "Search hostnames, IP addresses and URLs"),
    select({ name: "status", "aria-label": "Status" }, [["", "Any status"], ...statuses], query.get("status")),
    total > 0 && typeChips(counts, total, query.get("type") ?? ""),
  ];
  const list = await filterableCard(context, "inventory", controls, (filters) => assetList(context, filters, total));
  return [pageHeader("Inventory", pluralize(total, "asset")), list];
}

/**
 * @param {[AssetType, number][]} counts
 * @param {number} total
 * @param {string} selected
 */
function typeChips(counts, total, selected) {
  /** @type {(value: string, label: string, count?: number) => Child} */
  const chip = (value, label, count) => {
    const radio = h("input", { type: "radio", name: "type", value, checked: value === selected });
    return h("label", "chip", radio, label, count !== undefined && h("b", {}, formatNumber(count)));
  };
  const hasSites = counts.some(([type]) => type === "url");
  return h(
    "div",
    { class: "chips", role: "radiogroup", "aria-label": "Type" },
    chip("", "All", total),
    counts.map(([type, count]) => chip(type, pluralTypeLabel(type), count)),
    hasSites && chip(GALLERY_FILTER, "Screenshots"),
  );
}

/**
 * @param {PageContext} context
 * @param {Record<string, any>} filters
 * @param {number} unfilteredTotal
 */
async function assetList(context, { search, status, type }, unfilteredTotal) {
  const isGallery = type === GALLERY_FILTER;
  const args = { search, status, type: isGallery ? "url" : type, limit: isGallery ? 24 : 50 };
  /** @param {string} [cursor] */
  const fetchPage = (cursor) => context.call("list_assets", { ...args, cursor });

  const firstPage = await fetchPage();
  if (firstPage.total > 0) {
    const list = isGallery ? siteGallery(context) : appendableTable(assetColumns(context));
    return paginated(list, firstPage, fetchPage);
  }
  if (unfilteredTotal > 0) return emptyState("search", "No matching assets", "Try a shorter search or another type.");
  return emptyState("inventory", "No assets yet", "Hosts, services and sites appear here after a run or an import.");
}

/** @param {PageContext} context */
function siteGallery(context) {
  const element = h("div", "gallery");
  /** @param {Asset[]} sites */
  const add = (sites) => element.append(...sites.map((site) => siteTile(context, site)));
  return { element, add };
}
