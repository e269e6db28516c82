// Creates and updates DOM elements. Strings always become text nodes and are never parsed as HTML, so text from a
// scanned target cannot inject markup.

/**
 * Creates an HTML element, in the style of hyperscript.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {string | Props} [props] A class list, or an object of attributes, `on…` listeners and `--…` CSS variables.
 * @param {Child[]} children Arrays are flattened. `false`, `null` and `undefined` are skipped.
 */
export function h(tag, props = {}, ...children) {
  return initElement(document.createElement(tag), props, children);
}

/**
 * Creates an SVG element.
 * @template {keyof SVGElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Props} props
 * @param {Child[]} children
 */
export function svg(tag, props, ...children) {
  return initElement(document.createElementNS("http://www.w3.org/2000/svg", tag), props, children);
}

/**
 * Replaces an element's children without losing a keyboard user's place. If the focused control is removed, the focus
 * moves to the new control with the same `data-key`, or else to the element itself.
 * @param {HTMLElement} element
 * @param {Child[]} children
 */
export function setChildren(element, ...children) {
  const focused = element.contains(document.activeElement) ? document.activeElement : null;
  element.replaceChildren(...toNodes(children));
  if (!focused || focused.isConnected) return;

  const key = focused.getAttribute("data-key") ?? "";
  const replacement = element.querySelector(`[data-key="${CSS.escape(key)}"]`);
  if (replacement instanceof HTMLElement) {
    replacement.focus({ preventScroll: true });
  } else {
    element.tabIndex = -1;
    element.focus({ preventScroll: true });
  }
}

/**
 * @template {HTMLElement | SVGElement} T
 * @param {T} element
 * @param {string | Props} props
 * @param {Child[]} children
 */
function initElement(element, props, children) {
  const attributes = typeof props === "string" ? { class: props } : props;
  for (const [name, value] of Object.entries(attributes)) {
    if (value === undefined || value === null || value === false) continue;
    if (typeof value === "function") element.addEventListener(name.slice("on".length), value);
    else if (name.startsWith("--")) element.style.setProperty(name, String(value));
    else element.setAttribute(name, value === true ? "" : String(value));
  }
  element.append(...toNodes(children));
  return element;
}

/**
 * @param {Child} child
 * @returns {(Node | string)[]}
 */
function toNodes(child) {
  if (Array.isArray(child)) return child.flatMap(toNodes);
  if (child === undefined || child === null || child === false) return [];
  return [child instanceof Node ? child : String(child)];
}
