// Saves a project's report as a file.

import { h } from "../lib/dom.js";
import { ask, checkbox, field, select } from "../web/forms.js";

/** @param {Context} context */
export function askReport(context) {
  const fields = [
    field(
      "Format",
      select({ name: "format" }, [
        ["html", "HTML, which prints well"],
        ["markdown", "Markdown"],
      ]),
    ),
    context.me.role !== "client" && checkbox("Only findings that are confirmed or accepted", { name: "vetted" }),
  ];
  ask(context, { title: "Download the report", fields, action: "Download" }, async ({ text }) => {
    const format = text("format") === "html" ? "html" : "markdown";
    const { content } = await context.call("get_report", { format, vetted: Boolean(text("vetted")) });
    // Of this type it can only be saved, and never opened in the dashboard's origin.
    const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
    h("a", { href, download: `${context.project}-report.${format === "html" ? "html" : "md"}` }).click();
    setTimeout(() => URL.revokeObjectURL(href), 60_000);
    return "The report is downloaded.";
  });
}
