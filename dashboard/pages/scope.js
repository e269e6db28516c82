// What may be touched, what never may, and what waits for an admin.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { growingTable, paged, table } from "../lib/table.js";
import { badge, blank, button, card, facts } from "../lib/widgets.js";
import { actor, counted, phrase, plain } from "../lib/words.js";
import { ask, field } from "../web/forms.js";
import { heading, picker } from "../web/layout.js";
import { session } from "../web/session.js";

/** @typedef {Result<"get_project">["items"][number]} Entry */

/** @type {Column<Entry>} */
const ENTRY = {
  title: "Entry",
  cell: ({ entry, type, cancelled_by: exclusion, covered_by: wider }) => [
    h("span", "lead", entry),
    h("div", "sub", phrase(type)),
    exclusion && h("div", "sub", icon("alert"), ` Not scanned, since ${exclusion} is excluded`),
    wider && h("div", "sub", icon("alert"), ` Still scanned, since ${wider} is approved`),
  ],
  kind: "wide",
};

/** @param {Context} context */
export async function scopePage(context) {
  /** @param {string} [cursor] */
  const fetchPage = (cursor) => context.call("get_project", { limit: 200, cursor });
  const project = await fetchPage();
  const mayAsk = context.may("project:rescope");
  const pending = project.items.filter(({ state }) => state === "pending");
  const rest = { ...project, items: project.items.slice(pending.length), total: project.total - pending.length };
  /** @type {(Column<Entry> | false)[]} */
  const columns = [
    ENTRY,
    { title: "State", cell: ({ state, type }) => (type === "exclusion" ? badge("excluded") : badge(state)) },
    { title: "Decided by", cell: (entry) => actor(entry.decided_by ?? ""), kind: "minor quiet" },
    mayAsk && { title: h("span", "unseen", "Action"), cell: (entry) => undoButton(context, entry), kind: "number" },
  ];
  const entries = rest.total
    ? paged(growingTable(columns), rest, fetchPage)
    : blank("scope", "Nothing is approved", "Add the names and addresses that you are authorised to assess.");
  const actions = [
    button("Exclude", () => askEntries(context, "exclude")),
    button([icon("plus"), "Add entries"], () => askEntries(context, "add"), { class: "button primary" }),
  ];
  return [
    heading("Scope", "Only approved entries are touched, and an exclusion always wins", mayAsk && actions),
    h(
      "div",
      "split",
      h(
        "div",
        "pile",
        pending.length > 0 && waiting(context, pending, project.approve_command),
        card("Entries and exclusions", entries),
      ),
      card("Rules of engagement", rules(project)),
    ),
  ];
}

/** @param {Result<"get_project">} project */
function rules({ rules, preset, schedules }) {
  return facts([
    ["Rate ceiling", rules.max_rate ? `${rules.max_rate} a second` : "None"],
    ["Time window", plain(rules.window) || "Any time"],
    ["Preset", preset],
    ["Intrusive checks", rules.intrusive_checks ? "Allowed" : "Off"],
    ["Scanners", plain(rules.scanners)],
    ["Private networks", plain(rules.reachable_nets)],
    [
      "Schedules",
      schedules.map(({ next_at: next, paused }) =>
        h("div", {}, paused ?? `Next on ${new Date(next).toLocaleString()}`),
      ),
    ],
  ]);
}

/**
 * @param {Context} context
 * @param {Entry[]} pending
 * @param {string | null} command
 */
function waiting(context, pending, command) {
  const title = ["Waiting for approval ", h("span", "badge warn", pending.length)];
  if (context.me.role !== "admin" || !session()?.gavePassword) {
    const how = h(
      "p",
      "sub",
      "An admin decides here, after signing in with a password. The operator can also run ",
      h("code", {}, command),
    );
    return card(title, [table([ENTRY], pending), context.may("project:rescope") && how]);
  }
  /** @type {HTMLButtonElement[]} */
  const buttons = [
    button("Reject", () => askDecision(context, picked(), "rejected")),
    button("Approve", () => askDecision(context, picked(), "approved"), { class: "button primary" }),
  ];
  const { picked, column } = picker((/** @type {Entry} */ { entry }) => entry, buttons);
  return card(title, table([column, ENTRY], pending), h("div", "actions", buttons));
}

/**
 * @param {Context} context
 * @param {Entry[]} picked
 * @param {"approved" | "rejected"} state
 */
function askDecision(context, picked, state) {
  const entries = picked.map(({ entry }) => entry);
  const [action, warning] =
    state === "approved"
      ? ["Approve", "Runs will act on this. Approve only what you are authorised to assess."]
      : ["Reject", "Asking for it again will not undo this."];
  const fields = [
    h(
      "ul",
      "listed data",
      entries.map((entry) => h("li", {}, entry)),
    ),
    h("p", "quiet", warning),
  ];
  ask(
    context,
    { title: `${action} ${counted(entries.length, ["request"])}?`, fields, action, isGrave: state === "rejected" },
    async () => {
      const { warnings = [] } = await context.call("decide_scope", { entries, state });
      return [`${counted(entries.length, ["request is", "requests are"])} ${state}.`, ...warnings.slice(0, 1)].join(
        " ",
      );
    },
  );
}

/**
 * @param {Context} context
 * @param {"add" | "exclude"} change
 */
function askEntries(context, change) {
  const [action, hint, message] =
    change === "add"
      ? [
          "Add",
          "Names, *.wildcards, URLs, addresses or ranges, one a line. Each waits for approval.",
          "They wait for approval.",
        ]
      : [
          "Exclude",
          "Names, addresses, port:22 or /path, one a line. It acts at once, on a run under way too.",
          "They are excluded.",
        ];
  const fields = field(
    "Entries",
    h("textarea", { name: "entries", rows: 5, required: true, spellcheck: "false" }),
    hint,
  );
  ask(context, { title: `${action} entries`, fields, action }, async ({ text }) => {
    const { pending } = await context.call("update_scope", { [change]: [text("entries")] });
    return change === "add" && !pending ? "They were decided before." : message;
  });
}

/**
 * @param {Context} context
 * @param {Entry} row
 */
function undoButton(context, { entry, type, state, decided_by: by, covered_by: wider }) {
  if (wider) return excludeButton(context, entry, wider);
  if (state !== "approved" || by === "organisation") return null;
  const [action, change, effect, message] =
    type === "exclusion"
      ? ["Lift", "lift", "stays excluded until an admin approves.", "The request waits for approval."]
      : [
          "Withdraw",
          "remove",
          "leaves the scope at once, and needs a new approval to come back.",
          "The entry is withdrawn.",
        ];
  const fields = h("p", {}, h("code", {}, entry), ` ${effect}`);
  const undo = () =>
    ask(context, { title: `${action} this ${type === "exclusion" ? type : "entry"}?`, fields, action }, async () => {
      await context.call("update_scope", { [change]: [entry] });
      return message;
    });
  return button(action, undo, { class: "button small", "aria-label": `${action} ${entry}` });
}

/**
 * @param {Context} context
 * @param {string} entry A rejected one.
 * @param {string} wider The approved entry that covers it.
 */
function excludeButton(context, entry, wider) {
  const fields = h(
    "p",
    {},
    h("code", {}, entry),
    " is scanned as a part of ",
    h("code", {}, wider),
    " until it is excluded.",
  );
  const exclude = () =>
    ask(context, { title: "Exclude this entry?", fields, action: "Exclude" }, async () => {
      await context.call("update_scope", { exclude: [entry] });
      return "It is excluded.";
    });
  return button("Exclude", exclude, { class: "button small", "aria-label": `Exclude ${entry}` });
}
