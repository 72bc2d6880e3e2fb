// The answer to "why is my consumer stuck?", with which a group's page opens.

import { changeGroup, resetOffsets, skipOne } from "../actions/groups.js";
import { rich, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { age } from "../lib/format.js";
import { href } from "../lib/router.js";
import {
  button,
  code,
  linkButton,
  messageLink,
  notice,
  paragraph,
  topicLink,
} from "../ui/parts.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @param {string} name
 * @param {Api.Group} group
 * @param {boolean} isPartial
 */
export function verdict(name, group, isPartial) {
  const reasons = group.reasons.map((reason) => explain(reason, name, group));
  return h(
    "section",
    { class: "verdict", "aria-label": t("verdict") },
    reasons.length > 0 ? reasons : allClear(group, isPartial),
  );
}

/**
 * @param {Api.Group} group
 * @param {boolean} isPartial
 */
function allClear({ lag, queues }, isPartial) {
  if (isPartial) return notice("quiet", t("verdict.unsure"), paragraph(t("verdict.unsure.why")));
  if (queues.length === 0)
    return notice("quiet", t("verdict.new"), paragraph(t("verdict.new.why")));
  const why = lag > 0 ? t("verdict.moving.why", { n: lag }) : t("verdict.idle.why");
  return notice("good", t("verdict.fine"), paragraph(why));
}

/**
 * @param {Api.Reason} reason
 * @param {string} name
 * @param {Api.Group} group
 */
function explain(reason, name, group) {
  /**
   * @param {import("../ui/parts.js").Tone} tone
   * @param {Record<string, Child>} [blanks]
   * @param {Child} [actions]
   * @param {Child} [more]
   */
  function say(tone, blanks, actions, more) {
    const why = paragraph(rich(`reason.${reason.kind}.why`, blanks));
    return notice(tone, t(`reason.${reason.kind}`), [why, more], actions);
  }
  const topic = "topic" in reason && topicLink(reason.topic);
  const { settings } = group;

  switch (reason.kind) {
    case "disabled":
      return say(
        "bad",
        {},
        settings && button(t("group.change"), () => changeGroup(name, settings)),
      );
    case "unreadable": {
      const open = linkButton(t("open.theTopic"), href("topic", { topic: reason.topic }));
      return say("bad", { topic, brokerName: reason.brokerName }, open);
    }
    case "noMembers":
      return say("bad", { n: group.lag });
    case "conflict":
      return say("bad", { topic }, null, sides(group, reason.topic));
    case "unsubscribed": {
      const reset = button(t("reset"), () => resetOffsets(name, [reason.topic]));
      return say("warn", { topic, n: reason.lag }, reset);
    }
    case "stuck":
    case "unattended": {
      const { msgId: id, brokerName, queueId, offset } = reason;
      const actions = [
        id && linkButton(t("open.theMessage"), href("message", { topic: reason.topic, id })),
        reason.kind === "stuck" && button(t("skipOne"), () => skipOne(name, reason)),
      ];
      return say("bad", { topic, brokerName, queueId, offset }, actions, circumstances(reason));
    }
    case "throttled": {
      const open = linkButton(t("open.thePolicy"), href("policy", { topic: reason.topic }));
      return say("warn", { topic, rate: code(reason.rate) }, open);
    }
    case "behind":
      return say("warn", { n: reason.lag, span: age(reason.storedAt) });
    case "broadcasting":
      return say("quiet");
    default:
      // A later server may know more reasons.
      return notice("warn", t("reason.other"), code(JSON.stringify(reason)));
  }
}

/** @param {Api.Blockage} blockage */
function circumstances({ topic, msgId, storedAt, holder, deliveries, queues }) {
  const sentences = [
    holder && rich(deliveries ? "reason.popper" : "reason.holder", { holder: code(holder) }),
    deliveries && t("reason.deliveries", { n: deliveries }),
    queues > 1 && t("reason.otherQueues", { n: queues - 1 }),
  ];
  const rest = sentences.filter(Boolean).map((it) => [it, t("gap")]);
  const id = msgId && messageLink(topic, msgId);
  return [
    id && storedAt ? paragraph(rich("reason.message", { id, span: age(storedAt) })) : null,
    paragraph(rest),
  ];
}

/**
 * Every broker sees the same members, so one's account of them will do.
 * @param {Api.Group} group
 * @param {string} topic
 */
function sides({ consumers }, topic) {
  const conflicts = Object.values(consumers).flatMap((it) => it.subscriptionConflicts ?? []);
  const items = conflicts
    .find((it) => it.topic === topic)
    ?.sides.map(({ expression, clientIds }) => {
      const wants = expression == null ? t("notSubscribed") : code(expression);
      return h("li", {}, wants, " ← ", clientIds.join(", "));
    });
  return h("ul", {}, items);
}
