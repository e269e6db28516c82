// What a run could not look at.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { withCode } from "../lib/widgets.js";
import { figure, phrase } from "../lib/words.js";

/** @param {NonNullable<Summary["coverage"]>} coverage */
export function gapList({ gaps }) {
  if (!gaps.length) return h("p", "notice good", icon("check"), "The run covered all that it was asked to.");
  return h(
    "div",
    "gaps",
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
