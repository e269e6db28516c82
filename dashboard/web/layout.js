// What most pages have: a heading, filters that live in the address, and rows that can be picked.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { region } from "../lib/widgets.js";

const TYPING_PAUSE_MS = 250;

/**
 * @param {string} title
 * @param {Child} [subtitle]
 * @param {Child} [actions]
 */
export function heading(title, subtitle, actions) {
  return h(
    "header",
    "heading",
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", "sub", subtitle)),
    h("div", "actions", actions),
  );
}

/**
 * @param {Context} context
 * @param {string} name
 * @param {string} label
 * @param {Props} [more] With `data-whole`, half of a word is not searched for.
 */
export function searchBox({ query }, name, label, more) {
  const props = {
    type: "search",
    name,
    value: query.get(name),
    placeholder: label,
    "aria-label": label,
    maxlength: 300,
  };
  return h(
    "div",
    "search",
    icon("search"),
    h("input", { ...props, ...more, autocomplete: "off", "aria-keyshortcuts": "/" }),
  );
}

/**
 * A card with a bar of filters, and the results for them.
 * @param {Context} context
 * @param {string} page
 * @param {Child} controls
 * @param {(filters: Record<string, any>) => Promise<Child>} results Gets the filters that are set.
 */
export async function filtered(context, page, controls, results) {
  const { element, load } = region();
  const chosen = () =>
    Object.fromEntries(
      [...new FormData(bar)].map(([name, value]) => [name, `${value}`.trim()]).filter(([, value]) => value),
    );
  let timer = 0;
  const apply = () => {
    if (context.signal.aborted) return;
    history.replaceState(null, "", context.href(page, chosen()));
    load(() => results(chosen()));
  };
  /** @param {Event} event */
  const oninput = (event) => {
    event.preventDefault();
    clearTimeout(timer);
    const box = /** @type {HTMLInputElement} */ (event.target);
    if (box.type !== "search" || !box.value) apply();
    else if (!box.hasAttribute("data-whole")) timer = setTimeout(apply, TYPING_PAUSE_MS);
  };
  const bar = h("form", { class: "filters", role: "search", oninput, onsubmit: oninput }, controls);
  await load(() => results(chosen()));
  return h("section", "card", bar, element);
}

/**
 * A column of checkboxes. Its buttons work only while a row is picked.
 * @template T
 * @param {(item: T) => string} describe
 * @param {HTMLButtonElement[]} buttons
 */
export function picker(describe, buttons) {
  /** @type {Map<HTMLInputElement, T>} */
  const boxes = new Map();
  const picked = () => [...boxes].filter(([box]) => box.checked).map(([, item]) => item);
  const onchange = () => {
    const count = picked().length;
    for (const button of buttons) button.disabled = !count;
    [all.checked, all.indeterminate] = [count > 0 && count === boxes.size, count > 0 && count < boxes.size];
  };
  const pickAll = () => {
    for (const box of boxes.keys()) box.checked = all.checked;
    onchange();
  };
  const all = h("input", { type: "checkbox", "aria-label": "Select all that are shown", onchange: pickAll });
  /** @param {T} item */
  const cell = (item) => {
    const box = h("input", { type: "checkbox", "aria-label": `Select ${describe(item)}`, onchange });
    boxes.set(box, item);
    return box;
  };
  onchange();
  return { picked, column: { title: all, cell, kind: "pick" } };
}
