// Runs, as they go: one with its stages, and the list of the latest.

import { fill, h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { table } from "../lib/table.js";
import { badge, blank, button, card, failure, link, when } from "../lib/widgets.js";
import { actor, duration, figure, phrase } from "../lib/words.js";
import { gapList } from "../views/coverage.js";
import { ask } from "../web/forms.js";
import { heading } from "../web/layout.js";
import { heldNotice } from "./held.js";
import { startButton } from "./start.js";

const RUNS_SHOWN = 30;
const POLL_MS = { active: 1500, idle: 10_000 };

/** @param {Context} context */
export async function runsPage(context) {
  const [live, outage, trouble] = [h("div", "pile"), h("div", "trouble"), h("div", "trouble")];
  let [drawn, pause] = ["", POLL_MS.idle];
  const look = async () => {
    const { items, total } = await context.call("list_runs", { limit: RUNS_SHOWN });
    pause = items.some(isActive) ? POLL_MS.active : POLL_MS.idle;
    const state = JSON.stringify(items);
    if (state === drawn) return;
    const run = context.query.get("run") ?? (items.find(isActive) ?? items[0])?.run;
    if (run) {
      const shown = runView(context, await context.call("get_recon_status", { run }), trouble);
      fill(
        live,
        shown,
        card(
          "Latest runs",
          runTable(context, items),
          total > items.length && h("span", "sub", `${items.length} of ${figure(total)}`),
        ),
      );
    } else {
      fill(
        live,
        h("section", "card", blank("runs", "No runs yet", "A run maps the approved scope, and you can watch it here.")),
      );
    }
    drawn = state;
  };
  const poll = async () => {
    if (context.signal.aborted) return;
    if (!document.hidden)
      await look().then(
        () => fill(outage),
        (error) => fill(outage, failure(error)),
      );
    setTimeout(poll, pause);
  };
  await look();
  setTimeout(poll, pause);
  return [heading("Runs", "This page keeps itself up to date", startButton(context)), outage, trouble, live];
}

/** @param {Pick<Run, "state">} run */
function isActive({ state }) {
  return ["queued", "running", "paused"].includes(state);
}

/** @param {Run} run */
function kindOf({ stage, preset }) {
  return stage ? `Partial run: ${phrase(stage).toLowerCase()}` : `Full run${preset ? `: ${preset}` : ""}`;
}

/**
 * @param {Context} context
 * @param {Result<"get_recon_status">} run
 * @param {HTMLElement} trouble
 */
function runView(context, run, trouble) {
  /** @param {Run["stages"][number]} job */
  const progress = ({ stage, tasks, done, status }) =>
    h("progress", {
      class: status,
      max: tasks || 1,
      value: tasks || status !== "success" ? done : 1,
      "aria-label": phrase(stage),
    });
  /** @type {Column<Run["stages"][number]>[]} */
  const columns = [
    { title: "Stage", cell: ({ stage, within }) => h("span", within ? "within" : "lead", phrase(stage)) },
    { title: "Progress", cell: progress, kind: "wide" },
    {
      title: "Tasks",
      cell: ({ done, tasks, failed }) => [
        `${figure(done)} of ${figure(tasks)}`,
        failed > 0 && `, ${figure(failed)} failed`,
      ],
      kind: "minor quiet number",
    },
    { title: "Found", cell: ({ found }) => figure(found ?? 0), kind: "minor number" },
    { title: "Status", cell: ({ status }) => badge(status) },
  ];
  const body = [
    h(
      "p",
      "sub",
      `By ${actor(run.started_by)}`,
      run.started_at && [", ", when(run.started_at), ` · ${duration(run.seconds)}`],
      run.version !== null && ` · version ${run.version}`,
    ),
    run.message && h("p", "notice warn", icon("alert"), h("span", "sentence", run.message)),
    heldNotice(context, run.run, run.coverage),
    run.retests && verdictTable(context, run.retests),
    run.stages.length > 0 && h("div", "dense", table(columns, run.stages)),
  ];
  const view = card(
    [kindOf(run), " ", badge(run.state)],
    body,
    context.may("recon:scan") && controls(context, run, trouble),
  );
  return isActive(run) ? view : h("div", "split", view, card("Not covered", gapList(run.coverage)));
}

/**
 * @param {Context} context
 * @param {NonNullable<Run["retests"]>} retests
 */
function verdictTable(context, retests) {
  /** @type {Column<(typeof retests)[number]>[]} */
  const columns = [
    {
      title: "Finding",
      cell: ({ finding }) => link(context, ["finding", { id: finding }], finding, { class: "data" }),
    },
    { title: "Verdict", cell: ({ verdict }) => badge(verdict) },
    { title: "Why", cell: ({ reason }) => h("span", "sentence", reason), kind: "wide" },
  ];
  return table(columns, retests);
}

/**
 * @param {Context} context
 * @param {Run} run
 * @param {HTMLElement} trouble
 */
function controls(context, { run, state, cause }, trouble) {
  /** @type {(name: "pause_recon" | "resume_recon", message: string) => () => unknown} */
  const act = (name, message) => () =>
    context.call(name, { run }).then(
      () => context.done(message),
      (error) => fill(trouble, failure(error)),
    );
  const fields = h("p", {}, "It keeps what it has found, and removes nothing. It cannot be resumed.");
  const stop = () =>
    ask(context, { title: "Stop this run?", fields, action: "Stop", isGrave: true }, async () => {
      await context.call("stop_recon", { run });
      return "The run is told to stop.";
    });
  const key = { "data-key": "pause" };
  return h(
    "div",
    "actions",
    state === "running" && button([icon("pause"), "Pause"], act("pause_recon", "The run is told to pause."), key),
    (state === "paused" || cause === "needs_review") &&
      button([icon("play"), "Resume"], act("resume_recon", "The run goes on."), key),
    isActive({ state }) && button([icon("stop"), "Stop"], stop),
  );
}

/**
 * @param {Context} context
 * @param {Run[]} runs
 */
function runTable(context, runs) {
  /** @type {Column<Run>[]} */
  const columns = [
    {
      title: "Run",
      cell: (it) => link(context, ["runs", { run: it.run }], kindOf(it), { class: "lead", "data-key": it.run }),
      kind: "wide",
    },
    { title: "State", cell: ({ state }) => badge(state) },
    { title: "Version", cell: ({ version }) => version, kind: "minor number" },
    { title: "By", cell: (it) => actor(it.started_by), kind: "minor quiet" },
    { title: "Took", cell: ({ seconds }) => duration(seconds), kind: "minor quiet number" },
    { title: "Started", cell: (it) => when(it.started_at), kind: "minor quiet" },
  ];
  return table(columns, runs);
}
