// Form controls, forms that submit to the API, and the modal dialogs that hold them.

import { h, setChildren } from "../lib/dom.js";
import { labelFor } from "../lib/format.js";
import { button, errorNotice } from "../lib/widgets.js";

/** @typedef {{ get: (name: string) => string, getAll: (name: string) => string[] }} FormValues */

/**
 * @param {string} label
 * @param {HTMLElement} control
 * @param {string} [hint]
 */
export function field(label, control, hint) {
  if (hint) control.ariaDescription = hint;
  return h("div", "field", h("label", {}, h("span", {}, label), control), hint && h("small", {}, hint));
}

/**
 * @param {Child} label
 * @param {Props} props
 */
export function checkbox(label, props) {
  return h("label", "checkbox", h("input", { type: "checkbox", ...props }), h("span", {}, label));
}

/**
 * @param {Props} props
 * @param {(string | number)[][]} options Each option is a pair of a value and its label.
 * @param {string | number | null} [selected]
 */
export function select(props, options, selected) {
  const elements = options.map(([value, label]) =>
    h("option", { value, selected: String(value) === String(selected) }, label),
  );
  return h("select", props, elements);
}

/**
 * Turns the API's identifiers into options for `select`.
 * @param {string[]} identifiers
 */
export function optionsFor(identifiers) {
  return identifiers.map((identifier) => [identifier, labelFor(identifier)]);
}

/**
 * Creates a form. If `submit` fails, the error appears above the buttons and the fields keep their values.
 * @param {Child} fields
 * @param {Child} buttons
 * @param {(values: FormValues) => Promise<unknown>} submit
 */
export function form(fields, buttons, submit) {
  const errorArea = h("div", "error-area");
  const element = h("form", { class: "form", onsubmit }, fields, errorArea, h("div", "actions", buttons));

  /** @param {SubmitEvent} event */
  async function onsubmit(event) {
    event.preventDefault();
    if (element.ariaBusy) return;
    const data = new FormData(element);
    element.ariaBusy = "true";
    setChildren(errorArea);
    try {
      await submit({ get: (name) => String(data.get(name) ?? ""), getAll: (name) => data.getAll(name).map(String) });
    } catch (error) {
      setChildren(errorArea, errorNotice(error));
    }
    element.ariaBusy = null;
  }
  return element;
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child} renderContent
 */
export function openDialog(title, renderContent) {
  const element = h("dialog", { "aria-label": title, onclose: (event) => event.target.remove() });
  const content = renderContent(() => element.close());
  setChildren(element, h("h2", {}, title), content);
  document.body.append(element);
  element.showModal();
}

/**
 * Opens a dialog with a form. When `submit` succeeds, the dialog closes and the page is refreshed.
 * @param {PageContext} context
 * @param {{ title: string, fields: Child, submitLabel: string, isDestructive?: boolean }} options
 * @param {(values: FormValues) => Promise<string>} submit It returns the message for the toast.
 */
export function openFormDialog(context, { title, fields, submitLabel, isDestructive }, submit) {
  openDialog(title, (close) => {
    const submitButton = h("button", isDestructive ? "button danger" : "button primary", submitLabel);
    return form(fields, [button("Cancel", close), submitButton], async (values) => {
      const message = await submit(values);
      close();
      await context.refresh(message);
    });
  });
}
