import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { go, param } from "../lib/router.js";
import { field, form, input, nameInput, submitButton } from "../ui/forms.js";
import { code, empty, messageLink, moment, muted, when } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { LISTING_LIMIT, remainder, table } from "../ui/table.js";

/** @returns {import("../ui/parts.js").View} */
export function timersPage() {
  const [topic, id] = [param("topic"), param("id")];
  const feed = topic && read("timers", { topic, id, limit: LISTING_LIMIT });
  return {
    title: t("nav.timers"),
    about: t("timers.about"),
    body: [
      form(
        { class: "toolbar", role: "search" },
        (values) => go("timers", { topic: values("topic").trim(), id: values("id").trim() }),
        field(t("topic"), nameInput("topic", topic)),
        field(t("idOrKey"), input("id", { value: id, placeholder: t("any") })),
        submitButton(t("search")),
      ),
      h("div", { class: "card" }, feed ? loaded(feed, timers) : empty(t("timers.prompt"))),
    ],
  };
}

/**
 * @param {Api.Listing<Api.Timer>} listing
 * @param {boolean} isPartial
 */
function timers(listing, isPartial) {
  const none = param("id") ? "noMatch" : "timers.none";
  const topic = param("topic");
  return [
    table({
      id: "page",
      rows: listing.first,
      key: (it) => it.id,
      ifEmpty: t(isPartial ? "noneKnown" : none),
      columns: [
        [t("messageId"), (it) => messageLink(topic, it.id, it.handle.uniqueKey || it.id), "name"],
        [t("keys"), (it) => code(it.keys), "name"],
        [t("queue"), (it) => `${it.brokerName} / ${it.queue}`],
        [t("storedAt"), (it) => moment(it.storedAt)],
        [t("due"), ({ handle }) => [moment(handle.due), " ", muted(when(handle.due))]],
      ],
    }),
    remainder(listing),
  ];
}
