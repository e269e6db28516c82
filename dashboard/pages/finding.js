// One finding: its evidence, its remedy, how its risk adds up, and its history.

import { h } from "../lib/dom.js";
import { badge, button, card, dataFacts, facts, link, when, withCode } from "../lib/widgets.js";
import { actor, phrase, plain } from "../lib/words.js";
import { caveats } from "../views/columns.js";
import { ask } from "../web/forms.js";
import { heading } from "../web/layout.js";
import { triageButtons } from "./triage.js";

/** @param {Context} context */
export async function findingPage(context) {
  const finding = await context.call("get_finding", { finding: context.query.get("id") ?? "" });
  const { title, severity, status, host, asset, advisory } = finding;
  const actions = [
    context.may("triage:write") && triageButtons(context, finding),
    context.may("recon:partial") && button("Retest", () => askRetest(context, finding)),
  ];
  /** @param {{ id: string, name: string | null }[]} entries */
  const catalogue = (entries) => entries.map(({ id, name }) => h("div", {}, id, name && `: ${name}`));
  const about = facts([
    ["Asset", link(context, ["asset", { value: asset }], asset)],
    ["Check", h("span", "data", finding.check)],
    ["Weakness", catalogue(finding.cwe)],
    ["Attack", catalogue(finding.capec)],
    ["CVEs", finding.cves.join(", ")],
    ["Exploited", advisory?.kev && "Yes, it is known to be"],
    ["EPSS", advisory?.epss],
    ["First seen", when(finding.first_seen)],
    ["Last seen", when(finding.last_seen)],
  ]);
  return [
    link(context, ["findings"], "Findings", { class: "back" }),
    heading(title, [
      badge(severity, severity),
      badge(status),
      caveats(finding),
      " on ",
      link(context, ["asset", { value: host }], host),
    ]),
    actions.some(Boolean) && h("div", "actions", actions),
    h(
      "div",
      "split",
      h(
        "div",
        "pile",
        card("Evidence", [finding.test && h("p", {}, withCode(finding.test)), dataFacts(finding.evidence)]),
        finding.remedy && card("Remedy", h("p", {}, withCode(finding.remedy))),
        card("History", h("ol", "chain", finding.history.map(event))),
      ),
      h("div", "pile", card("Risk", riskSum(finding)), card("About", about)),
    ),
  ];
}

/** @param {Result<"get_finding">} finding */
function riskSum({ severity, risk_terms: { score, base, basis, exposure, criticality, adjustment } }) {
  const terms = {
    [basis === "cvss" ? "CVSS score" : "Severity"]: base,
    "Public address": exposure,
    "Criticality of the asset": criticality,
    Adjustment: adjustment,
  };
  const rows = Object.entries(terms).map(([name, term], at) =>
    h("div", {}, h("span", {}, name), h("b", {}, at && term >= 0 ? "+" : "", term.toFixed(1))),
  );
  return [
    h("p", { class: `score ${severity}`, "--share": score / 10 }, h("b", {}, score.toFixed(1)), " of 10"),
    h("div", "rows", rows),
  ];
}

/** @param {Result<"get_finding">["history"][number]} entry */
function event({ at, change, detail = {} }) {
  const { from, to, by, reason, verdict, proof } = detail;
  const move = to !== undefined && `${phrase(plain(from))} → ${phrase(plain(to))}`;
  const what = change === "added" ? "Found" : change === "status" ? move : [phrase(change), move && ` ${move}`];
  return h(
    "li",
    {},
    h("strong", {}, what, !!verdict && [" ", badge(plain(verdict))]),
    h("span", "sub", " ", when(at), !!by && `, by ${actor(plain(by))}`),
    h("div", "sentence", plain(reason), !!proof && `: ${plain(proof)}`),
  );
}

/**
 * @param {Context} context
 * @param {Finding} finding
 */
function askRetest(context, { id, host }) {
  const fields = h("p", {}, `This runs the one check against ${host} again. If it passes, the finding becomes fixed.`);
  ask(context, { title: "Retest", fields, action: "Start" }, async () => {
    const { run } = await context.call("start_partial_recon", { findings: [id] });
    history.pushState(null, "", context.href("runs", { run }));
    return "The retest has started.";
  });
}
