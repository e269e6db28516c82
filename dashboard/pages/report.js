// The dialog that downloads a project's report as an HTML or Markdown file.

import { h } from "../lib/dom.js";
import { checkbox, field, openFormDialog, select } from "../web/forms.js";

const FORMATS = [
  ["html", "HTML (printable)"],
  ["markdown", "Markdown"],
];
/** The browser reads the blob after the click has returned, so its URL must stay valid for a while. */
const DOWNLOAD_URL_LIFETIME_MS = 60_000;

/** @param {PageContext} context */
export function openReportDialog(context) {
  const fields = [
    field("Format", select({ name: "format" }, FORMATS)),
    context.me.role !== "client" && checkbox("Only confirmed findings and accepted risks", { name: "vetted" }),
  ];
  openFormDialog(context, { title: "Download the report", fields, submitLabel: "Download" }, async (values) => {
    const isHtml = values.get("format") === "html";
    const { content } = await context.call("get_report", {
      format: isHtml ? "html" : "markdown",
      vetted: Boolean(values.get("vetted")),
    });
    downloadFile(`${context.project}-report.${isHtml ? "html" : "md"}`, content);
    return "Report downloaded.";
  });
}

/**
 * @param {string} filename
 * @param {string} content
 */
function downloadFile(filename, content) {
  // With this media type the browser can only save the report, and never renders it in the dashboard's origin.
  const href = URL.createObjectURL(new Blob([content], { type: "application/octet-stream" }));
  h("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_LIFETIME_MS);
}
