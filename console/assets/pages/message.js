// The answer to "where is my message?".

import { replay } from "../actions/groups.js";
import { named, rich, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { count, instant, relative } from "../lib/format.js";
import { param } from "../lib/router.js";
import { bodyCard } from "../ui/body.js";
import { icon } from "../ui/icons.js";
import {
  badge,
  button,
  card,
  code,
  columns,
  empty,
  facts,
  groupLink,
  messageLink,
  muted,
  notice,
  paragraph,
  topicLink,
} from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/** @import { Tone } from "../ui/parts.js" */

/** Each answer brings the body again. */
const EVERY_MILLIS = 5000;

/** @type {Record<string, Tone>} */
const TONES = { consumed: "good", inFlight: "info", retried: "warn", expired: "warn", dead: "bad" };

/** @returns {import("../ui/parts.js").View} */
export function messagePage() {
  const [topic, id] = [param("topic"), param("id")];
  const feed = read("message", { topic, id }, { every: EVERY_MILLIS });
  return {
    title: feed.answer?.value.message.msgId ?? id,
    about: rich("message.about", { topic: topicLink(topic) }),
    body: [
      loaded(feed, details),
      feed.error?.status === 404 && paragraph(muted(t("message.missing"))),
    ],
  };
}

/**
 * @param {Api.Story} story
 * @param {boolean} isPartial
 */
function details(story, isPartial) {
  const { message, duplicates } = story;
  const copies = duplicates.map((id) => paragraph(messageLink(message.topic, id)));
  const properties = Object.entries(message.properties);
  return [
    story.isLimited && notice("quiet", t("story.limited"), paragraph(t("story.limited.why"))),
    card(t("story"), h("ol", { class: "timeline" }, steps(story))),
    card(t("nav.groups"), fates(story, isPartial)),
    copies.length > 0 && notice("warn", t("duplicates", { n: copies.length }), copies),
    bodyCard(message),
    columns(
      card(t("details"), identity(story)),
      card(
        t("properties"),
        properties.length
          ? facts(properties.map(([key, it]) => [key, code(it)]))
          : empty(t("none")),
      ),
    ),
  ];
}

/**
 * @param {Tone} tone
 * @param {string} title
 * @param {...(string | false)} lines
 */
function step(tone, title, ...lines) {
  const details = lines.map((line) => line && h("small", {}, line));
  return h("li", { class: tone }, icon(tone), h("strong", {}, title), details);
}

/** @param {Api.Story} story */
function steps(story) {
  const { message, brokerName, storedAt, isFlushed, replicas, remotes } = story;
  const slaves = replicas.map((it) => ({ ...it, name: t("story.slave", { name: it.name }) }));
  const disk =
    isFlushed == null ? brokerName : t(`story.${isFlushed ? "" : "un"}flushed`, { brokerName });
  return [
    step("good", t("story.sent"), instant(message.bornTimestamp), message.bornHost),
    step("good", t("story.stored"), instant(storedAt), disk),
    replicas.length > 0
      ? copying(slaves, "story.replicated", "story.replicating")
      : step("quiet", t("story.unreplicated"), t("story.noSlave")),
    story.isTransactional && transaction(story),
    story.dueAt != null && timer(story.stage, story.dueAt),
    queueing(story),
    remotes.length > 0 && copying(remotes, "story.copied", "story.copying"),
  ];
}

/**
 * @param {Api.Recipient[]} recipients
 * @param {import("../i18n/index.js").Key} done
 * @param {import("../i18n/index.js").Key} pending
 */
function copying(recipients, done, pending) {
  const lines = recipients.map(({ name, hasIt }) =>
    t(hasIt ? "story.has" : "story.lacks", { name }),
  );
  const isDone = recipients.every((it) => it.hasIt);
  return step(isDone ? "good" : "warn", t(isDone ? done : pending), ...lines);
}

/** @param {Api.Story} story */
function transaction({ stage }) {
  if (stage === "undecided") return step("warn", t("stage.undecided"), t("stage.undecided.why"));
  if (stage === "rolledBack") return step("bad", t("stage.rolledBack"), t("story.never"));
  return step("good", t("story.committed"));
}

/**
 * @param {string} stage
 * @param {number} dueAt
 */
function timer(stage, dueAt) {
  if (stage === "cancelled")
    return step("bad", t("stage.cancelled"), instant(dueAt), t("story.never"));
  if (stage === "queued") return step("good", t("story.due"), instant(dueAt));
  return step("info", t("stage.scheduled"), instant(dueAt), relative(dueAt));
}

/** @param {Api.Story} story */
function queueing({ stage, queuedAt, message }) {
  if (stage !== "queued") return step("quiet", t("story.unqueued"));
  const place = t("story.place", { queueId: message.queueId, offset: message.queueOffset });
  return step("good", t("stage.queued"), queuedAt != null && instant(queuedAt), place);
}

/**
 * @param {Api.Story} story
 * @param {boolean} isPartial
 */
function fates({ groups, message, stage }, isPartial) {
  const none = stage === "queued" ? "message.noGroups" : "message.notYet";
  /** @param {Api.Fate} fate */
  function remedy({ group, state }) {
    const selection = { topic: message.topic, id: message.msgId };
    return state === "dead" && button(t("replay"), () => replay(group, selection, 1), "small");
  }
  return table({
    id: "groups",
    rows: groups,
    key: (it) => it.group,
    ifEmpty: t(isPartial ? "noneKnown" : none),
    columns: [
      [t("group"), (it) => groupLink(it.group), "name"],
      [t("state"), (it) => badge(TONES[it.state] ?? "quiet", named("state", it.state))],
      [t("explanation"), explanation, "prose"],
      [t("retries"), (it) => count(it.retries), "number"],
      ["", remedy, "actions"],
    ],
  });
}

/** @param {Api.Fate} fate */
function explanation({ state, holder, at, filter, isOnline }) {
  const time = at ? relative(at) : "";
  switch (state) {
    case "waiting":
      return t(isOnline ? "fate.waiting" : "fate.waiting.offline");
    case "filtered":
      return rich("fate.filtered", { filter: code(filter) });
    case "inFlight":
      // Only a popped message has a time, and a broker cannot tell whether that one has failed.
      return rich(time ? "fate.popped" : "fate.inFlight", {
        holder: holder ? code(holder) : t("aMember"),
        time,
      });
    case "consumed":
      return t(isOnline ? "fate.consumed" : "fate.consumed.offline");
    case "retried":
      return [t("fate.retried"), time && [t("gap"), t("fate.next", { time })]];
    case "dead":
      return [t("fate.dead"), time && [t("gap"), t("fate.died", { time })]];
    default:
      return named("fate", state, "");
  }
}

/** @param {Api.Story} story */
function identity({ message, brokerName }) {
  return facts([
    [t("messageId"), code(message.msgId)],
    [t("offsetId"), code(message.offsetMsgId)],
    [t("topic"), topicLink(message.topic)],
    [t("tag"), code(message.tags)],
    [t("keys"), code(message.keys)],
    [t("broker"), `${brokerName} (${message.storeHost})`],
  ]);
}
