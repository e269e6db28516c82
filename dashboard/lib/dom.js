// Makes elements. A string is always text: nothing in the dashboard parses HTML.

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Props} [props] Classes, or else attributes, `on…` listeners and `--…` style properties.
 * @param {Child[]} children
 */
export function h(tag, props = {}, ...children) {
  return dress(document.createElement(tag), props, children);
}

/**
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} props
 * @param {Child[]} children
 */
export function svg(tag, props, ...children) {
  return dress(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Replaces what an element holds. The keyboard's focus passes to the control of the same `data-key`, or else to the
 * element itself.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function fill(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...nodesOf(children));
  if (!focused || focused.isConnected) return;
  const heir = element.querySelector(`[data-key="${CSS.escape(focused.getAttribute("data-key") ?? "")}"]`);
  if (!heir) element.tabIndex = -1;
  (heir instanceof HTMLElement ? heir : element).focus({ preventScroll: true });
}

/**
 * @template {HTMLElement | SVGElement} Made
 * @param {Made} element
 * @param {string | Props} props
 * @param {Child[]} children
 */
function dress(element, props, children) {
  for (const [name, value] of Object.entries(typeof props === "string" ? { class: props } : props)) {
    if (value === undefined || value === null || value === false) continue;
    if (typeof value === "function") element.addEventListener(name.slice(2), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...nodesOf(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function nodesOf(child) {
  if (Array.isArray(child)) return child.flatMap(nodesOf);
  if (child === undefined || child === null || child === false) return [];
  return [child instanceof Node ? child : String(child)];
}
