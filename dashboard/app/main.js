// The MCP App: shows the result of `graph_summary` or `query_graph`, and lets its reader go on from there.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { table } from "../lib/table.js";
import { card, failure, tabbed } from "../lib/widgets.js";
import { counted, figure, plain } from "../lib/words.js";
import { assetColumns } from "../views/columns.js";
import { graphView } from "../views/graph.js";
import { standing, summaryView } from "../views/summary.js";
import { callTool, connect, valueOf } from "./host.js";

const stage = h("main", "pile", h("p", "quiet", "Waiting for the result…"));
/** @type {Arguments<"query_graph"> & { project?: string }} */
let input = {};
let mayCall = false;

document.body.append(stage);
connect(
  {
    "ui/notifications/tool-input": (params) => (input = params.arguments ?? {}),
    "ui/notifications/tool-cancelled": () => fill(stage, h("p", "quiet", "The call was cancelled.")),
    "ui/notifications/tool-result": (result) => {
      try {
        present(valueOf(result));
      } catch (error) {
        fill(stage, failure(error));
      }
    },
  },
  (capabilities) => (mayCall = Boolean(capabilities.serverTools)),
).catch((error) => fill(stage, failure(error)));

/** @param {Summary | Result<"query_graph">} result */
function present(result) {
  const project = "project" in result ? result.project : (input.project ?? "");
  /** @type {Source} */
  const source = { project, call: (name, given) => callTool(name, { project, ...given }) };
  /** @type {Record<string, () => Child>} */
  const views = {};
  if ("top_risks" in result) {
    views.Summary = () => summaryView(source, result, { risks: 5, hasTrend: mayCall && Boolean(result.change) });
    if (mayCall) views.Graph = () => graphView(source, []);
  } else {
    const { start, steps, version, run, include_muted, group_by: by } = input;
    const focus = {
      label: "This query",
      type: (steps?.at(-1) ?? start)?.type,
      start,
      steps,
      version,
      run,
      include_muted,
      by,
    };
    if (mayCall && start) views.Graph = () => graphView(source, [focus]);
    views.Result = () => card(counted(result.total, ["result"]), resultTable(source, result.items));
  }
  const title = h(
    "div",
    {},
    h("h1", {}, icon("logo"), project),
    "top_risks" in result && h("p", "sub", standing(result)),
  );
  const [tabs, panel] = tabbed(views);
  fill(stage, h("header", "heading", title, Object.keys(views).length > 1 && tabs), panel);
}

/**
 * @param {Source} source
 * @param {Result<"query_graph">["items"]} items All of one kind.
 */
function resultTable(source, items) {
  const assets = items.filter((item) => "status" in item);
  if (assets.length) return table(assetColumns(source), assets);
  const rows = items.map((item) => {
    if ("group" in item) return [item.group ?? "Not known", figure(item.count)];
    return "row" in item ? [plain(item.row)] : [item.value, plain(item.attributes)];
  });
  return h(
    "div",
    "rows",
    rows.map(([name, value]) => h("div", {}, h("span", {}, name), h("span", "quiet", value))),
  );
}
