// The small UI components that every page uses: cards, badges, buttons, links, tabs, notices and loading panels.

import { h, setChildren } from "./dom.js";
import { formatRelativeTime, formatValue, labelFor } from "./format.js";
import { icon } from "./icons.js";

/** @import { Icon } from "./icons.js" */

/** @type {Record<string, string[]>} A tone is a CSS class that sets a colour. Other states get the neutral one. */
const STATES_BY_TONE = {
  good: ["fixed", "completed", "success", "approved"],
  bad: ["failed", "timeout", "rejected", "reopened", "still_there"],
  warn: ["pending", "paused", "partial", "retest_required", "stale", "stopped", "could_not_tell"],
  accent: ["running", "confirmed"],
};

/**
 * @param {Child} title
 * @param {Child} body
 * @param {Child} [aside] This is shown to the right of the title.
 */
export function card(title, body, aside) {
  return h("section", "card", h("header", {}, h("h2", {}, title), aside), body);
}

/**
 * Explains why a list or a page has nothing to show.
 * @param {Icon} iconName
 * @param {string} title
 * @param {Child} description
 * @param {Child} [action]
 */
export function emptyState(iconName, title, description, action) {
  return h("div", "empty-state", icon(iconName), h("strong", {}, title), h("p", {}, description), action);
}

/**
 * Renders text from the server, in which backticks mark inline code.
 * @param {string} text
 */
export function withInlineCode(text) {
  return text.split("`").map((part, index) => (index % 2 === 1 ? h("code", {}, part) : part));
}

/** @param {unknown} error */
export function errorNotice(error) {
  const message = error instanceof Error ? error.message : String(error);
  const text = h("span", "sentence-case", withInlineCode(message));
  return h("p", { class: "notice bad", role: "alert" }, icon("alert"), text);
}

/**
 * @param {string} value A state or a severity, as the API spells it.
 * @param {string} [tone]
 */
export function badge(value, tone) {
  tone ??= Object.keys(STATES_BY_TONE).find((name) => STATES_BY_TONE[name].includes(value));
  return h("span", `badge ${tone ?? "neutral"}`, labelFor(value));
}

/**
 * @param {Child} label
 * @param {() => unknown} onclick
 * @param {Props} [props]
 */
export function button(label, onclick, props) {
  // The label's text is the key by which `setChildren` restores the focus.
  const key = [label].flat().find((part) => typeof part === "string");
  return h("button", { type: "button", class: "button", "data-key": key, onclick, ...props }, label);
}

/**
 * Links to a page of the dashboard. The MCP App has no pages, so there the label is plain text.
 * @param {DataSource} source
 * @param {[page: string, query?: QueryParams]} target
 * @param {Child} label
 * @param {Props} [props]
 */
export function link(source, target, label, props) {
  if (!source.href) return h("span", props, label);
  return h("a", { href: source.href(...target), ...props }, label);
}

/**
 * Creates a tab bar and its panel, with the first tab selected.
 * @param {Record<string, () => Child>} views Each key is the label of a tab.
 * @returns {[tabBar: HTMLElement, panel: HTMLElement]}
 */
export function tabs(views) {
  const tabBar = h("div", "tabs");
  const panel = h("div", "stack");
  const names = Object.keys(views);

  /** @param {string} selected */
  function selectTab(selected) {
    const buttons = names.map((name) =>
      button(name, () => selectTab(name), { class: "tab", "aria-pressed": String(name === selected) }),
    );
    setChildren(tabBar, buttons);
    setChildren(panel, views[selected]());
  }
  selectTab(names[0]);
  return [tabBar, panel];
}

/**
 * Shows a time as, for example, "3 hours ago", with the exact time in a tooltip.
 * @param {string | null | undefined} time
 */
export function relativeTime(time) {
  if (!time) return "";
  return h("time", { datetime: time, title: new Date(time).toLocaleString() }, formatRelativeTime(time));
}

/** @param {[name: string, value: Child][]} rows A row with an empty value is omitted. Zero is not empty. */
export function descriptionList(rows) {
  const list = h("dl", "description-list");
  for (const [name, value] of rows) {
    const hasValue = Array.isArray(value) ? value.length > 0 : Boolean(value) || value === 0;
    if (hasValue) list.append(h("dt", {}, name), h("dd", {}, value));
  }
  return list;
}

/**
 * Lists an asset's attributes or a finding's evidence. Each item of an array or an object gets its own line.
 * @param {Record<string, unknown>} attributes
 */
export function attributeList(attributes) {
  return descriptionList(
    Object.entries(attributes).map(([name, value]) => {
      const lines = attributeLines(value).map((line) => h("div", "mono", line));
      return [labelFor(name), lines];
    }),
  );
}

/** @param {unknown} value */
function attributeLines(value) {
  if (Array.isArray(value)) return value.map(formatValue);
  if (value && typeof value === "object") {
    return Object.entries(value).map(([name, item]) => `${name}: ${formatValue(item)}`);
  }
  const text = formatValue(value);
  return text ? [text] : [];
}

/**
 * Creates a panel whose `load` shows the result of an async function, or its error. When loads overlap, only the latest
 * is shown, so a slow response cannot overwrite a newer one.
 * @param {string} [className]
 */
export function asyncPanel(className = "") {
  const element = h("div", `async-panel ${className}`);
  let latestLoadId = 0;

  /** @param {() => Promise<Child>} render */
  async function load(render) {
    const loadId = ++latestLoadId;
    element.ariaBusy = "true";
    const content = await render().catch(errorNotice);
    if (loadId !== latestLoadId) return;
    setChildren(element, content);
    element.ariaBusy = null;
  }
  return { element, load };
}

/**
 * Returns a placeholder at once and fills it later, so that the rest of the page need not wait.
 * @param {() => Promise<Child>} render
 */
export function deferred(render) {
  const { element, load } = asyncPanel();
  load(render);
  return element;
}
