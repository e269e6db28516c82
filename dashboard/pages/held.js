// The removals that a run has held back, and the step by which a person accepts them.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { button } from "../lib/widgets.js";
import { counted } from "../lib/words.js";
import { ask, field } from "../web/forms.js";
import { session } from "../web/session.js";

/**
 * @param {Context} context
 * @param {string | null} run
 * @param {Summary["coverage"]} coverage
 */
export function heldNotice(context, run, coverage) {
  const held = coverage?.gaps.find(({ kind }) => kind === "removals_held");
  if (!held || !run) return null;
  const mayAccept = context.may("triage:write") && session()?.gavePassword;
  return h(
    "p",
    "notice warn",
    icon("alert"),
    h("span", {}, "Some assets or findings seem to be gone, but the run had no proof. They are kept as unconfirmed."),
    mayAccept && button("Accept the loss", () => askAcceptance(context, run, held.examples)),
  );
}

/**
 * @param {Context} context
 * @param {string} run
 * @param {{ subject: string, reason: string }[]} causes
 */
function askAcceptance(context, run, causes) {
  const fields = [
    h(
      "ul",
      {},
      // What follows a semicolon is advice for the command line.
      causes.map(({ subject, reason }) => h("li", {}, h("span", "data", subject), ": ", reason.split("; ")[0])),
    ),
    h("p", "quiet", "They are removed, and their findings count as fixed. If in doubt, scan again instead."),
    field("Reason", h("input", { name: "reason", required: true, maxlength: 500 }), "The history keeps it."),
  ];
  ask(context, { title: "Are these really gone?", fields, action: "Accept", isGrave: true }, async ({ text }) => {
    const { accepted } = await context.call("accept_removals", { run, reason: text("reason") });
    return `${counted(accepted, ["removal is", "removals are"])} accepted.`;
  });
}
