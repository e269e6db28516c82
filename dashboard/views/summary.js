// A project at a glance: open findings, their trend, the top risks, what changed and what was not covered.

import { h } from "../lib/dom.js";
import { table } from "../lib/table.js";
import { blank, card, later, link, when } from "../lib/widgets.js";
import { SEVERITIES, TYPES, counted, figure, inOrder, phrase } from "../lib/words.js";
import { changeTone, findingColumns } from "./columns.js";
import { gapList } from "./coverage.js";
import { openCount, trend } from "./trend.js";

/** @type {Record<string, string>} */
const SIGNS = { added: "+", removed: "−", changed: "~" };

/** @param {Summary} summary */
export function standing({ version, created_at: made, provisional, active_run: run, coverage }) {
  if (provisional) return "What the run under way has found so far";
  return [
    version ? [`Version ${version}, made `, when(made)] : "No full run yet",
    coverage?.cut_short && " by a run that did not reach its end",
    run && " · a run is under way",
  ];
}

/**
 * @param {Source} source
 * @param {Summary} summary
 * @param {{ risks: number, hasTrend: boolean }} extent
 */
export function summaryView(source, summary, { risks, hasTrend }) {
  const open = openCount(summary);
  const tiles = SEVERITIES.map((severity) => {
    const count = summary.findings[severity] ?? 0;
    const label = [h("span", "dotted", phrase(severity)), h("b", {}, figure(count))];
    return link(source, ["findings", { severity }], label, { class: `tile ${severity} ${count ? "" : "none"}` });
  });
  const top = open
    ? table(findingColumns(source), summary.top_risks.slice(0, risks))
    : blank("findings", "No open findings", "There are none that you can see in this version.");
  const { change, coverage } = summary;
  return [
    h("div", "tiles", tiles),
    h(
      "div",
      "split",
      h(
        "div",
        "pile",
        hasTrend &&
          card(
            "Open findings by version",
            later(() => trend(source, summary)),
          ),
        card("Top risks", top, open > 0 && link(source, ["findings"], `${figure(open)} open`)),
      ),
      h(
        "div",
        "pile figures",
        change && card(`Since version ${change.since_version}`, changeList(source, change.counts)),
        card("Estate", estateList(source, summary)),
        coverage && card("Not covered", gapList(coverage)),
      ),
    ),
  ];
}

/**
 * @param {Source} source
 * @param {Record<string, Record<string, number>>} counts
 */
function changeList(source, counts) {
  const rows = inOrder(counts).map(([type, changes]) => {
    const signed = Object.keys(SIGNS)
      .filter((change) => changes[change])
      .map((change) =>
        h(
          "b",
          { class: `sign ${changeTone(type, change)}`, title: `${changes[change]} ${change}` },
          SIGNS[change],
          figure(changes[change]),
        ),
      );
    return link(source, ["changes", { type }], [h("span", `dotted ${type}`, phrase(TYPES[type][1])), signed]);
  });
  return rows.length ? h("div", "rows", rows) : h("p", "quiet", "Nothing has changed.");
}

/**
 * @param {Source} source
 * @param {Summary} summary
 */
function estateList(source, { counts, unconfirmed, stale }) {
  const rows = inOrder(counts).map(([type, count]) =>
    link(
      source,
      ["inventory", { type }],
      [h("span", `dotted ${type}`, phrase(TYPES[type][1])), h("b", {}, figure(count))],
    ),
  );
  const unseen = unconfirmed + stale;
  return [
    rows.length ? h("div", "rows", rows) : h("p", "quiet", "Nothing has been found."),
    unseen > 0 && h("p", "sub", `${counted(unseen, ["asset is", "assets are"])} not confirmed by a run.`),
  ];
}
