// The graph, with its trail in the address so that it can be linked to and gone back along.

import { graphView } from "../views/graph.js";
import { heading } from "../web/layout.js";

/** @param {Context} context */
export async function graphPage(context) {
  /** @param {Focus[]} trail */
  const moved = (trail) =>
    history.pushState(null, "", context.href("graph", { trail: trail.length ? JSON.stringify(trail) : "" }));
  const first = trailIn(context.query);
  return [heading("Graph", "Pick a group to go into it, down to a single asset"), graphView(context, first, moved)];
}

/**
 * The server checks each walk, so only the outline is checked here.
 * @param {URLSearchParams} query
 * @returns {Focus[]}
 */
function trailIn(query) {
  try {
    const trail = JSON.parse(query.get("trail") ?? "[]");
    if (Array.isArray(trail) && trail.every((focus) => typeof focus.label === "string")) return trail;
  } catch {
    // It gets the same answer as one of the wrong shape.
  }
  throw new Error("this link to the graph is damaged; open the graph from the sidebar");
}
