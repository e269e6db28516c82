// Declares which related assets the graph shows for each asset type, and builds the `query_graph` arguments that lead
// from one focus to the next. Nothing here calls the server.

/**
 * A path of relations from the focus to a group of related assets.
 * @typedef {object} Traversal
 * @property {NodeGroup["side"]} side
 * @property {string} title
 * @property {AssetType} [type] The type of the assets at the end of the path.
 * @property {Step[]} steps With no steps, it selects every asset of `type` in the focused zone or in the project.
 * @property {string} [groupBy]
 */

/** @type {Record<string, Step>} */
const STEP_TO = {
  address: { relation: "resolves_to" },
  service: { relation: "exposes" },
  site: { relation: "serves" },
  path: { relation: "has_path" },
  certificate: { relation: "has_certificate" },
  finding: { relation: "has_vulnerability" },
};

/** @type {Traversal} */
const TO_ADDRESSES = { side: "right", title: "IP addresses", type: "ip", steps: [STEP_TO.address] };
/** @type {Traversal} */
const TO_CERTIFICATES = {
  side: "right",
  title: "Certificates by issuer",
  type: "certificate",
  steps: [STEP_TO.certificate],
  groupBy: "issuer",
};

export const PROJECT_TRAVERSALS = [toServices([]), toSites([]), toFindings([])];
const ZONE_TRAVERSALS = [TO_ADDRESSES, toServices([STEP_TO.address, STEP_TO.service]), toSites([]), toFindings([])];
const HOSTNAME_TRAVERSALS = [
  TO_ADDRESSES,
  toServices([STEP_TO.address, STEP_TO.service]),
  toSites([STEP_TO.address, STEP_TO.service, STEP_TO.site], "Sites on their IP addresses"),
  toFindings([STEP_TO.finding], "Findings on the hostnames"),
];

/** @type {Partial<Record<AssetType, Traversal[]>>} */
const TRAVERSALS_BY_TYPE = {
  domain: HOSTNAME_TRAVERSALS,
  subdomain: HOSTNAME_TRAVERSALS,
  ip: [
    incoming("Hostnames", "subdomain", STEP_TO.address),
    toServices([STEP_TO.service]),
    toSites([STEP_TO.service, STEP_TO.site]),
    toFindings([STEP_TO.service, STEP_TO.finding], "Findings on their services"),
    toFindings([STEP_TO.service, STEP_TO.site, STEP_TO.finding], "Findings on their sites"),
  ],
  service: [
    incoming("IP addresses", "ip", STEP_TO.service),
    toSites([STEP_TO.site]),
    TO_CERTIFICATES,
    toFindings([STEP_TO.finding]),
  ],
  url: [
    incoming("Services by port", "service", STEP_TO.site, "port"),
    { side: "right", title: "Paths", type: "path", steps: [STEP_TO.path] },
    TO_CERTIFICATES,
    toFindings([STEP_TO.finding]),
  ],
  certificate: [incoming("Sites", "url", STEP_TO.certificate), toFindings([STEP_TO.finding])],
  path: [incoming("Sites", "url", STEP_TO.path)],
  finding: [incoming("Found on", undefined, STEP_TO.finding)],
};

/** @type {Partial<Record<AssetType, string[]>>} A set is grouped by the first of these that does not yet filter it. */
const GROUP_FIELDS = {
  ip: ["provider"],
  service: ["port", "product"],
  url: ["technologies", "status_code"],
  certificate: ["issuer"],
  path: ["status_code"],
  finding: ["severity", "title"],
};

/** graph-grouping.js can subdivide only patterns of these forms, but an agent's query may hold any glob or subnet. */
const GROUPABLE_PATTERNS = {
  glob: { type: "subdomain", regex: /^[^*A-Z]*\*[^*A-Z]*$/ },
  in_cidr: { type: "ip", regex: /^(\d+\.0\.0\.0\/8|\d+\.\d+\.0\.0\/16|[\d.]+\.0\/24|[\da-f:]+::\/(32|48|64|112))$/ },
};

/** The server rejects a query with more steps than this. */
const MAX_QUERY_STEPS = 8;

/**
 * Returns only those fields of a focus that `query_graph` accepts.
 * @param {GraphFocus} focus
 * @returns {GraphQuery}
 */
export function queryOf({ start, steps, version, run, include_muted }) {
  return { start, steps, version, run, include_muted };
}

/**
 * @param {GraphFocus} focus
 * @returns {Traversal[]}
 */
export function traversalsFrom(focus) {
  if (patternOf(focus, "glob")) return ZONE_TRAVERSALS;
  if (!focus.type) return [];
  return TRAVERSALS_BY_TYPE[focus.type] ?? [];
}

/**
 * Returns the focus at the end of a traversal, or `undefined` if its query would have too many steps.
 * @param {GraphFocus} focus
 * @param {Pick<Traversal, "title" | "type" | "steps">} traversal
 * @returns {GraphFocus | undefined}
 */
export function traverse(focus, { title, type, steps }) {
  const target = { ...queryOf(focus), label: title, type };
  if (!focus.start) return { ...target, start: { type } };

  const glob = patternOf(focus, "glob");
  if (glob && steps.length === 0) {
    return { ...target, start: { type, where: [{ field: "host", op: "glob", value: glob }] } };
  }

  const newSteps = steps.map((step, index) => (index === steps.length - 1 ? { ...step, type } : step));
  const allSteps = [...(focus.steps ?? []), ...newSteps];
  if (allSteps.length > MAX_QUERY_STEPS) return undefined;
  return { ...target, steps: allSteps };
}

/**
 * Returns the subset of a focus that meets a condition. The condition goes on the last step, or on `start` if there is
 * no step.
 * @param {GraphFocus} focus
 * @param {string} label
 * @param {Condition} condition
 * @returns {GraphFocus}
 */
export function addFilter(focus, label, condition) {
  let start = focus.start ?? {};
  const steps = [...(focus.steps ?? [])];
  const lastStep = steps.pop();
  if (lastStep) steps.push({ ...lastStep, where: [...(lastStep.where ?? []), condition] });
  else start = { ...start, where: [...(start.where ?? []), condition] };

  const type = condition.field === "type" ? /** @type {AssetType} */ (condition.value) : focus.type;
  return { ...queryOf(focus), label, type, start, steps };
}

/**
 * Returns the field by which to group a focus, or `undefined` if none is left.
 * @param {GraphFocus} focus
 */
export function nextGroupField(focus) {
  if (focus.by) return focus.by;
  if (!focus.type) return "type";
  const conditions = (focus.steps?.at(-1) ?? focus.start)?.where ?? [];
  const filteredFields = conditions.map((condition) => condition.field);
  return GROUP_FIELDS[focus.type]?.find((field) => !filteredFields.includes(field));
}

/**
 * Returns the glob or the CIDR block of a focus that is exactly one zone or one subnet, with no other filter or step.
 * @param {GraphFocus} focus
 * @param {"glob" | "in_cidr"} op
 */
export function patternOf({ start, steps }, op) {
  const { type, regex } = GROUPABLE_PATTERNS[op];
  if (start?.type !== type || steps?.length || start.where?.length !== 1) return undefined;
  const [condition] = start.where;
  if (condition.field !== "value" || condition.op !== op) return undefined;
  const pattern = String(condition.value);
  return regex.test(pattern) ? pattern : undefined;
}

/**
 * @param {Step[]} steps
 * @returns {Traversal}
 */
function toServices(steps) {
  return { side: "right", title: "Services by port", type: "service", steps, groupBy: "port" };
}

/**
 * @param {Step[]} steps
 * @returns {Traversal}
 */
function toSites(steps, title = "Sites by technology") {
  return { side: "right", title, type: "url", steps, groupBy: "technologies" };
}

/**
 * @param {Step[]} steps
 * @returns {Traversal}
 */
function toFindings(steps, title = "Findings") {
  return { side: "right", title, type: "finding", steps, groupBy: "severity" };
}

/**
 * Follows a relation backwards, to the assets that point to the focus.
 * @param {string} title
 * @param {AssetType | undefined} type
 * @param {Step} step
 * @param {string} [groupBy]
 * @returns {Traversal}
 */
function incoming(title, type, step, groupBy) {
  return { side: "left", title, type, steps: [{ ...step, direction: "in" }], groupBy };
}
