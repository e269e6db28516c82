// The parts that most pages share: the page header, a filter bar whose state is kept in the URL, and row selection.

import { h } from "../lib/dom.js";
import { icon } from "../lib/icons.js";
import { asyncPanel } from "../lib/widgets.js";

const SEARCH_DEBOUNCE_MS = 250;

/**
 * @param {string} title
 * @param {Child} [subtitle]
 * @param {Child} [actions]
 */
export function pageHeader(title, subtitle, actions) {
  // The router focuses the heading after a navigation, which needs the tabindex.
  const titles = h("div", {}, h("h1", { tabindex: -1 }, title), h("p", "caption", subtitle));
  return h("header", "page-header", titles, h("div", "actions", actions));
}

/**
 * @param {PageContext} context
 * @param {string} name
 * @param {string} label
 * @param {Props} [props] With `data-search-on-enter`, the box does not search while the user types.
 */
export function searchBox({ query }, name, label, props) {
  const input = h("input", {
    type: "search",
    name,
    value: query.get(name),
    placeholder: label,
    maxlength: 300,
    autocomplete: "off",
    "aria-label": label,
    "aria-keyshortcuts": "/",
    ...props,
  });
  return h("div", "search", icon("search"), input);
}

/**
 * Creates a card with a filter bar above its results. A change of filter reloads the results and updates the URL.
 * @param {PageContext} context
 * @param {string} page
 * @param {Child} controls
 * @param {(filters: Record<string, any>) => Promise<Child>} renderResults It receives only the filters that are set.
 */
export async function filterableCard(context, page, controls, renderResults) {
  const results = asyncPanel();
  const filterBar = h("form", { class: "filters", role: "search", oninput: onChange, onsubmit: onChange }, controls);
  let debounceTimer = 0;

  function activeFilters() {
    /** @type {Record<string, string>} */
    const filters = {};
    for (const [name, value] of new FormData(filterBar)) {
      const text = String(value).trim();
      if (text) filters[name] = text;
    }
    return filters;
  }

  function applyFilters() {
    if (context.signal.aborted) return;
    history.replaceState(null, "", context.href(page, activeFilters()));
    results.load(() => renderResults(activeFilters()));
  }

  /** @param {Event} event */
  function onChange(event) {
    event.preventDefault();
    clearTimeout(debounceTimer);
    const control = /** @type {HTMLInputElement} */ (event.target);
    const isTyping = control.type === "search" && control.value !== "";
    if (!isTyping) {
      applyFilters();
    } else if (!control.hasAttribute("data-search-on-enter")) {
      debounceTimer = setTimeout(applyFilters, SEARCH_DEBOUNCE_MS);
    }
  }

  await results.load(() => renderResults(activeFilters()));
  return h("section", "card", filterBar, results.element);
}

/**
 * Creates a table column of checkboxes, with a "select all" checkbox in its header.
 * @template T
 * @param {(item: T) => string} describe It names a row for screen readers.
 * @param {HTMLButtonElement[]} bulkButtons These are disabled while no row is selected.
 */
export function rowSelection(describe, bulkButtons) {
  /** @type {Map<HTMLInputElement, T>} */
  const itemsByCheckbox = new Map();
  const selectAll = h("input", { type: "checkbox", "aria-label": "Select all visible rows", onchange: toggleAll });

  function selectedItems() {
    return [...itemsByCheckbox].filter(([box]) => box.checked).map(([, item]) => item);
  }

  function updateControls() {
    const count = selectedItems().length;
    for (const button of bulkButtons) button.disabled = count === 0;
    selectAll.checked = count > 0 && count === itemsByCheckbox.size;
    selectAll.indeterminate = count > 0 && count < itemsByCheckbox.size;
  }

  function toggleAll() {
    for (const box of itemsByCheckbox.keys()) box.checked = selectAll.checked;
    updateControls();
  }

  /** @param {T} item */
  function cell(item) {
    const box = h("input", { type: "checkbox", "aria-label": `Select ${describe(item)}`, onchange: updateControls });
    itemsByCheckbox.set(box, item);
    return box;
  }

  updateControls();
  return { selectedItems, column: { title: selectAll, cell, className: "select-cell" } };
}
