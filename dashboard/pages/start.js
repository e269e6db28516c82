// Starts a full run, after showing what it would do.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { everything } from "../lib/table.js";
import { button, facts, failure, later, region } from "../lib/widgets.js";
import { counted, duration, figure } from "../lib/words.js";
import { ask, checkbox, field, select } from "../web/forms.js";

/** @param {Context} context */
export function startButton(context) {
  return (
    context.may("recon:scan") &&
    button([icon("play"), "Start a run"], () => askStart(context), { class: "button primary" })
  );
}

/** @param {Context} context */
function askStart(context) {
  const outlook = region();
  /** @param {string} preset */
  const foresee = (preset) =>
    outlook.load(async () => {
      const {
        refusals,
        groups,
        group_count: count,
        estimate,
      } = await context.call("preflight", { preset: preset || undefined });
      const roots =
        groups.map(({ root }) => root).join(", ") + (count > groups.length ? `, of ${figure(count)} in all` : "");
      const effort = `${duration(estimate.seconds)}, ${counted(estimate.requests, ["request"])}`;
      return [
        count > 0 &&
          facts([
            ["Scans", roots],
            ["First estimate", effort],
          ]),
        refusals.map((refusal) => failure(refusal.replace(/^\w+: /, ""))),
      ];
    });
  const presets = later(async () => {
    const names = (await everything((paging) => context.call("list_presets", paging))).map(({ name }) => [name, name]);
    return field(
      "Preset",
      select({ name: "preset", onchange: (event) => foresee(event.target.value) }, [
        ["", "The project's settings"],
        ...names,
      ]),
    );
  });
  foresee("");
  const fields = [
    h("p", "quiet", "It sends requests to what the scope has approved."),
    presets,
    outlook.element,
    checkbox("Queue it if it cannot start now", { name: "queue" }),
  ];
  ask(context, { title: "Start a run", fields, action: "Start" }, async ({ text }) => {
    const { state } = await context.call("start_recon", {
      preset: text("preset") || undefined,
      queue: Boolean(text("queue")),
    });
    history.pushState(null, "", context.href("runs"));
    return state === "queued" ? "The run is queued." : "The run has started.";
  });
}
