// The buttons and dialogs for triaging findings. Every action requires a reason, which goes into the finding's history.

import { h } from "../lib/dom.js";
import { pluralize } from "../lib/format.js";
import { button } from "../lib/widgets.js";
import { field, openFormDialog, select } from "../web/forms.js";

/** @import { FormValues } from "../web/forms.js" */
/** @typedef {Omit<Arguments<"update_findings">, "findings" | "reason">} FindingUpdate */

/** @type {Record<string, { label: string, update: FindingUpdate, note?: string }>} */
const TRIAGE_ACTIONS = {
  confirmed: { label: "Confirm", update: { status: "confirmed" } },
  false_positive: { label: "Mark as false positive", update: { status: "false_positive" } },
  retest_required: {
    label: "Report as fixed",
    update: { status: "retest_required" },
    note: "The finding is marked as fixed only when its check passes in a retest or a run.",
  },
  accepted_risk: { label: "Accept the risk", update: { status: "accepted_risk" } },
  reopened: { label: "Reopen", update: { status: "reopened" } },
  mute: { label: "Mute", update: { mute: true } },
  unmute: { label: "Unmute", update: { mute: false } },
};

/**
 * Returns a button for each action that the finding's current status allows.
 * @param {PageContext} context
 * @param {Result<"get_finding">} finding
 */
export function triageButtons(context, finding) {
  const actions = [...finding.can_become, finding.muted ? "unmute" : "mute"].filter((name) => name in TRIAGE_ACTIONS);
  const buttons = actions.map((name) => {
    const { label, update, note } = TRIAGE_ACTIONS[name];
    const extraFields = note && h("p", "text-secondary", note);
    const onclick = () => openTriageDialog(context, [finding], { title: label, extraFields }, () => update);
    return button(label, onclick, { class: name === "confirmed" ? "button primary" : "button" });
  });
  return [buttons, button("Adjust the risk", () => openAdjustRiskDialog(context, finding))];
}

/**
 * @param {PageContext} context
 * @param {Finding[]} findings
 */
export function openBulkTriageDialog(context, findings) {
  const options = Object.entries(TRIAGE_ACTIONS).map(([name, { label }]) => [name, label]);
  const hint = "If it cannot be applied to every selected finding, none is changed.";
  const extraFields = field("Decision", select({ name: "decision" }, options), hint);
  const title = `Triage ${pluralize(findings.length, "finding")}`;
  openTriageDialog(
    context,
    findings,
    { title, extraFields },
    (values) => TRIAGE_ACTIONS[values.get("decision")].update,
  );
}

/**
 * @param {PageContext} context
 * @param {Result<"get_finding">} finding
 */
function openAdjustRiskDialog(context, finding) {
  const value = finding.risk_terms.adjustment;
  const input = h("input", { name: "adjustment", type: "number", min: -5, max: 5, step: 0.1, required: true, value });
  const extraFields = field("Risk adjustment", input, "This number, from -5 to 5, is added to the risk score.");
  openTriageDialog(context, [finding], { title: "Adjust the risk", extraFields }, (values) => ({
    risk_adjustment: Number(values.get("adjustment")),
  }));
}

/**
 * @param {PageContext} context
 * @param {Finding[]} findings
 * @param {{ title: string, extraFields: Child }} options The extra fields appear above the reason.
 * @param {(values: FormValues) => FindingUpdate} buildUpdate
 */
function openTriageDialog(context, findings, { title, extraFields }, buildUpdate) {
  const reasonInput = h("input", { name: "reason", required: true, maxlength: 500, autocomplete: "off" });
  const fields = [extraFields, field("Reason", reasonInput, "Everyone who can see the finding can read this.")];
  openFormDialog(context, { title, fields, submitLabel: "Save" }, async (values) => {
    const { updated } = await context.call("update_findings", {
      findings: findings.map(({ id }) => id),
      reason: values.get("reason"),
      ...buildUpdate(values),
    });
    return `${pluralize(updated, "finding")} updated.`;
  });
}
