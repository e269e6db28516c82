// The Graph page. It keeps the graph's breadcrumbs in the URL, so that links and the browser's Back button work.

import { graphView } from "../views/graph.js";
import { pageHeader } from "../web/layout.js";

/** @param {PageContext} context */
export async function graphPage(context) {
  /** @param {GraphFocus[]} trail */
  function saveTrail(trail) {
    const json = trail.length > 0 ? JSON.stringify(trail) : "";
    history.pushState(null, "", context.href("graph", { trail: json }));
  }
  const trail = parseTrail(context.query);
  return [pageHeader("Graph", "Select a group to drill down to a single asset"), graphView(context, trail, saveTrail)];
}

/**
 * The server validates each query, so this checks only what the breadcrumbs need.
 * @param {URLSearchParams} query
 * @returns {GraphFocus[]}
 */
function parseTrail(query) {
  try {
    const trail = JSON.parse(query.get("trail") ?? "[]");
    if (Array.isArray(trail) && trail.every((focus) => typeof focus.label === "string")) return trail;
  } catch {
    // Invalid JSON gets the same error as JSON of the wrong shape.
  }
  throw new Error("this link to the graph is invalid; open the graph from the sidebar");
}
