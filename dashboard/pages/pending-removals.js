// When many assets vanish in one run, an outage is the likelier cause, so the server keeps them. This module shows the
// notice about those pending removals, and the dialog in which a user accepts them.

import { h } from "../lib/dom.js";
import { pluralize } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { button } from "../lib/widgets.js";
import { field, openFormDialog } from "../web/forms.js";
import { currentSession } from "../web/session.js";

/**
 * @param {PageContext} context
 * @param {string | null} run
 * @param {Summary["coverage"]} coverage
 */
export function pendingRemovalsNotice(context, run, coverage) {
  const gap = coverage?.gaps.find(({ kind }) => kind === "removals_held");
  if (!gap || !run) return null;
  const canAccept = context.hasPermission("triage:write") && currentSession()?.gavePassword;
  const message =
    "Some assets or findings seem to be gone, but the run could not verify it. They are kept as unconfirmed.";
  return h(
    "p",
    "notice warn",
    icon("alert"),
    h("span", {}, message),
    canAccept && button("Accept removals", () => openAcceptDialog(context, run, gap.examples)),
  );
}

/**
 * @param {PageContext} context
 * @param {string} run
 * @param {{ subject: string, reason: string }[]} causes
 */
function openAcceptDialog(context, run, causes) {
  const items = causes.map(({ subject, reason }) => {
    // The text after the semicolon explains how to do this on the command line.
    const [cause] = reason.split("; ");
    return h("li", {}, h("span", "mono", subject), ": ", cause);
  });
  const fields = [
    h("ul", {}, items),
    h("p", "text-secondary", "The assets will be removed and their findings marked as fixed. If unsure, scan again."),
    field("Reason", h("input", { name: "reason", required: true, maxlength: 500 }), "It is recorded in the history."),
  ];
  const options = { title: "Accept these removals?", fields, submitLabel: "Accept", isDestructive: true };
  openFormDialog(context, options, async (values) => {
    const { accepted } = await context.call("accept_removals", { run, reason: values.get("reason") });
    return `${pluralize(accepted, "removal")} accepted.`;
  });
}
