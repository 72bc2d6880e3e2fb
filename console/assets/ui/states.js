// How data looks while it loads, when it fails, and when it is partial or old.

import { named, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { clock } from "../lib/format.js";
import { button, notice, paragraph, quoted } from "./parts.js";

/** @import { ApiError } from "../lib/api.js" */
/** @import { Child } from "../lib/dom.js" */
/** @import { Feed } from "../lib/feeds.js" */

/**
 * @template T
 * @param {Feed<T>} feed
 * @param {(value: T, isPartial: boolean) => Child} view
 * @param {string} [ifForbidden] What an account without the right can do instead.
 */
export function loaded(feed, view, ifForbidden) {
  const { answer, error } = feed;
  const retry = button(t("retry"), () => feed.load());
  if (!answer) {
    if (!error) return h("p", { class: "empty loading", role: "status" }, t("loading"));
    return failure(error, error.status === 403 && paragraph(ifForbidden), retry);
  }
  const staleness = t("stale", { time: clock(feed.answeredAt) });
  const cause = error ? [paragraph(titleOf(error)), quoted(error.message)] : paragraph(t("slow"));
  return h(
    "div",
    { class: "loaded", "aria-busy": String(feed.isBorrowed) },
    feed.isStale && !feed.isBorrowed && alerting(notice("bad", staleness, cause, retry)),
    partial(answer.failures),
    view(answer.value, answer.failures.length > 0),
  );
}

/**
 * @param {ApiError} error
 * @param {Child} [advice]
 * @param {Child} [actions]
 */
export function failure(error, advice, actions) {
  const tone = [403, 404, 501].includes(error.status) ? "warn" : "bad";
  return alerting(notice(tone, titleOf(error), [quoted(error.message), advice], actions));
}

/**
 * @param {string[]} failures
 * @param {string} [title]
 */
export function partial(failures, title = t("partial")) {
  return failures.length > 0 && alerting(notice("warn", title, failures.map(quoted)));
}

/** @param {ApiError} error */
function titleOf({ status }) {
  return named("error", String(status), t("error.other"));
}

/** @param {Child} content */
function alerting(content) {
  return h("div", { role: "alert" }, content);
}
