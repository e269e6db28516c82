// Asks for what stands around the graph's focus: its parts and sources on the left, and what it leads to on the right.

import { TYPES, counted, phrase, relationPhrase } from "../lib/words.js";
import { nameOf } from "./columns.js";
import { splitAddresses, splitDomains, splitNames } from "./patterns.js";
import { FROM_PROJECT, FROM_ZONE, WAYS, follow, narrow, nextFacet, patternOf, walkOf } from "./walks.js";

/** @import { Way } from "./walks.js" */
/** @import { Part } from "./patterns.js" */

/** Up to this many assets are drawn one by one. */
export const FEW = 6;
/** Their groups come as `name: value`. */
const KEYED_FIELDS = ["versions", "libraries", "headers", "registration", "evidence", "advisory", "asset"];

export class Surveyor {
  /** @type {Map<AssetType, Promise<string[]>>} */
  #values = new Map();

  /** @param {Source} source */
  constructor(source) {
    this.source = source;
  }

  /** @param {Focus} focus */
  aroundProject(focus) {
    const zones = async () => {
      const [domains, names] = await Promise.all([this.#all("domain", focus), this.#all("subdomain", focus)]);
      const below = splitDomains(names, domains);
      const parts = below.length === 1 ? splitNames(names, below[0].pattern) : below;
      const apexes = domains.map((domain) => single(focus, "domain", domain));
      return [...parts.map((part) => partTwig(focus, "subdomain", part)), ...apexes];
    };
    return Promise.all([
      lane("left", "Names by zone", "subdomain", zones()),
      lane("left", "Addresses by block", "ip", this.#blocks(focus)),
      ...FROM_PROJECT.map((way) => this.#along(focus, way)),
    ]);
  }

  /**
   * @param {Focus} focus
   * @param {Promise<Paged<Asset>>} members
   */
  aroundSet(focus, members) {
    const ways = patternOf(focus, "glob") ? FROM_ZONE : ((focus.type && WAYS[focus.type]) ?? []);
    return Promise.all([this.#parts(focus, members), ...ways.map((way) => this.#along(focus, way))]);
  }

  /**
   * @param {Focus} focus
   * @param {Result<"get_asset">} asset
   * @returns {Promise<Lane[]>}
   */
  async aroundAsset(focus, { neighbours, findings, attributes, type: own, value: host }) {
    const lanes = neighbours.map(({ relation, direction, type, count, values }) => {
      const title = relationPhrase({ relation, direction });
      const all =
        count > FEW && follow(focus, { title: phrase(TYPES[type][1]), type, steps: [{ relation, direction }] });
      const twigs = all ? [{ focus: all, count }] : values.map((value) => single(focus, type, value));
      return /** @type {Lane} */ ({ side: direction === "in" ? "left" : "right", title, tone: type, twigs });
    });
    if (own === "domain" || own === "subdomain") {
      const { items } = await this.source.call("list_assets", {
        type: "url",
        host,
        version: focus.version,
        run: focus.run,
      });
      lanes.push({ side: "right", title: "Sites", tone: "url", twigs: items.map((site) => memberTwig(focus, site)) });
    } else if (own === "finding") {
      const { type, value } = /** @type {Asset} */ (attributes.asset);
      lanes.push({ side: "left", title: "Found on", tone: type, twigs: [single(focus, type, value)] });
    }
    const twigs = findings.map(({ id, title, severity }) => ({
      ...single(focus, "finding", id, title),
      tone: severity,
    }));
    return [...lanes, { side: "right", title: "Open findings", tone: "finding", twigs }];
  }

  /**
   * @param {Focus} focus
   * @param {string} [cursor]
   */
  async members(focus, cursor) {
    return /** @type {Paged<Asset>} */ (await this.source.call("query_graph", { ...walkOf(focus), limit: 10, cursor }));
  }

  /**
   * @param {Focus} focus
   * @param {Promise<Paged<Asset>>} members
   */
  async #parts(focus, members) {
    const [{ items, total }, tone] = [await members, focus.type ?? "plain"];
    const [zone, block, field] = [patternOf(focus, "glob"), patternOf(focus, "in_cidr"), nextFacet(focus)];
    const named = items.slice(0, FEW).map((asset) => memberTwig(focus, asset));
    const listed = lane("left", total > FEW ? `The first ${FEW}` : "Members", tone, Promise.resolve(named));
    if (total <= FEW && !focus.by) return listed;
    if (zone && !focus.by) {
      const parts = this.#all("subdomain", focus).then((names) => splitNames(names, zone));
      return lane(
        "left",
        "By zone or beginning",
        tone,
        parts.then((all) => all.map((part) => partTwig(focus, "subdomain", part))),
      );
    }
    if (block && !focus.by) return lane("left", "By block", tone, this.#blocks(focus, block));
    if (!field) return listed;
    const split = await lane("left", `By ${field.replaceAll("_", " ")}`, tone, this.#groups(focus, field));
    return split.twigs.length === 1 && !focus.by ? listed : split;
  }

  /**
   * @param {Focus} focus
   * @param {Way} way
   */
  #along(focus, way) {
    const far = follow(focus, way);
    /** @type {() => Promise<Twig[]>} */
    const twigs = async () => {
      if (!far) return [];
      if (way.by) return this.#groups(far, way.by);
      const { items, total } = await this.members(far);
      if (total <= FEW) return items.map((asset) => memberTwig(focus, asset));
      return [
        { focus: far, label: way.type ? `All their ${TYPES[way.type][1]}` : counted(total, ["asset"]), count: total },
      ];
    };
    return lane(way.side, way.title, way.type ?? "plain", twigs());
  }

  /**
   * @param {Focus} focus
   * @param {string} field
   * @returns {Promise<Twig[]>}
   */
  async #groups(focus, field) {
    const { items } = await this.source.call("query_graph", { ...walkOf(focus), group_by: field, limit: 100 });
    return items.filter((item) => "group" in item).map((group) => groupTwig(focus, field, group));
  }

  /**
   * @param {Focus} focus
   * @param {string} [block]
   */
  async #blocks(focus, block) {
    return splitAddresses(await this.#all("ip", focus), block).map((part) => partTwig(focus, "ip", part));
  }

  /**
   * Every value of a type. The server groups by no zone or block, so they are worked out from these.
   * @param {AssetType} type
   * @param {Focus} focus
   */
  #all(type, { version }) {
    const read = async () => {
      let [text, cursor] = ["", /** @type {string | undefined} */ (undefined)];
      do {
        const piece = await this.source.call("export_project", { format: "list", type, version, max_kb: 4096, cursor });
        [text, cursor] = [text + piece.content, piece.next_cursor ?? undefined];
      } while (cursor);
      return text.split("\n").filter(Boolean);
    };
    const values = this.#values.get(type) ?? read();
    this.#values.set(type, values);
    values.catch(() => this.#values.delete(type));
    return values;
  }
}

/**
 * One lane that fails leaves the others standing.
 * @param {Lane["side"]} side
 * @param {string} title
 * @param {string} tone
 * @param {Promise<Twig[]>} twigs
 * @returns {Promise<Lane>}
 */
function lane(side, title, tone, twigs) {
  return twigs.then(
    (twigs) => ({ side, title, tone, twigs }),
    (error) => ({ side, title, tone, twigs: [], error }),
  );
}

/**
 * @param {Focus} from
 * @param {AssetType} type
 * @param {string} value
 * @returns {Twig}
 */
function single(from, type, value, label = value) {
  return { focus: { ...walkOf(from), label, type, start: { value }, steps: undefined }, tone: type };
}

/**
 * @param {Focus} from
 * @param {Asset} asset
 * @returns {Twig}
 */
function memberTwig(from, asset) {
  const twig = single(from, asset.type, asset.value, nameOf(asset));
  return asset.type === "finding" ? { ...twig, label: `${asset.attributes.host}: ${nameOf(asset)}` } : twig;
}

/**
 * @param {Focus} from
 * @param {"subdomain" | "ip"} type
 * @param {Part} part
 * @returns {Twig}
 */
function partTwig(from, type, { pattern, count }) {
  if (!/[*/]/.test(pattern)) return single(from, type, pattern);
  const all = { ...walkOf(from), label: pattern, type, start: { type }, steps: [] };
  return {
    focus: narrow(all, pattern, { field: "value", op: type === "ip" ? "in_cidr" : "glob", value: pattern }),
    count,
  };
}

/**
 * @param {Focus} from
 * @param {string} field
 * @param {{ group: string | null, count: number }} group
 * @returns {Twig}
 */
function groupTwig(from, field, { group, count }) {
  if (group === null) return { focus: narrow(from, "Not known", { field, op: "missing" }), count, tone: "plain" };
  const entry = KEYED_FIELDS.includes(field) && /^(.+?): (.*)$/.exec(group);
  const condition = entry ? { field: `${field}.${entry[1]}`, value: entry[2] } : { field, value: group };
  if (field === "severity" || field === "type")
    return { focus: narrow(from, phrase(group), condition), count, tone: group };
  return { focus: narrow(from, /^\d+$/.test(group) ? `${phrase(field)} ${group}` : group, condition), count };
}
