// From one set of assets to the next, as walks that `query_graph` takes.

/** @typedef {{ side: Lane["side"], title: string, type?: AssetType, steps: Step[], by?: string }} Way */

/** @type {Record<string, Step>} */
const TO = {
  address: { relation: "resolves_to" },
  service: { relation: "exposes" },
  site: { relation: "serves" },
  path: { relation: "has_path" },
  certificate: { relation: "has_certificate" },
  finding: { relation: "has_vulnerability" },
};

/** @type {(...steps: Step[]) => Way} */
const ports = (...steps) => ({ side: "right", title: "Services by port", type: "service", steps, by: "port" });
/** @type {(...steps: Step[]) => Way} */
const sites = (...steps) => ({ side: "right", title: "Sites by technology", type: "url", steps, by: "technologies" });
/** @type {(title: string, ...steps: Step[]) => Way} */
const faults = (title, ...steps) => ({ side: "right", title, type: "finding", steps, by: "severity" });
/** @type {(title: string, type: AssetType | undefined, step: Step, by?: string) => Way} */
const back = (title, type, step, by) => ({ side: "left", title, type, steps: [{ ...step, direction: "in" }], by });
/** @type {Way} */
const ISSUERS = {
  side: "right",
  title: "Certificates by issuer",
  type: "certificate",
  steps: [TO.certificate],
  by: "issuer",
};

/** @type {Way} */
const ADDRESSES = { side: "right", title: "Addresses", type: "ip", steps: [TO.address] };

const FROM_NAMES = [
  ADDRESSES,
  ports(TO.address, TO.service),
  { ...sites(TO.address, TO.service, TO.site), title: "Sites on their addresses" },
  faults("Findings on the names", TO.finding),
];

/** @type {Partial<Record<AssetType, Way[]>>} */
export const WAYS = {
  domain: FROM_NAMES,
  subdomain: FROM_NAMES,
  ip: [
    back("Names", "subdomain", TO.address),
    ports(TO.service),
    sites(TO.service, TO.site),
    faults("Findings on their services", TO.service, TO.finding),
    faults("Findings on their sites", TO.service, TO.site, TO.finding),
  ],
  service: [back("Addresses", "ip", TO.service), sites(TO.site), ISSUERS, faults("Findings", TO.finding)],
  url: [
    back("Services by port", "service", TO.site, "port"),
    { side: "right", title: "Paths", type: "path", steps: [TO.path] },
    ISSUERS,
    faults("Findings", TO.finding),
  ],
  certificate: [back("Sites", "url", TO.certificate), faults("Findings", TO.finding)],
  path: [back("Sites", "url", TO.path)],
  finding: [back("Found on", undefined, TO.finding)],
};

// A way without steps leads to all of a type whose host is in the zone, or in the project.
export const FROM_ZONE = [ADDRESSES, ports(TO.address, TO.service), sites(), faults("Findings")];
export const FROM_PROJECT = [ports(), sites(), faults("Findings")];

/** @type {Partial<Record<AssetType, string[]>>} The fields by which a set is split, each at most once. */
const FACETS = {
  ip: ["provider"],
  service: ["port", "product"],
  url: ["technologies", "status_code"],
  certificate: ["issuer"],
  path: ["status_code"],
  finding: ["severity", "title"],
};

/** Those that patterns.js can split further. An agent's query may hold any other. */
const PATTERNS = {
  glob: { type: "subdomain", shape: /^[^*A-Z]*\*[^*A-Z]*$/ },
  in_cidr: { type: "ip", shape: /^(\d+\.0\.0\.0\/8|\d+\.\d+\.0\.0\/16|[\d.]+\.0\/24|[\da-f:]+::\/(32|48|64|112))$/ },
};

/** The server's limit. */
const MOST_STEPS = 8;

/**
 * @param {Focus} focus
 * @returns {Walk}
 */
export function walkOf({ start, steps, version, run, include_muted }) {
  return { start, steps, version, run, include_muted };
}

/**
 * The set at the end of a way, unless the walk would be too long.
 * @param {Focus} focus
 * @param {Pick<Way, "title" | "type" | "steps">} way
 * @returns {Focus | undefined}
 */
export function follow(focus, { title: label, type, steps }) {
  const from = { ...walkOf(focus), label, type };
  if (!focus.start) return { ...from, start: { type } };

  const zone = patternOf(focus, "glob");
  if (zone && !steps.length) {
    return { ...from, start: { type, where: [{ field: "host", op: "glob", value: zone }] } };
  }
  const all = [
    ...(focus.steps ?? []),
    ...steps.map((step, at) => (at === steps.length - 1 ? { ...step, type } : step)),
  ];
  return all.length <= MOST_STEPS ? { ...from, steps: all } : undefined;
}

/**
 * @param {Focus} focus
 * @param {string} label
 * @param {Condition} condition
 * @returns {Focus}
 */
export function narrow(focus, label, condition) {
  const [start, ...steps] = [focus.start ?? {}, ...(focus.steps ?? [])].map((part, at, all) =>
    at === all.length - 1 ? { ...part, where: [...(part.where ?? []), condition] } : part,
  );
  const type = condition.field === "type" ? /** @type {AssetType} */ (condition.value) : focus.type;
  return { ...walkOf(focus), label, type, start, steps };
}

/** @param {Focus} focus */
export function nextFacet(focus) {
  const used = (focus.steps?.at(-1) ?? focus.start)?.where?.map(({ field }) => field) ?? [];
  return focus.by ?? (focus.type ? FACETS[focus.type]?.find((field) => !used.includes(field)) : "type");
}

/**
 * The zone or block that a set is, if it is no more than that.
 * @param {Focus} focus
 * @param {"glob" | "in_cidr"} op
 */
export function patternOf({ start, steps }, op) {
  const [only, ...others] = start?.where ?? [];
  const { type, shape } = PATTERNS[op];
  const isAlone = start?.type === type && !steps?.length && !others.length;
  return isAlone && only?.field === "value" && only.op === op ? shape.exec(`${only.value}`)?.[0] : undefined;
}
