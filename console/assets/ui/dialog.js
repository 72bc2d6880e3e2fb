// The course of every action: a form, a confirmation in words, and the server's answer.

import { rich, t } from "../i18n/index.js";
import { ApiError } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { refreshAll } from "../lib/feeds.js";
import { form, submitButton } from "./forms.js";
import { button, notice, paragraph } from "./parts.js";
import { failure, partial } from "./states.js";

/** @import { Key } from "../i18n/index.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Values } from "./forms.js" */

/**
 * @template T
 * @typedef {object} Plan
 * @property {Child} summary What will happen, and to what.
 * @property {string | false} [caution] What may be lost.
 * @property {() => Promise<Api.Answer<T>>} run
 * @property {(value: T) => Child} report
 */

/**
 * A sentence in which what it is about stands out.
 * @param {Key} key
 * @param {Record<string, string | number>} [blanks]
 */
export function sentence(key, blanks = {}) {
  const stressed = Object.entries(blanks).map(([name, value]) => [
    name,
    typeof value === "number" ? value : h("b", {}, value),
  ]);
  return paragraph(rich(key, Object.fromEntries(stressed)));
}

/**
 * @template T
 * @param {object} action
 * @param {string} action.title
 * @param {Child} [action.fields] Without any, it starts at the confirmation.
 * @param {(values: Values) => Plan<T> | string} action.plan A string says what the form lacks.
 */
export function act({ title, fields, plan }) {
  const dialog = h("dialog", { "aria-labelledby": "dialog-title" });
  const close = () => dialog.close();
  const objection = h("div", { class: "objection", role: "alert" });
  const editor = form(
    {},
    review,
    h("div", { class: "content fields" }, fields),
    objection,
    h("footer", {}, button(t("cancel"), close), submitButton(t("review"))),
  );
  const stage = h("div", { tabindex: -1 });
  let isRunning = false;

  /**
   * The focus goes to the words and not to a button, so that a repeated Enter confirms nothing.
   * @param {Child} content
   * @param {Child} buttons
   */
  function show(content, buttons) {
    editor.hidden = true;
    stage.replaceChildren(h("div", { class: "content" }, content), h("footer", {}, buttons));
    stage.focus();
  }

  function edit() {
    stage.replaceChildren();
    editor.hidden = false;
    editor.querySelector("button")?.focus();
  }

  /** @param {Values} values */
  function review(values) {
    const planned = plan(values);
    objection.replaceChildren();
    if (typeof planned === "string") objection.append(notice("warn", planned));
    else ask(planned);
  }

  /**
   * @param {Plan<T>} planned
   * @param {Child} [trouble]
   */
  function ask(planned, trouble) {
    // The second click of a double click on the previous step's button may land on this one.
    const onclick = (/** @type {MouseEvent} */ event) => event.detail < 2 && run(planned);
    const kind = planned.caution ? "danger" : "primary";
    show(
      [planned.summary, planned.caution && notice("warn", planned.caution), trouble],
      [
        Boolean(fields) && button(t("back"), edit),
        button(t("cancel"), close),
        h("button", { type: "button", class: `button ${kind}`, onclick }, t("confirm")),
      ],
    );
  }

  /** @param {Plan<T>} planned */
  async function run(planned) {
    if (isRunning) return;
    isRunning = true;
    show(planned.summary, submitButton(t("working"), true));
    const outcome = await planned.run().catch(ApiError.from);
    isRunning = false;
    refreshAll();
    if (!(outcome instanceof ApiError)) {
      const report = planned.report(outcome.value);
      const failures = partial(outcome.failures, t("done.partly"));
      const result = failures ? [failures, report] : notice("good", t("done"), report);
      show(h("div", { role: "status" }, result), button(t("close"), close, "primary"));
    } else if (outcome.status === 401) {
      close();
    } else {
      const isUnsure = outcome.status === 0 || outcome.status >= 502;
      ask(planned, failure(outcome, isUnsure && paragraph(t("done.perhaps"))));
    }
  }

  dialog.addEventListener("cancel", (event) => isRunning && event.preventDefault());
  dialog.addEventListener("close", () => dialog.remove());
  dialog.append(h("h2", { id: "dialog-title" }, title), editor, stage);
  document.body.append(dialog);
  dialog.showModal();
  if (!fields) review(() => "");
}
