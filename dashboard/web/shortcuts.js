// Keyboard shortcuts: `/` focuses the search box, and `j` and `k` focus the next and the previous row.

/** Inside these elements, the keys keep their usual meaning. */
const TEXT_ENTRY = "dialog, select, textarea, input:not([type=checkbox], [type=radio])";

/** @param {KeyboardEvent} event */
export function handleShortcut(event) {
  if (event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.target instanceof Element && event.target.closest(TEXT_ENTRY)) return;

  const target = shortcutTarget(event.key);
  if (target instanceof HTMLElement) {
    event.preventDefault();
    target.focus();
  }
}

/** @param {string} key */
function shortcutTarget(key) {
  if (key === "/") return document.querySelector("main [type=search]");
  if (key !== "j" && key !== "k") return null;

  const rows = [...document.querySelectorAll("main :is(a.item-title, .graph-node)")];
  const current = rows.findIndex((row) => (row.closest("tr") ?? row).contains(document.activeElement));
  return key === "j" ? rows[current + 1] : rows[current - 1];
}
