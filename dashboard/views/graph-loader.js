// Fetches the groups of nodes around the graph's focus. The left side shows its subsets and the assets that lead to it,
// and the right side shows the assets that it leads to.

import { TYPE_NAMES, labelFor, pluralTypeLabel, pluralize, relationLabel } from "../lib/format.js";
import { assetName } from "./columns.js";
import { groupAddresses, groupByDomain, groupHostnames } from "./graph-grouping.js";
import {
  PROJECT_TRAVERSALS,
  addFilter,
  nextGroupField,
  patternOf,
  queryOf,
  traversalsFrom,
  traverse,
} from "./graph-queries.js";

/** @import { Traversal } from "./graph-queries.js" */
/** @import { PatternGroup } from "./graph-grouping.js" */

/** A set of up to this many assets is drawn as one node for each asset. */
export const MAX_UNGROUPED_ASSETS = 6;
/** These fields hold maps, and the server names each of their groups `key: value`. */
const MAP_FIELDS = ["versions", "libraries", "headers", "registration", "evidence", "advisory", "asset"];

export class GraphLoader {
  /** @type {Map<AssetType, Promise<string[]>>} */
  #valuesByType = new Map();

  /** @param {DataSource} source */
  constructor(source) {
    this.source = source;
  }

  /** @param {GraphFocus} focus */
  groupsForProject(focus) {
    return Promise.all([
      loadGroup("left", "Hostnames by zone", "subdomain", this.#topLevelZoneNodes(focus)),
      loadGroup("left", "IP addresses by subnet", "ip", this.#subnetNodes(focus)),
      ...PROJECT_TRAVERSALS.map((traversal) => this.#traversalGroup(focus, traversal)),
    ]);
  }

  /**
   * @param {GraphFocus} focus
   * @param {Promise<Paged<Asset>>} firstPage It is passed as a promise, so that the other groups load meanwhile.
   */
  groupsForSet(focus, firstPage) {
    return Promise.all([
      this.#subsetGroup(focus, firstPage),
      ...traversalsFrom(focus).map((traversal) => this.#traversalGroup(focus, traversal)),
    ]);
  }

  /**
   * @param {GraphFocus} focus
   * @param {Result<"get_asset">} asset
   * @returns {Promise<NodeGroup[]>}
   */
  async groupsForAsset(focus, asset) {
    const groups = asset.neighbours.map((neighbours) => neighbourGroup(focus, neighbours));

    // A hostname has no edge to its sites, and a finding's asset is not among its neighbours, so both are added here.
    if (asset.type === "domain" || asset.type === "subdomain") {
      const { version, run } = focus;
      const sites = await this.source.call("list_assets", { type: "url", host: asset.value, version, run });
      const nodes = sites.items.map((site) => assetNode(focus, site));
      groups.push({ side: "right", title: "Sites", tone: "url", nodes });
    } else if (asset.type === "finding") {
      const { type, value } = /** @type {Asset} */ (asset.attributes.asset);
      groups.push({ side: "left", title: "Found on", tone: type, nodes: [valueNode(focus, type, value)] });
    }

    const findingNodes = asset.findings.map(({ id, title, severity }) => ({
      ...valueNode(focus, "finding", id, title),
      tone: severity,
    }));
    groups.push({ side: "right", title: "Open findings", tone: "finding", nodes: findingNodes });
    return groups;
  }

  /**
   * Fetches one page of the assets in a focus.
   * @param {GraphFocus} focus
   * @param {string} [cursor]
   */
  async fetchAssets(focus, cursor) {
    const page = await this.source.call("query_graph", { ...queryOf(focus), limit: 10, cursor });
    return /** @type {Paged<Asset>} */ (page);
  }

  /**
   * Splits a set by zone, by subnet or by a field. If it is small or cannot be split, its first assets are listed.
   * @param {GraphFocus} focus
   * @param {Promise<Paged<Asset>>} firstPage
   * @returns {Promise<NodeGroup>}
   */
  async #subsetGroup(focus, firstPage) {
    const { items, total } = await firstPage;
    const tone = focus.type ?? "neutral";
    const isSmall = total <= MAX_UNGROUPED_ASSETS;
    /** @type {NodeGroup} */
    const ungrouped = {
      side: "left",
      title: isSmall ? "Assets" : `First ${MAX_UNGROUPED_ASSETS}`,
      tone,
      nodes: items.slice(0, MAX_UNGROUPED_ASSETS).map((asset) => assetNode(focus, asset)),
    };

    // A query that names its own grouping is always shown that way.
    if (!focus.by) {
      if (isSmall) return ungrouped;
      const glob = patternOf(focus, "glob");
      if (glob) return loadGroup("left", "By zone or prefix", tone, this.#zoneNodes(focus, glob));
      const subnet = patternOf(focus, "in_cidr");
      if (subnet) return loadGroup("left", "By subnet", tone, this.#subnetNodes(focus, subnet));
    }

    const field = nextGroupField(focus);
    if (!field) return ungrouped;
    const grouped = await loadGroup("left", `By ${field.replaceAll("_", " ")}`, tone, this.#fieldNodes(focus, field));
    // A single subset would only lead to the same assets again.
    if (grouped.nodes.length === 1 && !focus.by) return ungrouped;
    return grouped;
  }

  /**
   * @param {GraphFocus} focus
   * @param {Traversal} traversal
   */
  #traversalGroup(focus, traversal) {
    const { side, title, type } = traversal;
    return loadGroup(side, title, type ?? "neutral", this.#traversalNodes(focus, traversal));
  }

  /**
   * @param {GraphFocus} focus
   * @param {Traversal} traversal
   * @returns {Promise<GraphNode[]>}
   */
  async #traversalNodes(focus, traversal) {
    const target = traverse(focus, traversal);
    if (!target) return [];
    if (traversal.groupBy) return this.#fieldNodes(target, traversal.groupBy);

    const { items, total } = await this.fetchAssets(target);
    if (total <= MAX_UNGROUPED_ASSETS) return items.map((asset) => assetNode(focus, asset));
    const label = traversal.type ? `All their ${TYPE_NAMES[traversal.type][1]}` : pluralize(total, "asset");
    return [{ focus: target, label, count: total }];
  }

  /**
   * Returns one node for each value of a field.
   * @param {GraphFocus} focus
   * @param {string} field
   * @returns {Promise<GraphNode[]>}
   */
  async #fieldNodes(focus, field) {
    const { items } = await this.source.call("query_graph", { ...queryOf(focus), group_by: field, limit: 100 });
    return items.filter((item) => "group" in item).map((item) => fieldValueNode(focus, field, item));
  }

  /** @param {GraphFocus} focus */
  async #topLevelZoneNodes(focus) {
    const [domains, hostnames] = await Promise.all([
      this.#allValues("domain", focus),
      this.#allValues("subdomain", focus),
    ]);
    let zones = groupByDomain(hostnames, domains);
    // With a single domain, its one group would say nothing, so the level below it is shown.
    if (zones.length === 1) zones = groupHostnames(hostnames, zones[0].pattern);
    return [
      ...zones.map((zone) => patternNode(focus, "subdomain", zone)),
      ...domains.map((domain) => valueNode(focus, "domain", domain)),
    ];
  }

  /**
   * @param {GraphFocus} focus
   * @param {string} glob
   */
  async #zoneNodes(focus, glob) {
    const hostnames = await this.#allValues("subdomain", focus);
    return groupHostnames(hostnames, glob).map((zone) => patternNode(focus, "subdomain", zone));
  }

  /**
   * @param {GraphFocus} focus
   * @param {string} [parentSubnet]
   */
  async #subnetNodes(focus, parentSubnet) {
    const addresses = await this.#allValues("ip", focus);
    return groupAddresses(addresses, parentSubnet).map((subnet) => patternNode(focus, "ip", subnet));
  }

  /**
   * Returns every value of an asset type, and caches them. The server cannot group by zone or subnet, so the browser
   * does that from these lists.
   * @param {AssetType} type
   * @param {GraphFocus} focus
   */
  #allValues(type, { version }) {
    let values = this.#valuesByType.get(type);
    if (!values) {
      values = this.#exportValues(type, version);
      this.#valuesByType.set(type, values);
      // A failure is not cached, so that the next navigation tries again.
      values.catch(() => this.#valuesByType.delete(type));
    }
    return values;
  }

  /**
   * @param {AssetType} type
   * @param {GraphFocus["version"]} version
   */
  async #exportValues(type, version) {
    let text = "";
    /** @type {string | undefined} */
    let cursor;
    do {
      const chunk = await this.source.call("export_project", { format: "list", type, version, max_kb: 4096, cursor });
      text += chunk.content;
      cursor = chunk.next_cursor ?? undefined;
    } while (cursor);
    return text.split("\n").filter(Boolean);
  }
}

/**
 * Waits for a group's nodes. An error is stored in the group, so that one failed query does not hide the other groups.
 * @param {NodeGroup["side"]} side
 * @param {string} title
 * @param {string} tone
 * @param {Promise<GraphNode[]>} pendingNodes
 * @returns {Promise<NodeGroup>}
 */
async function loadGroup(side, title, tone, pendingNodes) {
  try {
    return { side, title, tone, nodes: await pendingNodes };
  } catch (error) {
    return { side, title, tone, nodes: [], error };
  }
}

/**
 * @param {GraphFocus} parent
 * @param {Result<"get_asset">["neighbours"][number]} neighbours
 * @returns {NodeGroup}
 */
function neighbourGroup(parent, { relation, direction, type, count, values }) {
  /** @type {GraphNode[]} */
  let nodes = values.map((value) => valueNode(parent, type, value));
  if (count > MAX_UNGROUPED_ASSETS) {
    const focus = traverse(parent, { title: pluralTypeLabel(type), type, steps: [{ relation, direction }] });
    if (focus) nodes = [{ focus, count }];
  }
  const side = direction === "in" ? "left" : "right";
  return { side, title: relationLabel({ relation, direction }), tone: type, nodes };
}

/**
 * Returns the node for the one asset that has this value.
 * @param {GraphFocus} parent
 * @param {AssetType} type
 * @param {string} value
 * @returns {GraphNode}
 */
function valueNode(parent, type, value, label = value) {
  return { focus: { ...queryOf(parent), label, type, start: { value }, steps: undefined }, tone: type };
}

/**
 * @param {GraphFocus} parent
 * @param {Asset} asset
 * @returns {GraphNode}
 */
function assetNode(parent, asset) {
  const node = valueNode(parent, asset.type, asset.value, assetName(asset));
  // Many findings share a title, so the host tells them apart.
  if (asset.type === "finding") node.label = `${asset.attributes.host}: ${assetName(asset)}`;
  return node;
}

/**
 * Returns the node for a zone or a subnet.
 * @param {GraphFocus} parent
 * @param {"subdomain" | "ip"} type
 * @param {PatternGroup} group
 * @returns {GraphNode}
 */
function patternNode(parent, type, { pattern, count }) {
  const isSingleAsset = !pattern.includes("*") && !pattern.includes("/");
  if (isSingleAsset) return valueNode(parent, type, pattern);

  const allOfType = { ...queryOf(parent), label: pattern, type, start: { type }, steps: [] };
  const op = type === "ip" ? "in_cidr" : "glob";
  return { focus: addFilter(allOfType, pattern, { field: "value", op, value: pattern }), count };
}

/**
 * Returns the node for the assets that share one value of a field.
 * @param {GraphFocus} parent
 * @param {string} field
 * @param {{ group: string | null, count: number }} item
 * @returns {GraphNode}
 */
function fieldValueNode(parent, field, { group: value, count }) {
  if (value === null) return { focus: addFilter(parent, "Unknown", { field, op: "missing" }), count, tone: "neutral" };

  const mapEntry = MAP_FIELDS.includes(field) && /^(.+?): (.*)$/.exec(value);
  const condition = mapEntry ? { field: `${field}.${mapEntry[1]}`, value: mapEntry[2] } : { field, value };
  if (field === "severity" || field === "type") {
    return { focus: addFilter(parent, labelFor(value), condition), count, tone: value };
  }
  // A bare number would be unclear in the breadcrumbs, so it becomes, for example, "Port 22".
  const label = /^\d+$/.test(value) ? `${labelFor(field)} ${value}` : value;
  return { focus: addFilter(parent, label, condition), count };
}
