// The "Start a run" button and its dialog, which previews the targets and the cost of a full run before it starts.

import { h } from "../lib/dom.js";
import { formatDuration, formatNumber, pluralize, withoutErrorCode } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { fetchAllPages } from "../lib/table.js";
import { asyncPanel, button, deferred, descriptionList, errorNotice } from "../lib/widgets.js";
import { checkbox, field, openFormDialog, select } from "../web/forms.js";

/** @param {PageContext} context */
export function startRunButton(context) {
  if (!context.hasPermission("recon:scan")) return null;
  return button([icon("play"), "Start a run"], () => openStartDialog(context), { class: "button primary" });
}

/** @param {PageContext} context */
function openStartDialog(context) {
  const preview = asyncPanel();
  /** @param {string} preset */
  const updatePreview = (preset) => preview.load(() => runPreview(context, preset));
  const fields = [
    h("p", "text-secondary", "The run sends requests to the approved targets."),
    deferred(() => presetField(context, updatePreview)),
    preview.element,
    checkbox("Queue the run if it cannot start now", { name: "queue" }),
  ];
  updatePreview("");

  openFormDialog(context, { title: "Start a run", fields, submitLabel: "Start" }, async (values) => {
    const { state } = await context.call("start_recon", {
      preset: values.get("preset") || undefined,
      queue: Boolean(values.get("queue")),
    });
    history.pushState(null, "", context.href("runs"));
    return state === "queued" ? "Run queued." : "Run started.";
  });
}

/**
 * @param {PageContext} context
 * @param {(preset: string) => void} onChange
 */
async function presetField(context, onChange) {
  const presets = await fetchAllPages((paging) => context.call("list_presets", paging));
  const options = [["", "The project's settings"], ...presets.map(({ name }) => [name, name])];
  return field("Preset", select({ name: "preset", onchange: (event) => onChange(event.target.value) }, options));
}

/**
 * Shows what a run would scan, and any reason for which the server would refuse to start it.
 * @param {PageContext} context
 * @param {string} preset The empty string selects the project's own settings.
 */
async function runPreview(context, preset) {
  const preflight = await context.call("preflight", { preset: preset || undefined });
  const { groups, group_count: groupCount, estimate } = preflight;
  const errors = preflight.refusals.map((refusal) => errorNotice(withoutErrorCode(refusal)));
  if (groupCount === 0) return errors;

  let targets = groups.map(({ root }) => root).join(", ");
  if (groupCount > groups.length) targets += ` (${formatNumber(groupCount)} in total)`;
  const details = descriptionList([
    ["Targets", targets],
    ["Initial estimate", `${formatDuration(estimate.seconds)}, ${pluralize(estimate.requests, "request")}`],
  ]);
  return [details, errors];
}
