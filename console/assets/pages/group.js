import { changeGroup, resetOffsets, settingsFacts, skip } from "../actions/groups.js";
import { named, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { count, decimal, duration, sum, UNKNOWN } from "../lib/format.js";
import { amend, href, param } from "../lib/router.js";
import { barChart, lineChart } from "../ui/charts.js";
import { asOptions, select, withControl } from "../ui/forms.js";
import {
  button,
  card,
  code,
  columns,
  empty,
  messageLink,
  muted,
  stats,
  topicLink,
  when,
} from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { LISTING_LIMIT, remainder, table } from "../ui/table.js";
import { verdict } from "./verdict.js";

const SHORT_PAGE = 10;
const LEAST_BARS = 6;

/** @returns {import("../ui/parts.js").View} */
export function groupPage() {
  const name = param("group");
  const feed = read("group", { group: name });
  const { queues = [], settings, consumers = {} } = feed.answer?.value ?? {};
  const { consumeType, messageModel } = Object.values(consumers)[0] ?? {};
  const traits = [named("type", consumeType ?? ""), named("model", messageModel ?? "")];
  return {
    title: name,
    about: [t("group"), ...traits].filter(Boolean).join(" · "),
    actions: [
      settings && button(t("group.change"), () => changeGroup(name, settings)),
      queues.length > 0 && button(t("skip"), () => skip(name, byLag(queues))),
      feed.answer && button(t("reset"), () => resetOffsets(name, topicsOf(queues))),
    ],
    body: loaded(feed, (group, isPartial) => details(name, group, isPartial)),
  };
}

/**
 * @param {string} name
 * @param {Api.Group} group
 * @param {boolean} isPartial
 */
function details(name, group, isPartial) {
  /** @type {(key: import("../i18n/index.js").Key) => string} */
  const none = (key) => t(isPartial ? "noneKnown" : key);
  const members = membersOf(group);
  const broadcasts = group.reasons.some((it) => it.kind === "broadcasting");
  const isBlind = broadcasts || (isPartial && group.queues.length === 0);
  const dead = h("a", { href: href("dead-letters", { group: name }) }, count(group.deadLetters));
  const history = lineChart({
    label: t("chart.lag"),
    samples: group.history,
    series: [[t("lag"), (it) => it.lag]],
    format: count,
    isCount: true,
  });
  return [
    verdict(name, group, isPartial),
    stats([
      [t("lag"), count(isBlind ? null : group.lag)],
      [t("inFlight"), count(isBlind ? null : group.inFlight)],
      [t("deliveryRate"), decimal(group.pullsPerSecond)],
      [t("members"), count(members.length)],
      [t("nav.dead-letters"), group.deadLetters == null ? UNKNOWN : dead],
      [t("lostToPolicy"), count(group.expired + group.evicted)],
    ]),
    columns(
      card(t("chart.lag"), history),
      card(t("chart.ack"), ackTimes(group, none("acks.none"))),
    ),
    card(t("queues"), queueTable(group, none("group.noQueues"))),
    columns(
      card(t("members"), memberTable(members, none("members.none"))),
      card(t("subscriptions"), subscriptionTable(group, none("subscriptions.none"))),
    ),
    group.queues.length > 0 && holes(name, topicsOf(group.queues)),
    columns(
      card(t("locks"), lockTable(group, none("locks.none"))),
      card(t("settings"), group.settings ? settingsFacts(group.settings) : empty(t("noSettings"))),
    ),
  ];
}

/** @param {Api.Progress} queue */
function lagOf({ brokerOffset, consumerOffset }) {
  return Math.max(0, brokerOffset - consumerOffset);
}

/** @param {Api.Progress[]} queues */
function byLag(queues) {
  return queues.toSorted((a, b) => lagOf(b) - lagOf(a));
}

/**
 * The group's own topics come before those of its retries.
 * @param {Api.Queue[]} queues
 */
function topicsOf(queues) {
  const isRetry = (/** @type {string} */ topic) => Number(topic.startsWith("%RETRY%"));
  return [...new Set(queues.map((it) => it.topic))].sort((a, b) => isRetry(a) - isRetry(b));
}

/** @param {Api.Queue} queue */
function queueKey({ topic, brokerName, queueId }) {
  return `${topic} ${brokerName} ${queueId}`;
}

/**
 * A member is connected to every broker, and is listed once.
 * @param {Api.Group} group
 */
function membersOf({ consumers }) {
  const connections = Object.values(consumers).flatMap((it) => it.connectionSet);
  return [...new Map(connections.map((it) => [it.clientId, it])).values()];
}

/**
 * @param {Api.Group} group
 * @param {string} ifEmpty
 */
function ackTimes({ ackTimes: all }, ifEmpty) {
  const buckets = all.slice(0, Math.max(all.findLastIndex((it) => it.count > 0) + 1, LEAST_BARS));
  const total = sum(buckets, (it) => it.count);
  if (total === 0) return empty(ifEmpty);
  const labels = buckets.map(({ upToMillis }, index) =>
    upToMillis == null
      ? `> ${duration(buckets[index - 1]?.upToMillis)}`
      : `≤ ${duration(upToMillis)}`,
  );
  /** @param {number} share */
  function quantile(share) {
    const reaches = (/** @type {number} */ end) => sum(buckets.slice(0, end), (it) => it.count);
    return labels.find((_, index) => reaches(index + 1) >= total * share) ?? UNKNOWN;
  }
  return barChart(
    t("chart.ack"),
    buckets.map((it, index) => [labels[index] ?? "", it.count]),
    [
      [t("acks"), count(total)],
      ["p50", quantile(0.5)],
      ["p99", quantile(0.99)],
    ],
  );
}

/**
 * @param {Api.Group} group
 * @param {string} ifEmpty
 */
function queueTable({ queues, oldest, owners }, ifEmpty) {
  const owner = new Map(owners.map((it) => [queueKey(it), it.clientId]));
  const blocker = new Map(oldest.map((it) => [queueKey(it), it]));
  /** @param {Api.Queue} queue */
  function oldestOf(queue) {
    const { msgId, keys, storedAt, error } = blocker.get(queueKey(queue)) ?? {};
    if (error) return h("span", { class: "muted", title: error }, t("oldest.unreadable"));
    if (!msgId) return muted(UNKNOWN);
    return [messageLink(queue.topic, msgId, keys || msgId), " ", muted(when(storedAt))];
  }
  // The rows keep their places, but for those with lag, which would be hard to find among many.
  const rows = queues.toSorted((a, b) => Math.sign(lagOf(b)) - Math.sign(lagOf(a)));
  return table({
    id: "queues",
    rows,
    size: SHORT_PAGE,
    key: queueKey,
    ifEmpty,
    columns: [
      [t("topic"), (it) => topicLink(it.topic), "name"],
      [t("queue"), (it) => `${it.brokerName} / ${it.queueId}`],
      [t("brokerOffset"), (it) => count(it.brokerOffset), "number"],
      [t("consumerOffset"), (it) => count(it.consumerOffset - it.ackedAhead), "number"],
      [t("ackedAhead"), (it) => (it.ackedAhead ? count(it.ackedAhead) : muted(0)), "number"],
      [t("lag"), (it) => (lagOf(it) ? h("b", {}, count(lagOf(it))) : muted(0)), "number"],
      [t("oldest"), oldestOf, "name"],
      [t("owner"), (it) => code(owner.get(queueKey(it))), "name"],
    ],
  });
}

/**
 * @param {Api.Consumers["connectionSet"]} rows
 * @param {string} ifEmpty
 */
function memberTable(rows, ifEmpty) {
  return table({
    id: "members",
    rows,
    size: SHORT_PAGE,
    key: (it) => it.clientId,
    ifEmpty,
    columns: [
      [t("clientId"), (it) => code(it.clientId), "name"],
      [t("address"), (it) => it.clientAddr],
      [t("clientLanguage"), (it) => it.language],
    ],
  });
}

/**
 * @param {Api.Group} group
 * @param {string} ifEmpty
 */
function subscriptionTable({ consumers }, ifEmpty) {
  const all = Object.values(consumers).flatMap((it) => Object.entries(it.subscriptionTable));
  return table({
    id: "subscriptions",
    rows: [...new Map(all)],
    size: SHORT_PAGE,
    key: ([topic]) => topic,
    ifEmpty,
    columns: [
      [t("topic"), ([topic]) => topicLink(topic), "name"],
      [t("filter"), ([, it]) => [code(it.subString), " ", muted(it.expressionType)], "name"],
    ],
  });
}

/**
 * @param {Api.Group} group
 * @param {string} ifEmpty
 */
function lockTable({ consumers }, ifEmpty) {
  const rows = Object.entries(consumers).flatMap(([brokerName, { queueLocks = [] }]) =>
    queueLocks.map((it) => ({ ...it, brokerName })),
  );
  return table({
    id: "locks",
    rows,
    size: SHORT_PAGE,
    key: queueKey,
    ifEmpty,
    columns: [
      [t("topic"), (it) => topicLink(it.topic), "name"],
      [t("queue"), (it) => `${it.brokerName} / ${it.queueId}`],
      [t("holder"), (it) => code(it.clientId), "name"],
      [t("heldFor"), (it) => duration(it.heldMillis), "number"],
    ],
  });
}

/**
 * @param {string} group
 * @param {string[]} topics
 */
function holes(group, topics) {
  const topic = topics.find((it) => it === param("topic")) ?? topics[0] ?? "";
  const onchange = withControl(({ value }) => amend({ topic: value, holes: null }));
  const chooser = select("topic", asOptions(topics), topic, { "aria-label": t("topic"), onchange });
  const body = loaded(
    read("holes", { group, topic, limit: LISTING_LIMIT }),
    (listing, isPartial) => [
      table({
        id: "holes",
        rows: listing.first,
        size: SHORT_PAGE,
        key: (it) => [it.topic, it.brokerName, it.queue, it.offset],
        ifEmpty: t(isPartial ? "noneKnown" : "holes.none"),
        columns: [
          [t("messageId"), (it) => messageLink(topic, it.uniqueKey), "name"],
          [t("queue"), (it) => `${it.brokerName} / ${it.queue}`],
          [t("offset"), (it) => count(it.offset), "number"],
          [t("deliveryCount"), (it) => count(it.deliveries), "number"],
          [t("holder"), (it) => code(it.holder), "name"],
          [t("storedAt"), (it) => when(it.storedAt)],
          [t("visibleAgain"), (it) => when(it.visibleAt)],
        ],
      }),
      remainder(listing),
    ],
  );
  return card(t("holes"), body, topics.length > 1 && chooser);
}
