// The entry point of the MCP App. It shows the result of `graph_summary` or `query_graph` inside an MCP client, and
// lets the user explore the graph from there if the client allows tool calls.
//
// src/mcp/apps.rs concatenates lib/, views/ and app/ into one script and strips their imports. Top-level names must
// therefore be unique across those folders, and their imports cannot use `as`.

import { h, setChildren } from "../lib/dom.js";
import { formatNumber, formatValue, pluralize } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { table } from "../lib/table.js";
import { card, errorNotice, tabs } from "../lib/widgets.js";
import { assetColumns } from "../views/columns.js";
import { graphView } from "../views/graph.js";
import { summaryView, versionCaption } from "../views/summary.js";
import { callTool, connectToHost, parseToolResult } from "./host.js";

const appRoot = h("main", "stack", h("p", "text-secondary", "Waiting for the result…"));
/** @type {Arguments<"query_graph"> & { project?: string }} */
let toolInput = {};
let canCallTools = false;

document.body.append(appRoot);
connectToHost(
  {
    "ui/notifications/tool-input": (params) => {
      toolInput = params.arguments ?? {};
    },
    "ui/notifications/tool-cancelled": () => {
      setChildren(appRoot, h("p", "text-secondary", "The request was cancelled."));
    },
    "ui/notifications/tool-result": (result) => {
      try {
        renderResult(parseToolResult(result));
      } catch (error) {
        setChildren(appRoot, errorNotice(error));
      }
    },
  },
  (capabilities) => {
    canCallTools = Boolean(capabilities.serverTools);
  },
).catch((error) => setChildren(appRoot, errorNotice(error)));

/** @param {Summary | Result<"query_graph">} result */
function renderResult(result) {
  const project = "project" in result ? result.project : (toolInput.project ?? "");
  /** @type {DataSource} */
  const source = { project, call: (name, args) => callTool(name, { project, ...args }) };
  const isSummary = "top_risks" in result;
  const views = isSummary ? summaryTabs(source, result) : queryTabs(source, result);

  const caption = isSummary && h("p", "caption", versionCaption(result));
  const title = h("div", {}, h("h1", {}, icon("logo"), project), caption);
  const [tabBar, panel] = tabs(views);
  setChildren(appRoot, h("header", "page-header", title, Object.keys(views).length > 1 && tabBar), panel);
}

/**
 * @param {DataSource} source
 * @param {Summary} summary
 */
function summaryTabs(source, summary) {
  const showTrend = canCallTools && Boolean(summary.change);
  /** @type {Record<string, () => Child>} */
  const views = { Summary: () => summaryView(source, summary, { maxRisks: 5, showTrend }) };
  if (canCallTools) views.Graph = () => graphView(source, []);
  return views;
}

/**
 * @param {DataSource} source
 * @param {Result<"query_graph">} result
 */
function queryTabs(source, result) {
  const { start, steps, version, run, include_muted, group_by: by } = toolInput;
  const type = (steps?.at(-1) ?? start)?.type;
  const focus = { label: "This query", type, start, steps, version, run, include_muted, by };
  /** @type {Record<string, () => Child>} */
  const views = {};
  if (canCallTools && start) views.Graph = () => graphView(source, [focus]);
  views.Result = () => card(pluralize(result.total, "result"), resultTable(source, result.items));
  return views;
}

/**
 * @param {DataSource} source
 * @param {Result<"query_graph">["items"]} items A result holds assets, groups or Cypher rows, and never a mixture.
 */
function resultTable(source, items) {
  const assets = items.filter((item) => "status" in item);
  if (assets.length > 0) return table(assetColumns(source), assets);

  /** @type {(name: string, value?: string) => Child} */
  const row = (name, value) => h("div", {}, h("span", {}, name), h("span", "text-secondary", value));
  const rows = items.map((item) => {
    if ("group" in item) return row(item.group ?? "Unknown", formatNumber(item.count));
    if ("row" in item) return row(formatValue(item.row));
    return row(item.value, formatValue(item.attributes));
  });
  return h("div", "rows", rows);
}
