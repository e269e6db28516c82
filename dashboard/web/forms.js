// Fields, forms that call the server, and the dialogs that hold them.

import { fill, h } from "../lib/dom.js";
import { button, failure } from "../lib/widgets.js";

/** @typedef {{ text: (name: string) => string, all: (name: string) => string[] }} Answers */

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
  return h("label", "check", h("input", { type: "checkbox", ...props }), h("span", {}, label));
}

/**
 * @param {Props} props
 * @param {(string | number)[][]} options Each a value and its label.
 * @param {string | number | null} [chosen]
 */
export function select(props, options, chosen) {
  return h(
    "select",
    props,
    options.map(([value, label]) => h("option", { value, selected: `${value}` === `${chosen}` }, label)),
  );
}

/**
 * A refusal shows above the buttons, and leaves what was typed.
 * @param {Child} fields
 * @param {Child} buttons
 * @param {(answers: Answers) => Promise<unknown>} submit
 */
export function form(fields, buttons, submit) {
  const trouble = h("div", "trouble");
  /** @param {SubmitEvent} event */
  const onsubmit = async (event) => {
    event.preventDefault();
    if (element.ariaBusy) return;
    const data = new FormData(element);
    element.ariaBusy = "true";
    fill(trouble);
    await submit({ text: (name) => `${data.get(name) ?? ""}`, all: (name) => data.getAll(name).map(String) }).catch(
      (error) => fill(trouble, failure(error)),
    );
    element.ariaBusy = null;
  };
  const element = h("form", { class: "form", onsubmit }, fields, trouble, h("div", "actions", buttons));
  return element;
}

/**
 * @param {string} title
 * @param {(close: () => void) => Child} content
 */
export function dialog(title, content) {
  const element = h("dialog", { "aria-label": title, onclose: (event) => event.target.remove() });
  fill(
    element,
    h("h2", {}, title),
    content(() => element.close()),
  );
  document.body.append(element);
  element.showModal();
}

/**
 * Asks before something is changed, and then shows the page anew.
 * @param {Context} context
 * @param {{ title: string, fields: Child, action: string, isGrave?: boolean }} question
 * @param {(answers: Answers) => Promise<string>} act Gives what was done.
 */
export function ask(context, { title, fields, action, isGrave }, act) {
  dialog(title, (close) => {
    const buttons = [button("Cancel", close), h("button", `button ${isGrave ? "grave" : "primary"}`, action)];
    return form(fields, buttons, async (answers) => {
      const message = await act(answers);
      close();
      await context.done(message);
    });
  });
}
