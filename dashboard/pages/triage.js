// The questions by which findings are judged. Each asks for a reason, which the history keeps.

import { h } from "../lib/dom.js";
import { button } from "../lib/widgets.js";
import { counted } from "../lib/words.js";
import { ask, field, select } from "../web/forms.js";

/** @typedef {Omit<Arguments<"update_findings">, "findings" | "reason">} Change */

/** @type {Record<string, [string, Change]>} */
const MOVES = {
  confirmed: ["Confirm", { status: "confirmed" }],
  false_positive: ["Mark as false positive", { status: "false_positive" }],
  retest_required: ["Report as fixed", { status: "retest_required" }],
  accepted_risk: ["Accept the risk", { status: "accepted_risk" }],
  reopened: ["Reopen", { status: "reopened" }],
  mute: ["Mute", { mute: true }],
  unmute: ["Unmute", { mute: false }],
};

/**
 * @param {Context} context
 * @param {Result<"get_finding">} finding
 */
export function triageButtons(context, finding) {
  const moves = [...finding.can_become, finding.muted ? "unmute" : "mute"].filter((move) => move in MOVES);
  const buttons = moves.map((move) => {
    const [title, change] = MOVES[move];
    const note =
      move === "retest_required" &&
      h("p", "quiet", "It becomes fixed only when its check passes in a retest or a run.");
    return button(title, () => askTriage(context, [finding], title, note, () => change), {
      class: `button ${move === "confirmed" ? "primary" : ""}`,
    });
  });
  const adjust = () => {
    const input = h("input", {
      name: "by",
      type: "number",
      min: -5,
      max: 5,
      step: 0.1,
      required: true,
      value: finding.risk_terms.adjustment,
    });
    askTriage(context, [finding], "Adjust the risk", field("Add to the risk", input, "From -5 to 5."), (text) => ({
      risk_adjustment: Number(text("by")),
    }));
  };
  return [buttons, button("Adjust the risk", adjust)];
}

/**
 * @param {Context} context
 * @param {Finding[]} findings
 */
export function askBulkTriage(context, findings) {
  const moves = select(
    { name: "move" },
    Object.entries(MOVES).map(([move, [title]]) => [move, title]),
  );
  const choice = field("Decision", moves, "It holds for all of them, or for none.");
  askTriage(
    context,
    findings,
    `Triage ${counted(findings.length, ["finding"])}`,
    choice,
    (text) => MOVES[text("move")][1],
  );
}

/**
 * @param {Context} context
 * @param {Finding[]} findings
 * @param {string} title
 * @param {Child} first What stands above the reason.
 * @param {(text: (name: string) => string) => Change} change
 */
function askTriage(context, findings, title, first, change) {
  const reason = field(
    "Reason",
    h("input", { name: "reason", required: true, maxlength: 500, autocomplete: "off" }),
    "All who can see the finding can read it.",
  );
  ask(context, { title, fields: [first, reason], action: "Save" }, async ({ text }) => {
    const { updated } = await context.call("update_findings", {
      findings: findings.map(({ id }) => id),
      reason: text("reason"),
      ...change(text),
    });
    return `${counted(updated, ["finding is", "findings are"])} updated.`;
  });
}
