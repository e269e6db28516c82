// The small parts of which views are made.

import { fill, h } from "./dom.js";
import { icon } from "./icons.js";
import { fromNow, phrase, plain } from "./words.js";

/** @import { Icon } from "./icons.js" */

/** @type {Record<string, string[]>} The states that stand out, by their tone. */
const TONES = {
  good: ["fixed", "completed", "success", "approved"],
  bad: ["failed", "timeout", "rejected", "reopened", "still_there"],
  warn: ["pending", "paused", "partial", "retest_required", "stale", "stopped", "could_not_tell"],
  accent: ["running", "confirmed"],
};

/**
 * @param {Child} title
 * @param {Child} body
 * @param {Child} [aside] Beside the title.
 */
export function card(title, body, aside) {
  return h("section", "card", h("header", {}, h("h2", {}, title), aside), body);
}

/**
 * Says why there is nothing to show.
 * @param {Icon} drawing
 * @param {string} title
 * @param {Child} advice
 * @param {Child} [action]
 */
export function blank(drawing, title, advice, action) {
  return h("div", "blank", icon(drawing), h("strong", {}, title), h("p", {}, advice), action);
}

/** @param {string} text The server's, with `code` between backticks. */
export function withCode(text) {
  return text.split("`").map((part, at) => (at % 2 ? h("code", {}, part) : part));
}

/** @param {unknown} error */
export function failure(error) {
  const message = error instanceof Error ? error.message : String(error);
  return h("p", { class: "notice bad", role: "alert" }, icon("alert"), h("span", "sentence", withCode(message)));
}

/**
 * @param {string} word A state or a severity.
 * @param {string} [tone]
 */
export function badge(word, tone = Object.keys(TONES).find((tone) => TONES[tone].includes(word))) {
  return h("span", `badge ${tone ?? "plain"}`, phrase(word));
}

/**
 * @param {Child} label
 * @param {() => unknown} onclick
 * @param {Props} [props]
 */
export function button(label, onclick, props) {
  const key = [label].flat().find((part) => typeof part === "string");
  return h("button", { type: "button", class: "button", "data-key": key, onclick, ...props }, label);
}

/**
 * A link to a page of the dashboard, where there is one to go to.
 * @param {Source} source
 * @param {[string, Query?]} place
 * @param {Child} label
 * @param {Props} [props]
 */
export function link(source, place, label, props) {
  return source.href ? h("a", { href: source.href(...place), ...props }, label) : h("span", props, label);
}

/**
 * Buttons that choose what a panel shows, at first the first of the views.
 * @param {Record<string, () => Child>} views By their labels.
 * @returns {[HTMLElement, HTMLElement]} The buttons and the panel.
 */
export function tabbed(views) {
  const [tabs, panel] = [h("div", "tabs"), h("div", "pile")];
  /** @param {string} shown */
  const show = (shown) => {
    fill(
      tabs,
      Object.keys(views).map((name) =>
        button(name, () => show(name), { class: "tab", "aria-pressed": `${name === shown}` }),
      ),
    );
    fill(panel, views[shown]());
  };
  show(Object.keys(views)[0]);
  return [tabs, panel];
}

/** @param {string | null | undefined} time */
export function when(time) {
  return time ? h("time", { datetime: time, title: new Date(time).toLocaleString() }, fromNow(time)) : "";
}

/** @param {[string, Child][]} rows Those without a value are left out. */
export function facts(rows) {
  const known = rows.filter(([, value]) => value === 0 || (Array.isArray(value) ? value.length : value));
  return h(
    "dl",
    "facts",
    known.map(([name, value]) => [h("dt", {}, name), h("dd", {}, value)]),
  );
}

/**
 * What a target sent, with a line for each member of a list or an object.
 * @param {Record<string, unknown>} fields
 */
export function dataFacts(fields) {
  /** @type {(value: unknown) => string[]} */
  const lines = (value) => {
    if (Array.isArray(value)) return value.map(plain);
    if (value && typeof value === "object") return Object.entries(value).map(([name, it]) => `${name}: ${plain(it)}`);
    return [plain(value)].filter(Boolean);
  };
  return facts(
    Object.entries(fields).map(([name, it]) => [phrase(name), lines(it).map((line) => h("div", "data", line))]),
  );
}

/**
 * A region that shows what a job gives, or its failure. Of jobs that overlap, the last one counts.
 * @param {string} [kind]
 */
export function region(kind = "") {
  const element = h("div", `region ${kind}`);
  let latest = 0;
  /** @param {() => Promise<Child>} job */
  const load = async (job) => {
    const turn = ++latest;
    element.ariaBusy = "true";
    const content = await job().catch(failure);
    if (turn !== latest) return;
    fill(element, content);
    element.ariaBusy = null;
  };
  return { element, load };
}

/** @param {() => Promise<Child>} job What the rest of a page need not wait for. */
export function later(job) {
  const { element, load } = region();
  load(job);
  return element;
}
