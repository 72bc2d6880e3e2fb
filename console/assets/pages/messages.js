import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read, refreshAll } from "../lib/feeds.js";
import { count, inputTime, instant } from "../lib/format.js";
import { go, href, param } from "../lib/router.js";
import { field, form, input, nameInput, submitButton, timeInput } from "../ui/forms.js";
import { code, empty, messageLink } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

const LIMIT = 200;

/** @returns {import("../ui/parts.js").View} */
export function messagesPage() {
  const [topic, key, from, to] = [param("topic"), param("key"), param("from"), param("to")];
  const time = (/** @type {string} */ millis) => ({ value: millis && inputTime(Number(millis)) });
  // What a search has found stays still while it is read.
  const every = Number.POSITIVE_INFINITY;
  const feed = topic && read("messages", { topic, key, from, to, limit: LIMIT }, { every });
  // Reading by time takes a right that reading by key does not.
  const advice = key ? undefined : t("forbidden.search");
  return {
    title: t("nav.messages"),
    about: t("messages.about"),
    body: [
      form(
        { class: "toolbar", role: "search" },
        search,
        field(t("topic"), nameInput("topic", topic)),
        field(t("messageId"), input("id")),
        field(t("key"), input("key", { value: key })),
        field(t("from"), timeInput("from", time(from))),
        field(t("to"), timeInput("to", time(to))),
        submitButton(t("search")),
      ),
      h(
        "div",
        { class: "card" },
        feed ? loaded(feed, results, advice) : empty(t("messages.prompt")),
      ),
    ],
  };
}

/** @param {import("../ui/forms.js").Values} values */
function search(values) {
  const [topic, id, key] = ["topic", "id", "key"].map((name) => values(name).trim());
  if (id) return go("message", { topic, id });
  const [from, to] = ["from", "to"].map((name) => values(name) && Date.parse(values(name)));
  // The last second counts in full.
  const query = { topic, key, from, to: to && to + 999 };
  return location.hash === href("messages", query) ? refreshAll() : go("messages", query);
}

/**
 * @param {Api.Message[]} rows
 * @param {boolean} isPartial
 */
function results(rows, isPartial) {
  return [
    table({
      id: "page",
      rows,
      key: (it) => it.offsetMsgId,
      ifEmpty: t(isPartial ? "noneKnown" : "messages.none"),
      columns: [
        [t("messageId"), (it) => messageLink(param("topic"), it.offsetMsgId, it.msgId), "name"],
        [t("storedAt"), (it) => instant(it.storeTimestamp)],
        [t("tag"), (it) => code(it.tags), "name"],
        [t("keys"), (it) => code(it.keys), "name"],
        [t("queue"), (it) => `${it.brokerName ?? it.storeHost} / ${it.queueId}`],
        [t("offset"), (it) => count(it.queueOffset), "number"],
      ],
    }),
    rows.length >= LIMIT && h("p", { class: "footnote" }, t("messages.more", { n: LIMIT })),
  ];
}
