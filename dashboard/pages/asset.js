// One asset: why it is believed to be yours, what is known of it, and what it is linked to.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { table } from "../lib/table.js";
import { badge, button, card, dataFacts, facts, link, when } from "../lib/widgets.js";
import { TYPES, figure, phrase, relationPhrase } from "../lib/words.js";
import { findingColumns } from "../views/columns.js";
import { ask, field, select } from "../web/forms.js";
import { heading } from "../web/layout.js";
import { screenshot, siteTile } from "../web/screenshot.js";

const NEIGHBOURS_SHOWN = 8;
const SITES_SHOWN = 12;

/** @param {Context} context */
export async function assetPage(context) {
  const asset = await context.call("get_asset", { asset: context.query.get("value") ?? "" });
  const { type, value, findings, finding_count: findingCount } = asset;
  const isName = type === "domain" || type === "subdomain";
  const sites = isName
    ? (await context.call("list_assets", { type: "url", host: value, limit: SITES_SHOWN })).items
    : [];
  /** @param {string} value */
  const to = (value) => link(context, ["asset", { value }], value);
  /** @type {[string, Query]} */
  const inGraph = ["graph", { trail: JSON.stringify([{ label: value, type, start: { value } }]) }];
  const chain = asset.evidence.map(({ type, value, found_by: source }) =>
    h(
      "li",
      type,
      value === asset.value ? h("strong", {}, value) : to(value),
      h(
        "div",
        "sub",
        `${phrase(TYPES[type][0])}, ${source === "scope" ? "named in the scope" : `found by ${source.replaceAll("_", " ")}`}`,
      ),
    ),
  );
  const neighbours = facts(
    asset.neighbours.map((group) => {
      const shown = group.values.slice(0, NEIGHBOURS_SHOWN);
      const rest = group.count - shown.length;
      return [
        relationPhrase(group),
        [
          shown.map((value) => h("div", {}, to(value))),
          rest > 0 && link(context, inGraph, `${figure(rest)} more in the graph`, { class: "sub" }),
        ],
      ];
    }),
  );
  const record = facts([
    ["Sources", asset.sources.join(", ")],
    ["Confidence", `${Math.round(asset.confidence * 100)}%`],
    ["First seen", when(asset.first_seen)],
    ["Last seen", when(asset.last_seen)],
    ["Criticality", phrase(asset.criticality ?? "normal")],
    ["Tags", asset.tags?.map((tag) => h("span", "badge plain", tag))],
    ["Note", asset.note],
  ]);
  const actions = [
    link(context, inGraph, [icon("graph"), "Show in the graph"], { class: "button" }),
    context.may("triage:write") && button("Annotate", () => askNotes(context, asset)),
  ];
  return [
    link(context, ["inventory"], "Inventory", { class: "back" }),
    heading(value, [h("span", `dotted ${type}`, phrase(TYPES[type][0])), " ", badge(asset.status)], actions),
    asset.next && h("p", "notice warn", icon("alert"), h("span", {}, asset.next)),
    h(
      "div",
      "split",
      h(
        "div",
        "pile",
        findingCount > 0 &&
          card(
            "Open findings",
            table(findingColumns(context), findings),
            findingCount > findings.length && h("span", "sub", `The worst of ${figure(findingCount)}`),
          ),
        sites.length > 0 &&
          card(
            "Sites",
            h(
              "div",
              "gallery",
              sites.map((site) => siteTile(context, site)),
            ),
          ),
        Object.keys(asset.attributes).length > 0 && card("What was seen", dataFacts(asset.attributes)),
        asset.neighbours.length > 0 && card("Linked assets", neighbours),
        card("Record", record),
      ),
      h(
        "div",
        "pile",
        type === "url" && screenshot(context, value),

        card(
          "Why it is yours",
          chain.length ? h("ol", "chain", chain) : h("p", "quiet", "No chain of evidence is kept for it."),
        ),
      ),
    ),
  ];
}

/**
 * @param {Context} context
 * @param {Asset} asset
 */
function askNotes(context, { value, criticality, tags = [], note }) {
  const levels = ["low", "normal", "high", "critical"].map((word) => [word, phrase(word)]);
  const fields = [
    field(
      "Criticality",
      select({ name: "criticality" }, levels, criticality ?? "normal"),
      "It moves the risk of its findings.",
    ),
    field("Tags", h("input", { name: "tags", value: tags.join(", ") }), "With commas between them."),
    field("Note", h("textarea", { name: "note", rows: 3 }, note)),
  ];
  ask(context, { title: "Annotate", fields, action: "Save" }, async ({ text }) => {
    const isSame = text("tags") === tags.join(", ");
    const wanted = isSame
      ? tags
      : text("tags")
          .split(",")
          .map((tag) => tag.trim())
          .filter(Boolean);
    await context.call("update_assets", {
      assets: [value],
      criticality: /** @type {NonNullable<Asset["criticality"]>} */ (text("criticality")),
      add_tags: wanted.filter((tag) => !tags.includes(tag)),
      remove_tags: tags.filter((tag) => !wanted.includes(tag)),
      note: text("note"),
    });
    return "The asset is updated.";
  });
}
