// The page of one asset: its findings, its attributes, its related assets, and how it was discovered from the scope.

import { h } from "../lib/dom.js";
import { formatNumber, labelFor, relationLabel, typeLabel, withoutToolAdvice } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { table } from "../lib/table.js";
import { attributeList, badge, button, card, descriptionList, link, relativeTime } from "../lib/widgets.js";
import { findingColumns, typeTag } from "../views/columns.js";
import { field, openFormDialog, optionsFor, select } from "../web/forms.js";
import { pageHeader } from "../web/layout.js";
import { screenshot, siteTile } from "../web/screenshot.js";

/** @typedef {Result<"get_asset">} AssetDetails */

const MAX_NEIGHBOURS_PER_RELATION = 8;
const MAX_SITES = 12;

/** @param {PageContext} context */
export async function assetPage(context) {
  const asset = await context.call("get_asset", { asset: context.query.get("value") ?? "" });
  const { type, value } = asset;

  /** @type {Child[]} */
  let siteTiles = [];
  if (type === "domain" || type === "subdomain") {
    const sites = await context.call("list_assets", { type: "url", host: value, limit: MAX_SITES });
    siteTiles = sites.items.map((site) => siteTile(context, site));
  }

  const actions = [
    link(context, graphTarget(asset), [icon("graph"), "Show in the graph"], { class: "button" }),
    context.hasPermission("triage:write") && button("Annotate", () => openAnnotateDialog(context, asset)),
  ];
  const mainColumn = h(
    "div",
    "stack",
    asset.finding_count > 0 && findingsCard(context, asset),
    siteTiles.length > 0 && card("Sites", h("div", "gallery", siteTiles)),
    Object.keys(asset.attributes).length > 0 && card("Attributes", attributeList(asset.attributes)),
    asset.neighbours.length > 0 && card("Related assets", relatedAssets(context, asset)),
    card("Details", assetDetails(asset)),
  );
  const sideColumn = h(
    "div",
    "stack",
    type === "url" && screenshot(context, value),
    card("Discovery path", discoveryPath(context, asset)),
  );
  return [
    link(context, ["inventory"], "Inventory", { class: "back-link" }),
    pageHeader(value, [typeTag(type), " ", badge(asset.status)], actions),
    // The server sets `next` when an asset was not checked, so that a lack of findings is not read as a pass.
    asset.next && h("p", "notice warn", icon("alert"), h("span", {}, withoutToolAdvice(asset.next))),
    h("div", "two-columns", mainColumn, sideColumn),
  ];
}

/**
 * Returns the target of a `link` to the graph, with this asset at its centre.
 * @param {AssetDetails} asset
 * @returns {[string, QueryParams]}
 */
function graphTarget({ type, value }) {
  return ["graph", { trail: JSON.stringify([{ label: value, type, start: { value } }]) }];
}

/**
 * @param {PageContext} context
 * @param {AssetDetails} asset
 */
function findingsCard(context, { findings, finding_count: total }) {
  const note = total > findings.length && h("span", "caption", `Top ${findings.length} of ${formatNumber(total)}`);
  return card("Open findings", table(findingColumns(context), findings), note);
}

/**
 * @param {PageContext} context
 * @param {AssetDetails} asset
 */
function relatedAssets(context, asset) {
  return descriptionList(
    asset.neighbours.map((group) => {
      const values = group.values.slice(0, MAX_NEIGHBOURS_PER_RELATION);
      const links = values.map((value) => h("div", {}, link(context, ["asset", { value }], value)));
      const hiddenCount = group.count - values.length;
      const moreLink =
        hiddenCount > 0 &&
        link(context, graphTarget(asset), `${formatNumber(hiddenCount)} more in the graph`, { class: "caption" });
      return [relationLabel(group), [links, moreLink]];
    }),
  );
}

/** @param {AssetDetails} asset */
function assetDetails(asset) {
  return descriptionList([
    ["Sources", asset.sources.join(", ")],
    ["Confidence", `${Math.round(asset.confidence * 100)}%`],
    ["First seen", relativeTime(asset.first_seen)],
    ["Last seen", relativeTime(asset.last_seen)],
    ["Criticality", labelFor(asset.criticality ?? "normal")],
    ["Tags", asset.tags?.map((tag) => h("span", "badge neutral", tag))],
    ["Note", asset.note],
  ]);
}

/**
 * Lists the assets that led from a scope entry to this one, which shows why it is attributed to the project.
 * @param {PageContext} context
 * @param {AssetDetails} asset
 */
function discoveryPath(context, asset) {
  if (asset.evidence.length === 0) return h("p", "text-secondary", "No discovery path is recorded for this asset.");
  const steps = asset.evidence.map(({ type, value, found_by: foundBy }) => {
    const name = value === asset.value ? h("strong", {}, value) : link(context, ["asset", { value }], value);
    const origin = foundBy === "scope" ? "named in the scope" : `found by ${foundBy.replaceAll("_", " ")}`;
    return h("li", { class: type }, name, h("div", "caption", `${typeLabel(type)}, ${origin}`));
  });
  return h("ol", "timeline", steps);
}

/**
 * @param {PageContext} context
 * @param {Asset} asset
 */
function openAnnotateDialog(context, { value, criticality, tags = [], note }) {
  const levels = optionsFor(["low", "normal", "high", "critical"]);
  const tagsText = tags.join(", ");
  const fields = [
    field(
      "Criticality",
      select({ name: "criticality" }, levels, criticality ?? "normal"),
      "It raises or lowers the risk score of this asset's findings.",
    ),
    field("Tags", h("input", { name: "tags", value: tagsText }), "Separate tags with commas."),
    field("Note", h("textarea", { name: "note", rows: 3 }, note)),
  ];
  openFormDialog(context, { title: "Annotate", fields, submitLabel: "Save" }, async (values) => {
    // A tag that was set through the API may contain a comma, so unchanged text is not split again.
    const newTags = values.get("tags") === tagsText ? tags : parseTags(values.get("tags"));
    await context.call("update_assets", {
      assets: [value],
      criticality: /** @type {NonNullable<Asset["criticality"]>} */ (values.get("criticality")),
      add_tags: newTags.filter((tag) => !tags.includes(tag)),
      remove_tags: tags.filter((tag) => !newTags.includes(tag)),
      note: values.get("note"),
    });
    return "Asset updated.";
  });
}

/** @param {string} text */
function parseTags(text) {
  const tags = text.split(",").map((tag) => tag.trim());
  return tags.filter(Boolean);
}
