// The graph explorer. A project can hold too many assets to draw, so it shows one set of assets (the focus) at the
// centre, with counted groups around it. Selecting a group makes it the new focus, and breadcrumbs lead back.
//
// graph-queries.js builds the queries, graph-grouping.js groups hostnames and IP addresses, graph-loader.js uses both
// to fetch the groups, and graph-diagram.js draws them.

import { h } from "../lib/dom.js";
import { TYPE_NAMES, countHostnames, formatNumber, labelFor, pluralize, typeLabel } from "../lib/format.js";
import { appendableTable, paginated } from "../lib/table.js";
import { asyncPanel, button, card, emptyState, errorNotice, link } from "../lib/widgets.js";
import { assetColumns, assetName, assetSummary, detailPage } from "./columns.js";
import { graphDiagram } from "./graph-diagram.js";
import { GraphLoader, MAX_UNGROUPED_ASSETS } from "./graph-loader.js";

/** @typedef {(focus: GraphFocus) => void} SelectHandler */
/** @typedef {{ diagram: Child, assetTable?: Child }} FocusContent */

/**
 * @param {DataSource} source
 * @param {GraphFocus[]} initialTrail The breadcrumbs after the first one, which is always the whole project.
 * @param {(trail: GraphFocus[]) => void} [onNavigate]
 */
export function graphView(source, initialTrail, onNavigate) {
  const panel = asyncPanel("stack graph");
  const loader = new GraphLoader(source);
  /** @type {GraphFocus} */
  const wholeProject = { label: source.project, version: initialTrail[0]?.version };

  /** @param {GraphFocus[]} trail */
  function navigate(trail) {
    onNavigate?.(trail);
    panel.load(() => renderTrail(trail));
  }

  /** @param {GraphFocus[]} trail */
  async function renderTrail(trail) {
    const crumbs = [wholeProject, ...trail].map(({ label }, depth) =>
      button(h("span", "truncate", label), () => navigate(trail.slice(0, depth)), {
        class: "breadcrumb",
        "aria-current": depth === trail.length && "location",
      }),
    );
    const breadcrumbs = h("nav", { class: "breadcrumbs", "aria-label": "Breadcrumbs" }, crumbs);
    try {
      const focus = trail.at(-1) ?? wholeProject;
      const { diagram, assetTable } = await renderFocus(loader, focus, (next) => navigate([...trail, next]));
      return [h("section", "card", breadcrumbs, diagram), assetTable];
    } catch (error) {
      // The breadcrumbs stay, so that the user can go back from a query that failed.
      return h("section", "card", breadcrumbs, errorNotice(error));
    }
  }

  panel.load(() => renderTrail(initialTrail));
  return panel.element;
}

/**
 * @param {GraphLoader} loader
 * @param {GraphFocus} focus
 * @param {SelectHandler} onSelect
 * @returns {Promise<FocusContent>}
 */
async function renderFocus(loader, focus, onSelect) {
  const { start, steps } = focus;
  if (!start) return { diagram: await projectDiagram(loader, focus, onSelect) };
  if (start.value && !steps?.length) return { diagram: await assetDiagram(loader, focus, start.value, onSelect) };
  return renderAssetSet(loader, focus, onSelect);
}

/**
 * @param {GraphLoader} loader
 * @param {GraphFocus} focus
 * @param {SelectHandler} onSelect
 */
async function projectDiagram(loader, focus, onSelect) {
  const [{ counts }, groups] = await Promise.all([
    loader.source.call("graph_summary", { version: focus.version }),
    loader.groupsForProject(focus),
  ]);
  const hostnameCount = countHostnames(counts);
  if (!hostnameCount && !counts.ip) {
    return emptyState("graph", "The graph is empty", "Assets appear here after a run or an import.");
  }
  const otherCounts = /** @type {const} */ (["ip", "service", "url"]).map((type) =>
    h("span", "caption", pluralize(counts[type] ?? 0, ...TYPE_NAMES[type])),
  );
  const center = centerNode("accent", focus.label, centerCount(hostnameCount, "hostname", "hostnames"), otherCounts);
  return graphDiagram(center, groups, onSelect);
}

/**
 * @param {GraphLoader} loader
 * @param {GraphFocus} focus
 * @param {string} value
 * @param {SelectHandler} onSelect
 */
async function assetDiagram(loader, focus, value, onSelect) {
  const { source } = loader;
  const asset = await source.call("get_asset", { asset: value, version: focus.version, run: focus.run });
  const center = centerNode(
    asset.type,
    assetName(asset),
    h("span", "dot-label", typeLabel(asset.type)),
    h("span", "caption truncate", assetSummary(asset)),
    source.href && link(source, detailPage(asset), "Details", { class: "button" }),
  );
  return graphDiagram(center, await loader.groupsForAsset(focus, asset), onSelect);
}

/**
 * @param {GraphLoader} loader
 * @param {GraphFocus} focus
 * @param {SelectHandler} onSelect
 * @returns {Promise<FocusContent>}
 */
async function renderAssetSet(loader, focus, onSelect) {
  const pendingPage = loader.fetchAssets(focus);
  const [firstPage, groups] = await Promise.all([pendingPage, loader.groupsForSet(focus, pendingPage)]);
  const [singular, plural] = focus.type ? TYPE_NAMES[focus.type] : ["asset", "assets"];
  const center = centerNode(focus.type ?? "neutral", focus.label, centerCount(firstPage.total, singular, plural));
  const diagram = graphDiagram(center, groups, onSelect);
  if (firstPage.total <= MAX_UNGROUPED_ASSETS) return { diagram };

  const list = appendableTable(assetColumns(loader.source));
  const rows = paginated(list, firstPage, (cursor) => loader.fetchAssets(focus, cursor));
  return { diagram, assetTable: card(labelFor(plural), rows) };
}

/**
 * @param {string} tone
 * @param {string} label
 * @param {Child[]} details
 */
function centerNode(tone, label, ...details) {
  // A <wbr> before each dot lets a long hostname wrap between its labels.
  const title = label.split(/(?=\.)/).map((part) => [h("wbr"), part]);
  return h("div", `center-node ${tone}`, h("h2", {}, title), details);
}

/**
 * @param {number} count
 * @param {string} singular
 * @param {string} plural
 */
function centerCount(count, singular, plural) {
  return h("p", "center-count", h("b", {}, formatNumber(count)), " ", count === 1 ? singular : plural);
}
