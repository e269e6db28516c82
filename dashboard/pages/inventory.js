// Every asset, as a table, and the sites also as pictures.

import { h } from "../lib/dom.js";
import { growingTable, paged } from "../lib/table.js";
import { blank } from "../lib/widgets.js";
import { TYPES, counted, figure, inOrder, phrase } from "../lib/words.js";
import { assetColumns } from "../views/columns.js";
import { select } from "../web/forms.js";
import { filtered, heading, searchBox } from "../web/layout.js";
import { siteTile } from "../web/screenshot.js";

/** Stands among the types, for the sites as pictures. */
const GALLERY = "screenshots";

/** @param {Context} context */
export async function inventoryPage(context) {
  const { query } = context;
  const counts = inOrder((await context.call("graph_summary", {})).counts);
  const total = counts.reduce((sum, [, count]) => sum + count, 0);
  /** @type {(value: string, label: string, count?: number) => Child} */
  const chip = (value, label, count) =>
    h(
      "label",
      "chip",
      h("input", { type: "radio", name: "type", value, checked: value === (query.get("type") ?? "") }),
      label,
      count !== undefined && h("b", {}, figure(count)),
    );
  const statuses = ["confirmed", "unconfirmed", "stale"].map((word) => [word, phrase(word)]);
  const controls = [
    searchBox(context, "search", "Search names, addresses and URLs"),
    select({ name: "status", "aria-label": "Status" }, [["", "Any status"], ...statuses], query.get("status")),
    total > 0 &&
      h(
        "div",
        { class: "chips", role: "radiogroup", "aria-label": "Type" },
        chip("", "All", total),
        counts.map(([type, count]) => chip(type, phrase(TYPES[type][1]), count)),
        counts.some(([type]) => type === "url") && chip(GALLERY, "Screenshots"),
      ),
  ];
  const list = await filtered(context, "inventory", controls, async ({ search, status, type }) => {
    const isGallery = type === GALLERY;
    /** @param {string} [cursor] */
    const fetchPage = (cursor) =>
      context.call("list_assets", {
        search,
        status,
        type: isGallery ? "url" : type,
        limit: isGallery ? 24 : 50,
        cursor,
      });
    const first = await fetchPage();
    if (first.total) return paged(isGallery ? gallery(context) : growingTable(assetColumns(context)), first, fetchPage);
    return total
      ? blank("search", "No asset fits", "Try a shorter search, or another type.")
      : blank("inventory", "No assets yet", "Names, addresses, services and sites show here after a run or an import.");
  });
  return [heading("Inventory", counted(total, ["asset"])), list];
}

/** @param {Context} context */
function gallery(context) {
  const element = h("div", "gallery");
  return {
    element,
    add: (/** @type {Asset[]} */ sites) => element.append(...sites.map((site) => siteTile(context, site))),
  };
}
