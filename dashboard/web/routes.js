// Parses and builds the dashboard's URLs. A route is in the fragment: `#/org/project/page?query`, or `#/org/page` for a
// page that belongs to the organisation.

/** @typedef {{ org: string, project: string, page: string, query: URLSearchParams }} Route */

const ORG_PAGES = ["projects", "tokens"];

/** @returns {Route} */
export function currentRoute() {
  const [path, search] = location.hash.replace(/^#\/?/, "").split("?");
  const segments = path.split("/").filter(Boolean).map(decodeSegment);
  const org = segments.shift() ?? "";
  const page = segments.pop() ?? "";
  const project = segments.pop() ?? "";
  return { org, project, page, query: new URLSearchParams(search) };
}

/**
 * @param {{ org: string, project: string }} owner
 * @param {string} page
 * @param {QueryParams} [query] Empty values are omitted.
 */
export function routeHref({ org, project }, page, query = {}) {
  const segments = ORG_PAGES.includes(page) ? [org, page] : [org, project, page];
  const path = `#/${segments.map(encodeURIComponent).join("/")}`;
  const params = new URLSearchParams();
  for (const [name, value] of Object.entries(query)) {
    if (value !== undefined && value !== "") params.append(name, String(value));
  }
  const search = params.toString();
  return search ? `${path}?${search}` : path;
}

/** @param {string} segment */
function decodeSegment(segment) {
  try {
    return decodeURIComponent(segment);
  } catch {
    // A malformed escape is kept as it is, so that the page can report an unknown name.
    return segment;
  }
}
