// The page of one finding: its evidence, remediation, risk score and history, with triage and retest actions.

import { h } from "../lib/dom.js";
import { formatActor, formatValue, labelFor } from "../lib/format.js";
import {
  attributeList,
  badge,
  button,
  card,
  descriptionList,
  link,
  relativeTime,
  withInlineCode,
} from "../lib/widgets.js";
import { findingFlags } from "../views/columns.js";
import { openFormDialog } from "../web/forms.js";
import { pageHeader } from "../web/layout.js";
import { triageButtons } from "./triage.js";

/** @typedef {Result<"get_finding">} FindingDetails */

/** @param {PageContext} context */
export async function findingPage(context) {
  const finding = await context.call("get_finding", { finding: context.query.get("id") ?? "" });
  const { title, severity, status, host } = finding;

  const hostLink = link(context, ["asset", { value: host }], host);
  const subtitle = [badge(severity, severity), badge(status), findingFlags(finding), " on ", hostLink];
  const actions = [
    context.hasPermission("triage:write") && triageButtons(context, finding),
    context.hasPermission("recon:partial") && button("Retest", () => openRetestDialog(context, finding)),
  ];
  const mainColumn = h(
    "div",
    "stack",
    card("Evidence", [finding.test && h("p", {}, withInlineCode(finding.test)), attributeList(finding.evidence)]),
    finding.impact && card("Why it matters", h("p", {}, withInlineCode(finding.impact))),
    finding.remedy && card("Remediation", h("p", {}, withInlineCode(finding.remedy))),
    card("History", h("ol", "timeline", finding.history.map(historyItem))),
  );
  const sideColumn = h(
    "div",
    "stack",
    card("Risk score", riskBreakdown(finding)),
    card("Details", findingDetails(context, finding)),
  );
  return [
    link(context, ["findings"], "Findings", { class: "back-link" }),
    pageHeader(title, subtitle),
    actions.some(Boolean) && h("div", "actions", actions),
    h("div", "two-columns", mainColumn, sideColumn),
  ];
}

/**
 * @param {PageContext} context
 * @param {FindingDetails} finding
 */
function findingDetails(context, finding) {
  /** @param {{ id: string, name: string | null }} entry */
  const catalogueLine = ({ id, name }) => h("div", {}, id, name && `: ${name}`);
  return descriptionList([
    ["Asset", link(context, ["asset", { value: finding.asset }], finding.asset)],
    ["Check", h("span", "mono", finding.check)],
    ["Weakness", finding.cwe.map(catalogueLine)],
    ["Attack pattern", finding.capec.map(catalogueLine)],
    ["CVEs", finding.cves.join(", ")],
    ["Known exploited", finding.advisory?.kev && "Yes"],
    ["EPSS", finding.advisory?.epss],
    ["First seen", relativeTime(finding.first_seen)],
    ["Last seen", relativeTime(finding.last_seen)],
  ]);
}

/**
 * Shows the risk score above the terms that add up to it.
 * @param {FindingDetails} finding
 */
function riskBreakdown({ severity, risk_terms: terms }) {
  /** @type {(name: string, value: string) => Child} */
  const row = (name, value) => h("div", {}, h("span", {}, name), h("b", {}, value));
  /** @param {number} term */
  const signed = (term) => (term >= 0 ? "+" : "") + term.toFixed(1);
  const rows = [
    row(terms.basis === "cvss" ? "CVSS score" : "Severity", terms.base.toFixed(1)),
    row("Public IP address", signed(terms.exposure)),
    row("Asset criticality", signed(terms.criticality)),
    row("Manual adjustment", signed(terms.adjustment)),
  ];
  const score = h("b", {}, terms.score.toFixed(1));
  return [
    h("p", { class: `score ${severity}`, "--fraction": terms.score / 10 }, score, " of 10"),
    h("div", "rows", rows),
  ];
}

/** @param {FindingDetails["history"][number]} entry */
function historyItem({ at, change, detail = {} }) {
  const { from, to, by, reason, verdict, proof } = detail;
  const transition = to === undefined ? "" : `${labelFor(formatValue(from))} → ${labelFor(formatValue(to))}`;
  let title;
  if (change === "added") title = "Found";
  else if (change === "status") title = transition;
  else title = `${labelFor(change)} ${transition}`.trimEnd();

  return h(
    "li",
    {},
    h("strong", {}, title, Boolean(verdict) && [" ", badge(formatValue(verdict))]),
    h("span", "caption", " ", relativeTime(at), Boolean(by) && `, by ${formatActor(formatValue(by))}`),
    h("div", "sentence-case", formatValue(reason), Boolean(proof) && `: ${formatValue(proof)}`),
  );
}

/**
 * @param {PageContext} context
 * @param {Finding} finding
 */
function openRetestDialog(context, { id, host }) {
  const fields = h("p", {}, `This runs the check against ${host} again. If it passes, the finding is marked as fixed.`);
  openFormDialog(context, { title: "Retest", fields, submitLabel: "Start" }, async () => {
    const { run } = await context.call("start_partial_recon", { findings: [id] });
    history.pushState(null, "", context.href("runs", { run }));
    return "Retest started.";
  });
}
