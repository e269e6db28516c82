// The Changes page, which lists the assets and findings that were added, removed or changed between two versions.

import { h } from "../lib/dom.js";
import { TYPE_NAMES, formatRelativeTime, formatValue, labelFor } from "../lib/format.js";
import { appendableTable, fetchAllPages, paginated } from "../lib/table.js";
import { badge, emptyState, link } from "../lib/widgets.js";
import { changeTone, typeTag } from "../views/columns.js";
import { optionsFor, select } from "../web/forms.js";
import { filterableCard, pageHeader } from "../web/layout.js";

/** @typedef {Result<"compare_versions">["items"][number]} Difference */

/** @param {PageContext} context */
export async function changesPage(context) {
  const header = pageHeader(
    "Changes",
    "An asset counts as removed, or a finding as fixed, only when a run verifies it",
  );
  const versions = await fetchAllPages((paging) => context.call("list_versions", paging));
  if (versions.length === 0) {
    const message = emptyState("changes", "No versions yet", "Each full run creates a version to compare here.");
    return [header, h("section", "card", message)];
  }
  const controls = filterControls(context.query, versions);
  return [header, await filterableCard(context, "changes", controls, (filters) => changeList(context, filters))];
}

/**
 * @param {URLSearchParams} query
 * @param {Result<"list_versions">["items"]} versions
 */
function filterControls(query, versions) {
  const toOptions = versions.map(({ version, label, created_at: createdAt }) => [
    version,
    `Version ${version}, ${label ?? formatRelativeTime(createdAt)}`,
  ]);
  // Version 0 holds only the entries of the scope.
  const fromOptions = [["", "Previous version"], ...toOptions, [0, "Before the first run"]];
  const types = Object.entries(TYPE_NAMES).map(([type, [, plural]]) => [type, labelFor(plural)]);
  const changes = optionsFor(["added", "removed", "changed"]);
  return [
    select({ name: "from", "aria-label": "From" }, fromOptions, query.get("from")),
    h("span", { class: "text-secondary", "aria-hidden": "true" }, "→"),
    select({ name: "to", "aria-label": "To" }, toOptions, query.get("to")),
    select(
      { name: "type", "aria-label": "Type", class: "push-right" },
      [["", "Any type"], ...types],
      query.get("type"),
    ),
    select({ name: "change", "aria-label": "Change" }, [["", "Any change"], ...changes], query.get("change")),
  ];
}

/**
 * @param {PageContext} context
 * @param {Record<string, any>} filters
 */
async function changeList(context, { from, to, type, change }) {
  /** @param {string} [cursor] */
  const fetchPage = (cursor) => context.call("compare_versions", { from, to, type, change, limit: 50, cursor });
  const firstPage = await fetchPage();
  if (firstPage.total === 0) {
    const qualifier = type || change ? " for these filters" : "";
    return emptyState(
      "check",
      "No changes",
      `Versions ${firstPage.from} and ${firstPage.to} are the same${qualifier}.`,
    );
  }
  /** @type {Column<Difference>[]} */
  const columns = [
    { title: "Change", cell: (item) => badge(item.change, changeTone(item.type, item.change)) },
    {
      title: `From version ${firstPage.from} to ${firstPage.to}`,
      cell: (item) => differenceCell(context, item),
      className: "wide",
    },
    { title: "Type", cell: (item) => typeTag(item.type), className: "hide-narrow" },
  ];
  return paginated(appendableTable(columns), firstPage, fetchPage);
}

/**
 * @param {PageContext} context
 * @param {Difference} difference
 */
function differenceCell(context, { change, value, host, finding, fields = {} }) {
  const titleProps = { class: "item-title" };
  if (finding) {
    return [link(context, ["finding", { id: finding }], labelFor(value), titleProps), h("div", "caption", host)];
  }

  const fieldChanges = Object.entries(fields).map(([name, field]) => {
    const { from, to } = /** @type {{ from: unknown, to: unknown }} */ (field);
    const before = formatValue(from);
    const after = formatValue(to);
    const diff = [before && h("del", "mono", before), " ", after && h("ins", "mono", after)];
    return h("div", "caption", `${labelFor(name)}: `, diff);
  });
  // A removed asset has no page to link to.
  if (change === "removed") return [h("span", titleProps, value), fieldChanges];
  return [link(context, ["asset", { value }], value, titleProps), fieldChanges];
}
