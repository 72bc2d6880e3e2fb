import { replay } from "../actions/groups.js";
import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { count } from "../lib/format.js";
import { go, param } from "../lib/router.js";
import { field, form, input, nameInput, submitButton } from "../ui/forms.js";
import { button, code, empty, messageLink, moment, topicLink } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { LISTING_LIMIT, remainder, table } from "../ui/table.js";

/** @returns {import("../ui/parts.js").View} */
export function deadLettersPage() {
  const [group, topic, id] = [param("group"), param("topic"), param("id")];
  const feed = group ? read("deadLetters", { group, topic, id, limit: LISTING_LIMIT }) : undefined;
  const n = feed?.answer?.value.total ?? 0;
  return {
    title: t("nav.dead-letters"),
    about: t("dead.about"),
    actions:
      n > 0 && button(t("replay.all", { n }), () => replay(group, { topic, id }, n), "primary"),
    body: [
      form(
        { class: "toolbar", role: "search" },
        (values) => {
          const [group, topic, id] = ["group", "topic", "id"].map((it) => values(it).trim());
          go("dead-letters", { group, topic, id });
        },
        field(t("group"), nameInput("group", group)),
        field(t("topic"), nameInput("topic", topic, { required: false, placeholder: t("any") })),
        field(t("idOrKey"), input("id", { value: id, placeholder: t("any") })),
        submitButton(t("search")),
      ),
      h("div", { class: "card" }, feed ? loaded(feed, letters) : empty(t("dead.prompt"))),
    ],
  };
}

/**
 * @param {Api.Listing<Api.DeadLetter>} listing
 * @param {boolean} isPartial
 */
function letters(listing, isPartial) {
  const none = param("topic") || param("id") ? "noMatch" : "dead.none";
  const replayOne = (/** @type {Api.DeadLetter} */ { topic, id }) =>
    button(t("replay"), () => replay(param("group"), { topic, id }, 1), "small");
  return [
    table({
      id: "page",
      rows: listing.first,
      key: (it) => it.id,
      ifEmpty: t(isPartial ? "noneKnown" : none),
      columns: [
        [t("messageId"), (it) => messageLink(it.topic, it.uniqueKey || it.id), "name"],
        [t("topic"), (it) => topicLink(it.topic), "name"],
        [t("keys"), (it) => code(it.keys), "name"],
        [t("broker"), (it) => it.brokerName],
        [t("diedAt"), (it) => moment(it.diedAt)],
        [t("deliveryCount"), (it) => count(it.deliveries), "number"],
        ["", replayOne, "actions"],
      ],
    }),
    remainder(listing),
  ];
}
