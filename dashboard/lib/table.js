// Tables, and cursor pagination for tables and other lists.

import { h, setChildren } from "./dom.js";
import { formatNumber } from "./format.js";
import { button, errorNotice } from "./widgets.js";

/**
 * @template T
 * @typedef {{ element: HTMLElement, add: (items: T[]) => void }} AppendableList
 */

/** A list this short gets no footer, because its length is plain to see. */
const MAX_ITEMS_WITHOUT_FOOTER = 10;

/**
 * Creates an empty table to which rows can be added.
 * @template T
 * @param {(Column<T> | false)[]} optionalColumns A caller can pass `false` for a column that it wants to omit.
 * @returns {AppendableList<T>}
 */
export function appendableTable(optionalColumns) {
  const columns = optionalColumns.filter((column) => column !== false);
  const headers = columns.map(({ title, className }) => h("th", { scope: "col", class: className }, title));
  const body = h("tbody");
  const element = h("div", "table", h("table", {}, h("thead", {}, h("tr", {}, headers)), body));

  /** @param {T[]} items */
  function add(items) {
    for (const item of items) {
      const cells = columns.map(({ cell, className }) => h("td", { class: className }, cell(item)));
      body.append(h("tr", {}, cells));
    }
  }
  return { element, add };
}

/**
 * @template T
 * @param {(Column<T> | false)[]} columns
 * @param {T[]} items
 */
export function table(columns, items) {
  const { element, add } = appendableTable(columns);
  add(items);
  return element;
}

/**
 * Fills a list with its first page, and adds a footer with the count and a "Show more" button.
 * @template T
 * @param {AppendableList<T>} list
 * @param {Paged<T>} firstPage
 * @param {(cursor: string) => Promise<Paged<T>>} fetchPage
 */
export function paginated(list, firstPage, fetchPage) {
  const footer = h("footer", "pagination");
  let shownCount = 0;
  let isLoading = false;

  /** @param {Paged<T>} page */
  function appendPage({ items, total, total_is_lower_bound: isLowerBound, next_cursor: cursor }) {
    list.add(items);
    shownCount += items.length;
    const count = `${formatNumber(shownCount)} of ${isLowerBound ? "at least " : ""}${formatNumber(total)}`;
    setChildren(footer, h("span", {}, count), cursor && button("Show more", () => loadMore(cursor)));
  }

  /** @param {string} cursor */
  async function loadMore(cursor) {
    if (isLoading) return;
    isLoading = true;
    try {
      appendPage(await fetchPage(cursor));
    } catch (error) {
      footer.append(errorNotice(error));
    }
    isLoading = false;
  }

  appendPage(firstPage);
  const needsFooter = firstPage.next_cursor || firstPage.total > MAX_ITEMS_WITHOUT_FOOTER;
  return needsFooter ? [list.element, footer] : [list.element];
}

/**
 * Fetches every page of a list. Use it only for lists that are known to be short.
 * @template T
 * @param {(paging: { limit: number, cursor?: string }) => Promise<Paged<T>>} fetchPage
 */
export async function fetchAllPages(fetchPage) {
  let page = await fetchPage({ limit: 200 });
  const items = page.items;
  while (page.next_cursor) {
    page = await fetchPage({ limit: 200, cursor: page.next_cursor });
    items.push(...page.items);
  }
  return items;
}
