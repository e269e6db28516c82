// What a run could not look at.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { withCode } from "../lib/widgets.js";
import { figure, phrase } from "../lib/words.js";

/** @param {NonNullable<Summary["coverage"]>} coverage */
export function gapList({ complete, cut_short: cutShort, gaps }) {
  if (complete) return h("p", "notice good", icon("check"), "The run covered all that it was asked to.");
  const ending = cutShort === "failed" ? "failed" : cutShort ? "was stopped" : !gaps.length && "is still under way";
  return h(
    "div",
    "gaps",
    ending && h("p", "notice warn", icon("alert"), `The run ${ending}, so it has not looked at everything.`),
    gaps.map(({ stage, kind, count, examples }) =>
      h(
        "details",
        {},
        h(
          "summary",
          {},
          h("span", {}, phrase(stage), h("span", "quiet", ` · ${phrase(kind).toLowerCase()}`)),
          h("b", {}, figure(count)),
        ),
        h(
          "ul",
          {},
          examples.map(({ subject, reason }) => h("li", {}, h("span", "data", subject), ": ", withCode(reason))),
        ),
      ),
    ),
  );
}
