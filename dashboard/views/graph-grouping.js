// Groups hostnames by DNS zone and IP addresses by subnet. Each group is a glob or a CIDR block, so the graph can pass
// it back to the server as a filter.

/** @typedef {{ pattern: string, count: number }} PatternGroup */

/** Counting a group takes a pass over all the hostnames, and nobody would read more groups than this. */
const MAX_PATTERN_GROUPS = 100;
const IPV4_PREFIX_LENGTHS = [8, 16, 24];
const IPV6_PREFIX_LENGTHS = [32, 48, 64, 112];

/**
 * Groups hostnames by their registrable domain. If that is not in `domains`, the last two labels are used.
 * @param {string[]} hostnames
 * @param {string[]} domains
 * @returns {PatternGroup[]}
 */
export function groupByDomain(hostnames, domains) {
  const knownDomains = new Set(domains);
  const globs = hostnames.map((hostname) => {
    const labels = hostname.split(".");
    // For `a.b.test`, this is `b.test`, `test` and the empty string.
    const parents = labels.map((_, index) => labels.slice(index + 1).join("."));
    const domain = parents.find((parent) => knownDomains.has(parent)) ?? parents.at(-3) ?? parents[0];
    return `*.${domain}`;
  });
  return countPatterns(globs);
}

/**
 * Groups the hostnames that match a glob by the next zone down. Those directly in the glob's zone are grouped by
 * prefix, so groups can overlap: `web*.acme.com` also matches `web.eu.acme.com`.
 * @param {string[]} hostnames
 * @param {string} glob It has exactly one `*`.
 * @returns {PatternGroup[]} A pattern without `*` is a single hostname.
 */
export function groupHostnames(hostnames, glob) {
  const [prefix, suffix] = glob.split("*");
  const matches = matchingHostnames(hostnames, glob);

  const zoneGlobs = [];
  /** @type {string[]} */
  const leafLabels = [];
  for (const hostname of matches) {
    const wildcardPart = hostname.slice(prefix.length, hostname.length - suffix.length);
    const lastDot = wildcardPart.lastIndexOf(".");
    if (lastDot === -1) leafLabels.push(wildcardPart);
    else zoneGlobs.push(`${prefix}*${wildcardPart.slice(lastDot)}${suffix}`);
  }

  /** @param {RegExp} stem */
  function groupLeavesBy(stem) {
    const globs = leafLabels.map((label) => (label ? `${prefix}${stem.exec(label)?.[0]}*${suffix}` : prefix + suffix));
    return countPatterns(globs);
  }
  // The first word of a label is the most readable prefix. If there are too many words, the first character is used.
  let prefixGroups = groupLeavesBy(/^[a-z]+-?|^./);
  if (prefixGroups.length > MAX_PATTERN_GROUPS) prefixGroups = groupLeavesBy(/^./);
  const zoneGroups = countPatterns(zoneGlobs).slice(0, MAX_PATTERN_GROUPS);

  // Because of the overlap, each group is counted again in the way that the server will match it.
  const groups = [...zoneGroups, ...prefixGroups].map(({ pattern }) => {
    const members = pattern.includes("*") ? matchingHostnames(matches, pattern) : [pattern];
    return { pattern: members.length === 1 ? members[0] : pattern, count: members.length };
  });
  const isUnsplit = groups.length === 1 && groups[0].count > 1;
  if (isUnsplit) return groupHostnames(matches, groups[0].pattern);
  return groups.sort(largestFirst);
}

/**
 * Groups IP addresses by subnet, at the shortest prefix length that separates them.
 * @param {string[]} addresses
 * @param {string} [parentSubnet] If it is given, only its addresses are grouped. It must come from this function.
 * @returns {PatternGroup[]} A pattern without `/` is a single address.
 */
export function groupAddresses(addresses, parentSubnet) {
  let parentLength = 0;
  if (parentSubnet) {
    parentLength = Number(parentSubnet.split("/")[1]);
    addresses = addresses.filter((address) => subnetOf(address, parentLength) === parentSubnet);
  }
  const ipv4 = addresses.filter((address) => !address.includes(":"));
  const ipv6 = addresses.filter((address) => address.includes(":"));
  return [
    ...groupAddressFamily(ipv4, IPV4_PREFIX_LENGTHS, parentLength),
    ...groupAddressFamily(ipv6, IPV6_PREFIX_LENGTHS, parentLength),
  ].sort(largestFirst);
}

/**
 * @param {string[]} addresses
 * @param {number[]} prefixLengths
 * @param {number} parentLength
 */
function groupAddressFamily(addresses, prefixLengths, parentLength) {
  for (const length of prefixLengths) {
    if (length <= parentLength) continue;
    const subnets = countPatterns(addresses.map((address) => subnetOf(address, length)));
    if (subnets.length > 1) return subnets;
  }
  return countPatterns(addresses);
}

/**
 * @param {string} address
 * @param {number} prefixLength It must be a multiple of 8 for IPv4, and of 16 for IPv6.
 */
function subnetOf(address, prefixLength) {
  if (!address.includes(":")) {
    const octets = address.split(".").fill("0", prefixLength / 8);
    return `${octets.join(".")}/${prefixLength}`;
  }
  const [before, after = []] = address.split("::").map((half) => (half ? half.split(":") : []));
  const zeros = Array(8 - before.length - after.length).fill("0");
  const hextets = [...before, ...zeros, ...after];
  return `${hextets.slice(0, prefixLength / 16).join(":")}::/${prefixLength}`;
}

/**
 * @param {string[]} hostnames
 * @param {string} glob It has exactly one `*`, as in `web*.eu.acme.com`.
 */
function matchingHostnames(hostnames, glob) {
  const [prefix, suffix] = glob.split("*");
  const minLength = prefix.length + suffix.length;
  return hostnames.filter((name) => name.length >= minLength && name.startsWith(prefix) && name.endsWith(suffix));
}

/**
 * Counts how often each pattern occurs, and returns the most frequent first.
 * @param {string[]} patterns
 * @returns {PatternGroup[]}
 */
function countPatterns(patterns) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const pattern of patterns) counts.set(pattern, (counts.get(pattern) ?? 0) + 1);
  return Array.from(counts, ([pattern, count]) => ({ pattern, count })).sort(largestFirst);
}

/**
 * @param {PatternGroup} a
 * @param {PatternGroup} b
 */
function largestFirst(a, b) {
  return b.count - a.count;
}
