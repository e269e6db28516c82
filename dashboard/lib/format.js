// Formats the API's identifiers, numbers, times and messages as text for people. Nothing here touches the DOM.

/** @type {Severity[]} The most severe comes first. */
export const SEVERITIES = ["critical", "high", "medium", "low", "info"];

/** @type {Record<AssetType, [singular: string, plural: string]>} Lists of types are shown in this order. */
export const TYPE_NAMES = {
  domain: ["domain", "domains"],
  subdomain: ["subdomain", "subdomains"],
  ip: ["IP address", "IP addresses"],
  service: ["service", "services"],
  url: ["site", "sites"],
  certificate: ["certificate", "certificates"],
  path: ["path", "paths"],
  parameter: ["parameter", "parameters"],
  cidr: ["network", "networks"],
  ip_range: ["IP range", "IP ranges"],
  asn: ["AS number", "AS numbers"],
  external_domain: ["external domain", "external domains"],
  finding: ["finding", "findings"],
};

/** @type {Record<string, string>} These identifiers would be unclear if `labelFor` only capitalised them. */
const LABELS = {
  a: "A",
  openapi: "OpenAPI",
  graphql: "GraphQL",
  ip: "IP address",
  ip_range: "IP range",
  max_rate: "Rate limit",
  lift: "Removal of an exclusion",
  still_there: "Still present",
  could_not_tell: "Inconclusive",
  doubted: "Possible false positive",
  cap_hit: "Limit reached",
  stage_off: "Stage disabled",
  source_cut_short: "Source incomplete",
  removals_held: "Removals pending",
  network_trouble: "Network errors",
};
const ACRONYMS = /\b(aaaa|ai|api|asn|cidr|cname|cvss|dns|https?|id|mx|ns|ptr|srv|tls|txt|url)\b/g;

/** @type {Record<string, string>} These labels describe a relation from the side of the asset that it points to. */
const INCOMING_RELATION_LABELS = {
  contains: "Part of",
  resolves_to: "Address of",
  points_to: "Pointed to by",
  exposes: "Exposed by",
  serves: "Served by",
  has_path: "Path of",
  has_parameter: "Parameter of",
  has_certificate: "Presented by",
  announces: "Announced by",
  discovered_url: "Declared by",
  generated_candidate: "Permutation of",
  related_to: "Mentioned by",
  owns: "Owned by",
};

const TOOL_NAME = /\b((list|get|update|verify|compare|query)_[a-z_]+|[a-z_]+_recon|graph_summary|preflight)\b/;

/**
 * Turns an identifier such as `false_positive` into a label such as "False positive".
 * @param {string} identifier
 */
export function labelFor(identifier) {
  if (Object.hasOwn(LABELS, identifier)) return LABELS[identifier];
  const text = identifier.replaceAll("_", " ").replace(ACRONYMS, (acronym) => acronym.toUpperCase());
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {AssetType} type */
export function typeLabel(type) {
  return labelFor(TYPE_NAMES[type][0]);
}

/** @param {AssetType} type */
export function pluralTypeLabel(type) {
  return labelFor(TYPE_NAMES[type][1]);
}

/** @param {{ relation: string, direction: string }} edge */
export function relationLabel({ relation, direction }) {
  if (direction === "in" && INCOMING_RELATION_LABELS[relation]) return INCOMING_RELATION_LABELS[relation];
  return labelFor(relation);
}

/**
 * Notes that are written for agents, and messages that earlier releases stored, may end with advice on which MCP tool
 * to call. A person cannot follow that here, so this drops it. The first clause states the problem and is always kept.
 * @param {string} message
 */
export function withoutToolAdvice(message) {
  const [problem, ...clauses] = message.split(/(?<=[;.]) /);
  const kept = clauses.filter((clause) => !TOOL_NAME.test(clause));
  if (kept.length === clauses.length) return message;
  return [problem, ...kept].join(" ").replace(/;$/, "");
}

/**
 * Removes the code from the start of an error such as "not_found: there is no project".
 * @param {string} message
 */
export function withoutErrorCode(message) {
  return message.replace(/^\w+: /, "");
}

/** @param {string} actor The audit log writes a user as `user:NAME`. */
export function formatActor(actor) {
  return actor.replace(/^user:/, "");
}

/** @param {Record<string, number>} countsByType */
export function countHostnames({ domain = 0, subdomain = 0 }) {
  return domain + subdomain;
}

/** @param {number} number */
export function formatNumber(number) {
  return number.toLocaleString("en");
}

/**
 * Returns, for example, "1 site" or "2,000 sites".
 * @param {number} count
 * @param {string} singular
 * @param {string} [plural]
 */
export function pluralize(count, singular, plural = `${singular}s`) {
  return `${formatNumber(count)} ${count === 1 ? singular : plural}`;
}

/**
 * Returns the entries that are not empty, in the order of `TYPE_NAMES`.
 * @template T
 * @param {Record<string, T>} byType
 * @returns {[AssetType, T][]}
 */
export function entriesByType(byType) {
  const types = /** @type {AssetType[]} */ (Object.keys(TYPE_NAMES));
  return types.filter((type) => byType[type]).map((type) => [type, byType[type]]);
}

/** @param {number} seconds */
export function formatDuration(seconds) {
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @param {string} time */
export function formatRelativeTime(time) {
  const minutes = (Date.parse(time) - Date.now()) / 60_000;
  const formatter = new Intl.RelativeTimeFormat("en");
  if (Math.abs(minutes) < 1) return "just now";
  if (Math.abs(minutes) < 60) return formatter.format(Math.round(minutes), "minute");
  if (Math.abs(minutes) < 24 * 60) return formatter.format(Math.round(minutes / 60), "hour");
  return formatter.format(Math.round(minutes / (24 * 60)), "day");
}

/**
 * Formats any JSON value as one line of text.
 * @param {unknown} value
 * @returns {string}
 */
export function formatValue(value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(formatValue).join(", ");
  if (typeof value !== "object") return String(value);
  return Object.entries(value)
    .map(([name, item]) => `${name}: ${formatValue(item)}`)
    .join("; ");
}
