// Lists a run's coverage gaps: the sources, hosts and checks that it skipped or could not finish.

import { h } from "../lib/dom.js";
import { formatNumber, labelFor, withoutToolAdvice } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { withInlineCode } from "../lib/widgets.js";

/** @typedef {NonNullable<Summary["coverage"]>} Coverage */

/** @param {Coverage} coverage */
export function coverageGaps(coverage) {
  if (coverage.complete) return h("p", "notice good", icon("check"), "The run has no coverage gaps.");
  const warning = incompleteRunWarning(coverage);
  return h("div", "gaps", warning && h("p", "notice warn", icon("alert"), warning), coverage.gaps.map(gapDetails));
}

/** @param {Coverage} coverage */
function incompleteRunWarning({ cut_short: cutShort, gaps }) {
  if (cutShort === "failed") return "The run failed, so its results are incomplete.";
  if (cutShort) return "The run was stopped, so its results are incomplete.";
  if (gaps.length === 0) return "The run is still in progress, so its results are incomplete.";
  return null;
}

/** @param {Coverage["gaps"][number]} gap */
function gapDetails({ stage, kind, count, examples }) {
  const title = h("span", {}, labelFor(stage), h("span", "text-secondary", ` · ${labelFor(kind).toLowerCase()}`));
  const items = examples.map(({ subject, reason }) =>
    h("li", {}, h("span", "mono", subject), ": ", withInlineCode(withoutToolAdvice(reason))),
  );
  return h("details", {}, h("summary", {}, title, h("b", {}, formatNumber(count))), h("ul", {}, items));
}
