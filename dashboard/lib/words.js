// The server's vocabulary, numbers and times, as people read them.

/** @type {Severity[]} The worst first. */
export const SEVERITIES = ["critical", "high", "medium", "low", "info"];

/** @type {Record<AssetType, [string, string]>} One and several, in the order of the graph's spine. */
export const TYPES = {
  domain: ["domain", "domains"],
  subdomain: ["subdomain", "subdomains"],
  ip: ["address", "addresses"],
  service: ["service", "services"],
  url: ["site", "sites"],
  certificate: ["certificate", "certificates"],
  path: ["path", "paths"],
  parameter: ["parameter", "parameters"],
  cidr: ["network", "networks"],
  ip_range: ["range", "ranges"],
  asn: ["AS number", "AS numbers"],
  external_domain: ["outside name", "outside names"],
  finding: ["finding", "findings"],
};

/** @type {Record<string, string>} Words that their own spelling would not explain. */
const WORDING = {
  a: "A",
  openapi: "OpenAPI",
  graphql: "GraphQL",
  ip: "Address",
  max_rate: "Rate ceiling",
  lift: "End of an exclusion",
};
const ACRONYMS = /\b(aaaa|ai|api|asn|cidr|cname|cvss|dns|https?|id|mx|ns|ptr|srv|tls|txt|url)\b/g;

/** @type {Record<string, string>} A relation as its far end sees it. */
const INWARD = {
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
  generated_candidate: "Variation of",
  related_to: "Mentioned by",
  owns: "Owned by",
};

/** @param {string} word Such as `false_positive`. */
export function phrase(word) {
  if (Object.hasOwn(WORDING, word)) return WORDING[word];
  const text = word.replaceAll("_", " ").replace(ACRONYMS, (letters) => letters.toUpperCase());
  return text.charAt(0).toUpperCase() + text.slice(1);
}

/** @param {{ relation: string, direction: string }} link */
export function relationPhrase({ relation, direction }) {
  return (direction === "in" && INWARD[relation]) || phrase(relation);
}

/** @param {string} name As the audit log has it. */
export function actor(name) {
  return name.replace(/^user:/, "");
}

/** @param {Record<string, number>} counts By type. */
export function nameCount({ domain = 0, subdomain = 0 }) {
  return domain + subdomain;
}

/** @param {number} number */
export function figure(number) {
  return number.toLocaleString("en");
}

/**
 * @param {number} count
 * @param {string[]} forms One and several.
 */
export function counted(count, [one, several = `${one}s`]) {
  return `${figure(count)} ${count === 1 ? one : several}`;
}

/**
 * The types of which there are some, in the order of the spine.
 * @template T
 * @param {Record<string, T>} byType
 * @returns {[AssetType, T][]}
 */
export function inOrder(byType) {
  const types = /** @type {AssetType[]} */ (Object.keys(TYPES));
  return types.filter((type) => byType[type]).map((type) => [type, byType[type]]);
}

/** @param {number} seconds */
export function duration(seconds) {
  if (seconds < 60) return `${seconds} s`;
  if (seconds < 3600) return `${Math.floor(seconds / 60)} min ${seconds % 60} s`;
  return `${Math.floor(seconds / 3600)} h ${Math.floor(seconds / 60) % 60} min`;
}

/** @param {string} time */
export function fromNow(time) {
  const minutes = (Date.parse(time) - Date.now()) / 60_000;
  const relative = new Intl.RelativeTimeFormat("en");
  if (Math.abs(minutes) < 1) return "just now";
  if (Math.abs(minutes) < 60) return relative.format(Math.round(minutes), "minute");
  if (Math.abs(minutes) < 24 * 60) return relative.format(Math.round(minutes / 60), "hour");
  return relative.format(Math.round(minutes / (24 * 60)), "day");
}

/**
 * Any JSON value, on one line.
 * @param {unknown} value
 * @returns {string}
 */
export function plain(value) {
  if (value === null || value === undefined) return "";
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (Array.isArray(value)) return value.map(plain).join(", ");
  if (typeof value !== "object") return String(value);
  return Object.entries(value)
    .map(([name, inner]) => `${name}: ${plain(inner)}`)
    .join("; ");
}
