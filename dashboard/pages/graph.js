// The graph, with its trail in the address so that it can be linked to and gone back along.

import { graphView } from "../views/graph.js";
import { heading } from "../web/layout.js";

/** @param {Context} context */
export async function graphPage(context) {
  /** @param {Focus[]} trail */
  const moved = (trail) =>
    history.pushState(null, "", context.href("graph", { trail: trail.length ? JSON.stringify(trail) : "" }));
  const first = JSON.parse(context.query.get("trail") ?? "[]");
  return [heading("Graph", "Pick a group to go into it, down to a single asset"), graphView(context, first, moved)];
}
