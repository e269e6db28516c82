// The difference between two versions.

import { h } from "../lib/dom.js";
import { everything, growingTable, paged } from "../lib/table.js";
import { badge, blank, link } from "../lib/widgets.js";
import { TYPES, fromNow, phrase, plain } from "../lib/words.js";
import { changeTone } from "../views/columns.js";
import { select } from "../web/forms.js";
import { filtered, heading } from "../web/layout.js";

/** @typedef {Result<"compare_versions">["items"][number]} Difference */

/** @param {Context} context */
export async function changesPage(context) {
  const { query } = context;
  const top = heading("Changes", "An asset is removed, and a finding fixed, only on evidence");
  const versions = await everything((paging) => context.call("list_versions", paging));
  if (!versions.length)
    return [
      top,
      h(
        "section",
        "card",
        blank("changes", "No versions yet", "Each full run makes one. What differs between them shows here."),
      ),
    ];
  const options = versions.map(({ version, label, created_at: made }) => [
    version,
    `Version ${version}, ${label ?? fromNow(made)}`,
  ]);
  const types = Object.entries(TYPES).map(([type, forms]) => [type, phrase(forms[1])]);
  const changes = ["added", "removed", "changed"].map((word) => [word, phrase(word)]);
  const controls = [
    select(
      { name: "from", "aria-label": "From" },
      [["", "The version before"], ...options, [0, "The scope alone"]],
      query.get("from"),
    ),
    h("span", { class: "quiet", "aria-hidden": "true" }, "→"),
    select({ name: "to", "aria-label": "To" }, options, query.get("to")),
    select({ name: "type", "aria-label": "Type", class: "apart" }, [["", "Any type"], ...types], query.get("type")),
    select({ name: "change", "aria-label": "Change" }, [["", "Any change"], ...changes], query.get("change")),
  ];
  const list = await filtered(context, "changes", controls, async ({ from, to, type, change }) => {
    /** @param {string} [cursor] */
    const fetchPage = (cursor) => context.call("compare_versions", { from, to, type, change, limit: 50, cursor });
    const first = await fetchPage();
    if (!first.total)
      return blank(
        "check",
        "No difference",
        `Versions ${first.from} and ${first.to} are the same${type || change ? " in this" : ""}.`,
      );
    /** @type {Column<Difference>[]} */
    const columns = [
      { title: "Change", cell: ({ type, change }) => badge(change, changeTone(type, change)) },
      {
        title: `From version ${first.from} to ${first.to}`,
        cell: (difference) => described(context, difference),
        kind: "wide",
      },
      { title: "Type", cell: ({ type }) => h("span", `dotted ${type}`, phrase(TYPES[type][0])), kind: "minor" },
    ];
    return paged(growingTable(columns), first, fetchPage);
  });
  return [top, list];
}

/**
 * @param {Context} context
 * @param {Difference} difference
 */
function described(context, { change, value, host, finding, fields = {} }) {
  if (finding)
    return [link(context, ["finding", { id: finding }], phrase(value), { class: "lead" }), h("div", "sub", host)];
  const lines = Object.entries(fields).map(([name, field]) => {
    const [before, after] = ["from", "to"].map((end) => plain(/** @type {Record<string, unknown>} */ (field)[end]));
    return h(
      "div",
      "sub",
      `${phrase(name)}: `,
      before && h("del", "data", before),
      " ",
      after && h("ins", "data", after),
    );
  });
  return [
    change === "removed" ? h("span", "lead", value) : link(context, ["asset", { value }], value, { class: "lead" }),
    lines,
  ];
}
