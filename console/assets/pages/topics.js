import { createTopic } from "../actions/topics.js";
import { named, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { count, list, permission } from "../lib/format.js";
import { param } from "../lib/router.js";
import { filterBar, listQuery } from "../ui/lists.js";
import { badge, button, topicLink } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { LIST_SIZE, table } from "../ui/table.js";

/** Topics change seldom, and there may be very many. */
const EVERY_MILLIS = 10_000;

/** @returns {import("../ui/parts.js").View} */
export function topicsPage() {
  const feed = read("topics", listQuery(), { every: EVERY_MILLIS, isList: true });
  return {
    title: t("nav.topics"),
    about: feed.answer && t("topics.count", { n: feed.answer.value.total }),
    actions: button(t("topic.create"), createTopic, "primary"),
    body: [
      filterBar("topic"),
      h("div", { class: "card" }, loaded(feed, topics, t("forbidden.list"))),
    ],
  };
}

/**
 * @param {Api.Reads["topics"]} found
 * @param {boolean} isPartial
 */
function topics({ total, topics: rows }, isPartial) {
  const none = param("filter") ? "noMatch" : "topics.none";
  return table({
    id: "page",
    rows,
    total,
    size: LIST_SIZE,
    key: (it) => it.topic,
    ifEmpty: t(isPartial ? "noneKnown" : none),
    columns: [
      [t("topic"), (it) => [topicLink(it.topic), " ", kind(it)], "name"],
      [t("brokers"), (it) => list(it.brokers), "name"],
      [t("readQueues"), (it) => count(it.readQueueNums), "number"],
      [t("writeQueues"), (it) => count(it.writeQueueNums), "number"],
      [t("permission"), (it) => permission(it.perm)],
    ],
  });
}

/** @param {Api.TopicSummary} topic */
function kind({ kind }) {
  return kind !== "ordinary" && badge("quiet", named("kind", kind));
}
