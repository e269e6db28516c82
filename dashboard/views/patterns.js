// Splits many names into zones, and many addresses into blocks. Each part is a pattern that the server can match.

/** @typedef {{ pattern: string, count: number }} Part */

/** More parts than this would not be read, and counting each costs a pass over the names. */
const MOST_PARTS = 100;

/**
 * @param {string[]} names
 * @param {string} glob With one `*`, as in `web*.eu.acme.com`.
 */
function namesUnder(names, glob) {
  const [head, tail] = glob.split("*");
  return names.filter(
    (name) => name.length >= head.length + tail.length && name.startsWith(head) && name.endsWith(tail),
  );
}

/**
 * @param {string[]} names
 * @param {string[]} domains Registrable ones.
 * @returns {Part[]}
 */
export function splitDomains(names, domains) {
  const known = new Set(domains);
  /** @param {string} name */
  const domainOf = (name) => {
    const above = name.split(".").map((_, at, labels) => labels.slice(at + 1).join("."));
    return above.find((suffix) => known.has(suffix)) ?? above.at(-3) ?? above[0];
  };
  return tally(names.map((name) => `*.${domainOf(name)}`));
}

/**
 * The zones below a glob. The names that lie in none are split by how they begin, so those parts can overlap a zone.
 * @param {string[]} names
 * @param {string} glob
 * @returns {Part[]} A pattern without `*` is one name.
 */
export function splitNames(names, glob) {
  const [head, tail] = glob.split("*");
  const under = namesUnder(names, glob);
  const middles = under.map((name) => name.slice(head.length, name.length - tail.length));
  const zones = middles.filter((it) => it.includes(".")).map((it) => `${head}*${it.slice(it.lastIndexOf("."))}${tail}`);
  const leaves = middles.filter((it) => !it.includes("."));
  /** @param {RegExp} stem */
  const byStem = (stem) => tally(leaves.map((it) => head + (it ? `${stem.exec(it)?.[0]}*` : "") + tail));
  const byWord = byStem(/^[a-z]+-?|^./);
  const stems = byWord.length > MOST_PARTS ? byStem(/^./) : byWord;
  const parts = [...tally(zones).slice(0, MOST_PARTS), ...stems].map(({ pattern }) => {
    const members = pattern.includes("*") ? namesUnder(under, pattern) : [pattern];
    return { pattern: members.length === 1 ? members[0] : pattern, count: members.length };
  });
  const isOneGroup = parts.length === 1 && parts[0].count > 1;
  return isOneGroup ? splitNames(under, parts[0].pattern) : parts.sort((one, other) => other.count - one.count);
}

/**
 * The blocks of the first length, past that of `block`, at which the addresses part.
 * @param {string[]} addresses
 * @param {string} [block] One that this function gave.
 * @returns {Part[]} A pattern without `/` is one address.
 */
export function splitAddresses(addresses, block) {
  const length = Number(block?.split("/")[1] ?? 0);
  const inside = block ? addresses.filter((address) => blockOf(address, length) === block) : addresses;
  const families = [false, true].map((isSix) => inside.filter((address) => address.includes(":") === isSix));
  const parts = families.flatMap((family, isSix) => {
    for (const next of (isSix ? [32, 48, 64, 112] : [8, 16, 24]).filter((next) => next > length)) {
      const blocks = tally(family.map((address) => blockOf(address, next)));
      if (blocks.length > 1) return blocks;
    }
    return tally(family);
  });
  return parts.sort((one, other) => other.count - one.count);
}

/**
 * @param {string} address
 * @param {number} length Whole bytes, or for IPv6 whole groups.
 */
function blockOf(address, length) {
  if (!address.includes(":"))
    return `${address
      .split(".")
      .fill("0", length / 8)
      .join(".")}/${length}`;
  const [before, after = []] = address.split("::").map((half) => (half ? half.split(":") : []));
  const groups = [...before, ...Array(8 - before.length - after.length).fill("0"), ...after];
  return `${groups.slice(0, length / 16).join(":")}::/${length}`;
}

/**
 * @param {string[]} patterns
 * @returns {Part[]} The largest first.
 */
function tally(patterns) {
  /** @type {Map<string, number>} */
  const counts = new Map();
  for (const pattern of patterns) counts.set(pattern, (counts.get(pattern) ?? 0) + 1);
  return Array.from(counts, ([pattern, count]) => ({ pattern, count })).sort((one, other) => other.count - one.count);
}
