// The Runs page: the progress and controls of one run, above a list of recent runs. It polls the server for updates.

import { h, setChildren } from "../lib/dom.js";
import { formatActor, formatDuration, formatNumber, labelFor, withoutToolAdvice } from "../lib/format.js";
import { icon } from "../lib/icons.js";
import { table } from "../lib/table.js";
import { badge, button, card, emptyState, errorNotice, link, relativeTime } from "../lib/widgets.js";
import { coverageGaps } from "../views/coverage.js";
import { openFormDialog } from "../web/forms.js";
import { pageHeader } from "../web/layout.js";
import { pendingRemovalsNotice } from "./pending-removals.js";
import { startRunButton } from "./start-run.js";

/** @typedef {Run["stages"][number]} Stage */

const MAX_RUNS = 30;
const ACTIVE_POLL_MS = 1500;
const IDLE_POLL_MS = 10_000;

/** @type {Column<Stage>[]} */
const STAGE_COLUMNS = [
  { title: "Stage", cell: ({ stage, within }) => h("span", within ? "substage" : "item-title", labelFor(stage)) },
  { title: "Progress", cell: progressBar, className: "wide" },
  { title: "Tasks", cell: taskCounts, className: "hide-narrow text-secondary align-right" },
  { title: "Found", cell: ({ found }) => formatNumber(found ?? 0), className: "hide-narrow align-right" },
  { title: "Status", cell: ({ status }) => badge(status) },
];

/** @param {PageContext} context */
export async function runsPage(context) {
  const content = h("div", "stack");
  // These are separate, so that a successful poll does not clear the error of a failed pause or resume.
  const pollErrors = h("div", "error-area");
  const actionErrors = h("div", "error-area");
  let renderedRuns = "";
  let pollIntervalMs = IDLE_POLL_MS;

  async function update() {
    const runs = await context.call("list_runs", { limit: MAX_RUNS });
    pollIntervalMs = runs.items.some(isActive) ? ACTIVE_POLL_MS : IDLE_POLL_MS;
    // Rendering again would close any details that the user has opened, so it happens only after a change.
    const json = JSON.stringify(runs.items);
    if (json === renderedRuns) return;
    setChildren(content, await renderRuns(context, runs, actionErrors));
    renderedRuns = json;
  }

  async function poll() {
    if (context.signal.aborted) return;
    if (!document.hidden) {
      try {
        await update();
        setChildren(pollErrors);
      } catch (error) {
        setChildren(pollErrors, errorNotice(error));
      }
    }
    setTimeout(poll, pollIntervalMs);
  }

  await update();
  setTimeout(poll, pollIntervalMs);
  const header = pageHeader("Runs", "This page updates automatically", startRunButton(context));
  return [header, pollErrors, actionErrors, content];
}

/**
 * Shows the run that the URL names, or else the active run, or else the latest.
 * @param {PageContext} context
 * @param {Paged<Run>} runs
 * @param {HTMLElement} actionErrors
 */
async function renderRuns(context, { items, total }, actionErrors) {
  const defaultRun = items.find(isActive) ?? items[0];
  const runId = context.query.get("run") ?? defaultRun?.run;
  if (!runId) {
    return h("section", "card", emptyState("runs", "No runs yet", "Start a run to scan the approved scope."));
  }
  const run = await context.call("get_recon_status", { run: runId });
  const note = total > items.length && h("span", "caption", `${items.length} of ${formatNumber(total)}`);
  return [runDetails(context, run, actionErrors), card("Recent runs", runTable(context, items), note)];
}

/** @param {Run} run */
function isActive({ state }) {
  return ["queued", "running", "paused"].includes(state);
}

/** @param {Run} run */
function runTitle({ stage, preset }) {
  if (stage) return `Partial run: ${labelFor(stage).toLowerCase()}`;
  return preset ? `Full run: ${preset}` : "Full run";
}

/**
 * @param {PageContext} context
 * @param {Result<"get_recon_status">} run
 * @param {HTMLElement} actionErrors
 */
function runDetails(context, run, actionErrors) {
  const caption = h(
    "p",
    "caption",
    `By ${formatActor(run.started_by)}`,
    run.started_at && [", ", relativeTime(run.started_at), ` · ${formatDuration(run.seconds)}`],
    run.version !== null && ` · version ${run.version}`,
  );
  const body = [
    caption,
    run.message && h("p", "notice warn", icon("alert"), h("span", "sentence-case", withoutToolAdvice(run.message))),
    pendingRemovalsNotice(context, run.run, run.coverage),
    run.retests && retestTable(context, run.retests),
    run.stages.length > 0 && h("div", "dense", table(STAGE_COLUMNS, run.stages)),
  ];
  const controls = context.hasPermission("recon:scan") && runControls(context, run, actionErrors);
  const runCard = card([runTitle(run), " ", badge(run.state)], body, controls);
  if (isActive(run)) return runCard;
  return h("div", "two-columns", runCard, card("Coverage gaps", coverageGaps(run.coverage)));
}

/** @param {Stage} stage */
function progressBar({ stage, tasks, done, status }) {
  // A stage that succeeded with nothing to do gets a full bar.
  const value = tasks === 0 && status === "success" ? 1 : done;
  return h("progress", { class: status, max: tasks || 1, value, "aria-label": labelFor(stage) });
}

/** @param {Stage} stage */
function taskCounts({ done, tasks, failed }) {
  return [`${formatNumber(done)} of ${formatNumber(tasks)}`, failed > 0 && `, ${formatNumber(failed)} failed`];
}

/**
 * @param {PageContext} context
 * @param {NonNullable<Run["retests"]>} retests
 */
function retestTable(context, retests) {
  /** @type {Column<(typeof retests)[number]>[]} */
  const columns = [
    {
      title: "Finding",
      cell: ({ finding }) => link(context, ["finding", { id: finding }], finding, { class: "mono" }),
    },
    { title: "Result", cell: ({ verdict }) => badge(verdict) },
    { title: "Reason", cell: ({ reason }) => h("span", "sentence-case", reason), className: "wide" },
  ];
  return table(columns, retests);
}

/**
 * @param {PageContext} context
 * @param {Run} run
 * @param {HTMLElement} actionErrors
 */
function runControls(context, run, actionErrors) {
  /**
   * @param {"pause_recon" | "resume_recon"} operation
   * @param {string} message
   */
  async function control(operation, message) {
    try {
      await context.call(operation, { run: run.run });
      await context.refresh(message);
    } catch (error) {
      setChildren(actionErrors, errorNotice(error));
    }
  }
  const canResume = run.state === "paused" || run.cause === "needs_review";
  // Pause and Resume share a key, so that the keyboard focus passes from one to the other.
  const props = { "data-key": "pause" };
  return h(
    "div",
    "actions",
    run.state === "running" &&
      button([icon("pause"), "Pause"], () => control("pause_recon", "Pausing the run."), props),
    canResume && button([icon("play"), "Resume"], () => control("resume_recon", "Run resumed."), props),
    isActive(run) && button([icon("stop"), "Stop"], () => openStopDialog(context, run.run)),
  );
}

/**
 * @param {PageContext} context
 * @param {string} runId
 */
function openStopDialog(context, runId) {
  const fields = h("p", {}, "The results so far are kept, and no asset is removed. A stopped run cannot be resumed.");
  openFormDialog(context, { title: "Stop this run?", fields, submitLabel: "Stop", isDestructive: true }, async () => {
    await context.call("stop_recon", { run: runId });
    return "Stopping the run.";
  });
}

/**
 * @param {PageContext} context
 * @param {Run[]} runs
 */
function runTable(context, runs) {
  /** @param {Run} run */
  const runLink = (run) =>
    link(context, ["runs", { run: run.run }], runTitle(run), { class: "item-title", "data-key": run.run });
  const secondary = "hide-narrow text-secondary";
  /** @type {Column<Run>[]} */
  const columns = [
    { title: "Run", cell: runLink, className: "wide" },
    { title: "State", cell: (run) => badge(run.state) },
    { title: "Version", cell: (run) => run.version, className: "hide-narrow align-right" },
    { title: "By", cell: (run) => formatActor(run.started_by), className: secondary },
    { title: "Duration", cell: (run) => formatDuration(run.seconds), className: `${secondary} align-right` },
    { title: "Started", cell: (run) => relativeTime(run.started_at), className: secondary },
  ];
  return table(columns, runs);
}
