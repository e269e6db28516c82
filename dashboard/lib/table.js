// Tables, and lists that come a page at a time.

import { fill, h } from "./dom.js";
import { button, failure } from "./widgets.js";
import { figure } from "./words.js";

const EASILY_COUNTED = 10;

/**
 * @template T
 * @param {(Column<T> | false)[]} wanted
 * @returns {{ element: HTMLElement, add: (items: T[]) => void }}
 */
export function growingTable(wanted) {
  const columns = wanted.filter((column) => column !== false);
  const head = h(
    "tr",
    {},
    columns.map(({ title, kind }) => h("th", { scope: "col", class: kind }, title)),
  );
  const body = h("tbody");
  /** @param {T} item */
  const row = (item) =>
    h(
      "tr",
      {},
      columns.map(({ cell, kind }) => h("td", { class: kind }, cell(item))),
    );
  const element = h("div", "table", h("table", {}, h("thead", {}, head), body));
  return { element, add: (items) => body.append(...items.map(row)) };
}

/**
 * @template T
 * @param {(Column<T> | false)[]} columns
 * @param {T[]} items
 */
export function table(columns, items) {
  const { element, add } = growingTable(columns);
  add(items);
  return element;
}

/**
 * @template T
 * @param {{ element: HTMLElement, add: (items: T[]) => void }} list
 * @param {Paged<T>} first
 * @param {(cursor: string) => Promise<Paged<T>>} fetchPage
 */
export function paged({ element, add }, first, fetchPage) {
  const footer = h("footer", "paging");
  let shown = 0;
  /** @param {Paged<T>} page */
  const take = ({ items, total, total_is_lower_bound: isLowerBound, next_cursor: cursor }) => {
    add(items);
    shown += items.length;
    let isAsked = false;
    const more = async () => {
      if (isAsked || !cursor) return;
      isAsked = true;
      await fetchPage(cursor).then(take, (error) => footer.append(failure(error)));
      isAsked = false;
    };
    const count = `${figure(shown)} of ${isLowerBound ? "at least " : ""}${figure(total)}`;
    fill(footer, h("span", {}, count), cursor && button("Show more", more));
  };
  take(first);
  return first.next_cursor || first.total > EASILY_COUNTED ? [element, footer] : [element];
}

/**
 * Every item of a list that is known to be short.
 * @template T
 * @param {(paging: { limit: number, cursor?: string }) => Promise<Paged<T>>} fetchPage
 */
export async function everything(fetchPage) {
  let page = await fetchPage({ limit: 200 });
  const items = page.items;
  while (page.next_cursor) {
    page = await fetchPage({ limit: 200, cursor: page.next_cursor });
    items.push(...page.items);
  }
  return items;
}
