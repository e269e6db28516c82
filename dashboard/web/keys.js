// `/` goes to the search, and `j` and `k` go from row to row.

/** @param {KeyboardEvent} event */
export function onKey(event) {
  const { key, target, ctrlKey, metaKey, altKey } = event;
  const isTaken =
    target instanceof Element && target.closest("dialog, select, textarea, input:not([type=checkbox], [type=radio])");
  if (isTaken || ctrlKey || metaKey || altKey) return;
  const rows = [...document.querySelectorAll("main :is(a.lead, .twig)")];
  const at = rows.findIndex((row) => (row.closest("tr") ?? row).contains(document.activeElement));
  const next = { "/": document.querySelector("main [type=search]"), j: rows[at + 1], k: rows[at - 1] }[key];
  if (!(next instanceof HTMLElement)) return;
  event.preventDefault();
  next.focus();
}
