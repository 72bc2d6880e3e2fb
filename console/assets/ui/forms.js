// Labelled controls, and forms that hand over their values.

import { get } from "../lib/api.js";
import { h } from "../lib/dom.js";

/** @import { Child, Props } from "../lib/dom.js" */
/** @typedef {(name: string) => string} Values A control's value; "" if it is off or absent. */

const SUGGESTIONS = 20;
const TYPING_MILLIS = 200;

let suggesting = new AbortController();

/**
 * @param {Props} props
 * @param {(values: Values) => void} submit
 * @param {...Child} children
 */
export function form(props, submit, ...children) {
  /** @param {SubmitEvent & { currentTarget: HTMLFormElement }} event */
  function onsubmit(event) {
    event.preventDefault();
    const data = new FormData(event.currentTarget);
    submit((name) => String(data.get(name) ?? ""));
  }
  return h("form", { ...props, onsubmit }, children);
}

/**
 * @param {string} label
 * @param {Child} control
 * @param {Child} [hint]
 */
export function field(label, control, hint) {
  const labelled = h("label", {}, h("span", {}, label), control);
  return h("div", { class: "field" }, labelled, hint && h("small", {}, hint));
}

/**
 * @param {string} name
 * @param {Props} [props]
 */
export function input(name, props = {}) {
  return h("input", { name, autocomplete: "off", spellcheck: "false", ...props });
}

/**
 * @param {string} name
 * @param {number} value
 * @param {number} min
 */
export function numberInput(name, value, min) {
  return input(name, { type: "number", value, min, required: true });
}

/**
 * @param {string} name
 * @param {Props} [props]
 */
export function timeInput(name, props = {}) {
  return input(name, { type: "datetime-local", step: 1, ...props });
}

/**
 * @param {string} name
 * @param {[value: string, label: string][]} options
 * @param {string} [chosen]
 * @param {Props} [props]
 */
export function select(name, options, chosen, props = {}) {
  const items = options.map(([value, label]) =>
    h("option", { value, selected: value === chosen }, label),
  );
  return h("select", { name, ...props }, items);
}

/**
 * @param {string[]} names
 * @returns {[string, string][]}
 */
export function asOptions(names) {
  return names.map((name) => [name, name]);
}

/**
 * @param {string} name
 * @param {string} label
 * @param {boolean} checked
 * @param {Props} [props]
 */
export function checkbox(name, label, checked, props = {}) {
  const box = h("input", { type: "checkbox", name, checked, ...props });
  return h("label", { class: "check" }, box, label);
}

/** @param {string} label */
export function submitButton(label, disabled = false) {
  return h("button", { class: "button primary", disabled }, label);
}

/**
 * A handler that is given its control.
 * @param {(control: HTMLInputElement) => void} handle
 */
export function withControl(handle) {
  return (/** @type {{ currentTarget: HTMLInputElement }} */ event) => handle(event.currentTarget);
}

/**
 * Takes any name, and suggests those that the account may list.
 * @param {"topic" | "group"} kind
 * @param {string} value
 * @param {Props} [props]
 */
export function nameInput(kind, value, props = {}) {
  const handler = withControl((control) => suggest(`${kind}s`, control.value.trim()));
  const suggestions = { list: `${kind}s`, onfocus: handler, oninput: handler };
  return input(kind, { value, required: true, ...suggestions, ...props });
}

/**
 * @param {"topics" | "groups"} path
 * @param {string} filter
 */
async function suggest(path, filter) {
  suggesting.abort();
  suggesting = new AbortController();
  const { signal } = suggesting;
  await new Promise((resolve) => setTimeout(resolve, TYPING_MILLIS));
  const answer = await get(path, { filter, limit: SUGGESTIONS }, signal).catch(() => undefined);
  if (signal.aborted) return;
  const found = answer?.value ?? { groups: [] };
  const names =
    "topics" in found ? found.topics.map((it) => it.topic) : found.groups.map((it) => it.group);
  document.getElementById(path)?.replaceChildren(...names.map((value) => h("option", { value })));
}
