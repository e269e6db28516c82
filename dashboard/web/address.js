// Where in the dashboard one is: `#/org/project/page?query`, or `#/org/page` for what no project owns.

/** @typedef {{ org: string, project: string, page: string, query: URLSearchParams }} Address */

const OF_ORG = ["projects", "tokens"];

/** @returns {Address} */
export function currentAddress() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const [org = "", ...rest] = path.split("/").filter(Boolean).map(decoded);
  return { org, page: rest.pop() ?? "", project: rest.pop() ?? "", query: new URLSearchParams(search) };
}

/**
 * @param {{ org: string, project: string }} owner
 * @param {string} page
 * @param {Query} [query] What is empty is left out.
 */
export function addressOf({ org, project }, page, query = {}) {
  const path = (OF_ORG.includes(page) ? [org, page] : [org, project, page]).map(encodeURIComponent).join("/");
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  return `#/${path}${given.length ? "?" : ""}${new URLSearchParams(given.map(([name, value]) => [name, `${value}`]))}`;
}

/** @param {string} part */
function decoded(part) {
  try {
    return decodeURIComponent(part);
  } catch {
    return part;
  }
}
