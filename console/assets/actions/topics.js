// Creating and changing a topic, and sending to it.

import { rich, t } from "../i18n/index.js";
import { post } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { duration, list, permission } from "../lib/format.js";
import { act, sentence } from "../ui/dialog.js";
import { field, input, numberInput, select, withControl } from "../ui/forms.js";
import { code, facts, messageLink, paragraph, topicLink } from "../ui/parts.js";

/** @import { Values } from "../ui/forms.js" */

const DEFAULTS = { readQueueNums: 8, writeQueueNums: 8, perm: 6 };
const PERMISSIONS = [6, 4, 2];
const PREVIEW_CHARACTERS = 300;

export function createTopic() {
  act({
    title: t("topic.create"),
    fields: [
      field(t("topic"), input("topic", { required: true }), t("hint.namespace")),
      settingsFields(DEFAULTS),
      field(t("cluster"), input("cluster"), t("hint.cluster")),
    ],
    plan(values) {
      const topic = values("topic").trim();
      const cluster = values("cluster").trim();
      const settings = settingsFrom(values);
      const where = cluster || t("theCluster");
      return {
        summary: [sentence("topic.create.ask", { topic, where }), settingsFacts(settings)],
        run: () => post("updateTopic", { topic, cluster: cluster || undefined, ...settings }),
        report: ({ servers }) =>
          paragraph(rich("saved", { name: topicLink(topic), servers: list(servers) })),
      };
    },
  });
}

/**
 * @param {string} topic
 * @param {Api.TopicOnBroker[]} brokers
 */
export function changeTopic(topic, brokers) {
  const clusters = [...new Set(brokers.map((it) => it.cluster))];
  const places = [
    ...clusters.map((cluster) => ({
      label: t("allBrokersOf", { cluster }),
      scope: { cluster },
      affected: brokers.filter((it) => it.cluster === cluster),
    })),
    ...brokers.map((it) => ({
      label: it.brokerName,
      scope: { cluster: it.cluster, brokerName: it.brokerName },
      affected: [it],
    })),
  ];
  const options = Object.entries(places.map((it) => it.label));
  const fieldsAt = (/** @type {number} */ place) =>
    settingsFields(places[place]?.affected[0] ?? DEFAULTS);
  const present = h("div", { class: "fields" }, fieldsAt(0));
  const onchange = withControl(({ value }) => present.replaceChildren(...fieldsAt(Number(value))));
  act({
    title: t("topic.change"),
    fields: [field(t("broker"), select("place", options, "0", { onchange })), present],
    plan(values) {
      const { scope = {}, affected = [] } = places[Number(values("place"))] ?? {};
      const settings = settingsFrom(values);
      const where = list(affected.map((it) => it.brokerName));
      const shrinks = affected.some((it) => it.readQueueNums > settings.readQueueNums);
      return {
        summary: [sentence("topic.change.ask", { topic, where }), settingsFacts(settings)],
        caution: shrinks && t("topic.change.caution"),
        run: () => post("updateTopic", { topic, ...scope, ...settings }),
        report: ({ servers }) => paragraph(t("saved", { name: topic, servers: list(servers) })),
      };
    },
  });
}

/** @param {string} topic */
export function sendMessage(topic) {
  act({
    title: t("send"),
    fields: [
      field(t("body"), h("textarea", { name: "body", rows: 5, required: true })),
      field(t("tag"), input("tags")),
      field(t("keys"), input("keys"), t("hint.keys")),
      field(t("send.delay"), numberInput("delay", 0, 0)),
    ],
    plan(values) {
      const body = values("body");
      const tags = values("tags").trim() || undefined;
      const keys = values("keys").trim() || undefined;
      const delayMillis = Number(values("delay")) * 1000 || undefined;
      const isLong = body.length > PREVIEW_CHARACTERS;
      return {
        summary: [
          sentence("send.ask", { topic }),
          facts([
            [t("body"), code(isLong ? `${body.slice(0, PREVIEW_CHARACTERS)}…` : body)],
            [t("tag"), code(tags)],
            [t("keys"), code(keys)],
            [t("due"), delayMillis ? t("time.in", { span: duration(delayMillis) }) : t("atOnce")],
          ]),
        ],
        run: () => post("send", { topic, body, tags, keys, delayMillis }),
        report: ({ msgId, brokerName, sendStatus }) =>
          paragraph(rich("send.done", { id: messageLink(topic, msgId), brokerName, sendStatus })),
      };
    },
  });
}

/** @param {Api.TopicSettings} present */
function settingsFields({ readQueueNums, writeQueueNums, perm }) {
  /** @type {[string, string][]} */
  const options = [...new Set([...PERMISSIONS, perm])].map((it) => [String(it), permission(it)]);
  return [
    field(t("readQueues"), numberInput("read", readQueueNums, 1), t("hint.eachBroker")),
    field(t("writeQueues"), numberInput("write", writeQueueNums, 1), t("hint.eachBroker")),
    field(t("permission"), select("perm", options, String(perm))),
  ];
}

/** @param {Values} values */
function settingsFrom(values) {
  return {
    readQueueNums: Number(values("read")),
    writeQueueNums: Number(values("write")),
    perm: Number(values("perm")),
  };
}

/** @param {Api.TopicSettings} settings */
function settingsFacts({ readQueueNums, writeQueueNums, perm }) {
  return facts([
    [t("readQueues"), readQueueNums],
    [t("writeQueues"), writeQueueNums],
    [t("permission"), permission(perm)],
  ]);
}
