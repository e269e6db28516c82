// A project's first page.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { blank, button, link } from "../lib/widgets.js";
import { standing, summaryView } from "../views/summary.js";
import { heading } from "../web/layout.js";
import { heldNotice } from "./held.js";
import { askReport } from "./report.js";
import { startButton } from "./start.js";

/** @param {Context} context */
export async function overviewPage(context) {
  const [summary, scope] = await Promise.all([
    context.call("graph_summary", {}),
    context.call("get_project", { limit: 1 }),
  ]);
  const isWaiting = scope.items[0]?.state === "pending" && context.may("project:rescope");
  const action = summary.active_run
    ? link(context, ["runs"], [icon("runs"), "Watch the run"], { class: "button" })
    : startButton(context);
  const isMapped = summary.version > 0 || Object.keys(summary.counts).length > 0;
  const toScope = link(context, ["scope"], "Go to the scope", { class: "button" });
  return [
    heading(
      "Overview",
      [`${summary.project} · `, standing(summary)],
      [isMapped && button("Report", () => askReport(context)), action],
    ),
    isWaiting &&
      h(
        "p",
        "notice warn",
        icon("scope"),
        h("span", {}, "Some of the scope waits for approval. ", link(context, ["scope"], "Review\u00a0it")),
      ),
    heldNotice(context, summary.run, summary.coverage),
    isMapped
      ? summaryView(context, summary, { risks: 10, hasTrend: true })
      : h(
          "section",
          "card",
          blank(
            "overview",
            "Nothing is mapped yet",
            "A run looks only at what is approved. Set the scope, and then start one.",
            toScope,
          ),
        ),
  ];
}
