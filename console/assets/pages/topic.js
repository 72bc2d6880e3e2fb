import { changeTopic, sendMessage } from "../actions/topics.js";
import { t } from "../i18n/index.js";
import { read } from "../lib/feeds.js";
import { count, decimal, permission, sum } from "../lib/format.js";
import { href, param } from "../lib/router.js";
import { badge, button, card, columns, groupLink, linkButton, stats, when } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/** @returns {import("../ui/parts.js").View} */
export function topicPage() {
  const topic = param("topic");
  const feed = read("topic", { topic });
  const found = feed.answer?.value;
  return {
    title: topic,
    about: t("topic"),
    actions: [
      linkButton(t("nav.messages"), href("messages", { topic })),
      linkButton(t("nav.timers"), href("timers", { topic })),
      linkButton(t("policy"), href("policy", { topic })),
      found && button(t("topic.change"), () => changeTopic(topic, found.brokers)),
      found && button(t("send"), () => sendMessage(topic), "primary"),
    ],
    body: loaded(feed, details),
  };
}

/**
 * @param {Api.Topic} topic
 * @param {boolean} isPartial
 */
function details({ sendsPerSecond, brokers, queues, groups }, isPartial) {
  const groupTable = table({
    id: "groups",
    rows: groups,
    size: 10,
    key: (it) => it.group,
    ifEmpty: t(isPartial ? "noneKnown" : "topic.noGroups"),
    columns: [
      [t("group"), (it) => groupLink(it.group), "name"],
      [t("lag"), (it) => count(it.lag), "number"],
      [t("deliveryRate"), (it) => decimal(it.pullsPerSecond), "number"],
    ],
  });
  const brokerTable = table({
    id: "brokers",
    rows: brokers,
    size: 10,
    key: (it) => it.brokerName,
    ifEmpty: t("noneKnown"),
    columns: [
      [t("broker"), (it) => [it.brokerName, traits(it)], "name"],
      [t("readQueues"), (it) => count(it.readQueueNums), "number"],
      [t("writeQueues"), (it) => count(it.writeQueueNums), "number"],
      [t("permission"), (it) => permission(it.perm)],
    ],
  });
  const queueTable = table({
    id: "queues",
    rows: queues,
    key: (it) => [it.brokerName, it.queueId],
    ifEmpty: t("noneKnown"),
    columns: [
      [t("broker"), (it) => it.brokerName],
      [t("queue"), (it) => it.queueId, "number"],
      [t("minOffset"), (it) => count(it.minOffset), "number"],
      [t("maxOffset"), (it) => count(it.maxOffset), "number"],
      [t("messages"), (it) => count(it.maxOffset - it.minOffset), "number"],
      [t("lastMessage"), (it) => when(it.lastUpdateTimestamp), "number"],
    ],
  });
  const isKnown = queues.length > 0;
  return [
    stats([
      [t("messages"), count(isKnown ? sum(queues, (it) => it.maxOffset - it.minOffset) : null)],
      [t("sendRate"), decimal(isKnown ? sendsPerSecond : null)],
      [t("queues"), count(isKnown ? queues.length : null)],
      [t("lastMessage"), when(Math.max(0, ...queues.map((it) => it.lastUpdateTimestamp)))],
    ]),
    columns(card(t("nav.groups"), groupTable), card(t("brokers"), brokerTable)),
    card(t("queues"), queueTable),
  ];
}

/** @param {Api.TopicOnBroker} broker */
function traits({ order, attributes }) {
  const all = Object.entries(attributes).map((pair) => pair.join("="));
  if (order) all.unshift(t("ordered"));
  return all.map((it) => [" ", badge("quiet", it)]);
}
