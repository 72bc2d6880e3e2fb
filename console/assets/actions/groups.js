// Creating and changing a group, and moving it on.

import { rich, t } from "../i18n/index.js";
import { post } from "../lib/api.js";
import { dateTime, inputTime, list, sum } from "../lib/format.js";
import { act, sentence } from "../ui/dialog.js";
import {
  asOptions,
  checkbox,
  field,
  input,
  nameInput,
  numberInput,
  select,
  timeInput,
} from "../ui/forms.js";
import { code, facts, groupLink, paragraph, yesNo } from "../ui/parts.js";

/** @import { Values } from "../ui/forms.js" */

const HOUR_MILLIS = 3_600_000;
const SWITCHES = /** @type {const} */ ([
  "consumeEnable",
  "consumeBroadcastEnable",
  "consumeMessageOrderly",
]);
const DEFAULTS = {
  consumeEnable: true,
  consumeBroadcastEnable: true,
  consumeMessageOrderly: false,
  retryMaxTimes: 16,
};

export function createGroup() {
  act({
    title: t("group.create"),
    fields: [
      field(t("group"), input("group", { required: true }), t("hint.namespace")),
      settingsFields(DEFAULTS),
    ],
    plan: (values) => update("group.create.ask", values("group").trim(), values),
  });
}

/**
 * @param {string} group
 * @param {Api.GroupSettings} settings
 */
export function changeGroup(group, settings) {
  act({
    title: t("group.change"),
    fields: settingsFields(settings),
    plan: (values) => update("group.change.ask", group, values),
  });
}

/** @param {Api.GroupSettings} settings */
export function settingsFacts(settings) {
  /** @type {[string, string][]} */
  const switches = SWITCHES.map((name) => [t(name), yesNo(settings[name])]);
  return facts([...switches, [t("retryMaxTimes"), settings.retryMaxTimes]]);
}

/**
 * @param {string} group
 * @param {string[]} topics Those on which it has offsets. A new group may start on any.
 */
export function resetOffsets(group, topics) {
  const time = timeInput("time", { value: inputTime(Date.now() - HOUR_MILLIS), required: true });
  act({
    title: t("reset"),
    fields: [
      field(
        t("topic"),
        topics.length ? select("topic", asOptions(topics)) : nameInput("topic", ""),
      ),
      field(t("reset.time"), time, t("hint.localTime")),
      checkbox("toEnd", t("reset.toEnd"), false, {
        onchange: () => time.toggleAttribute("disabled"),
      }),
    ],
    plan(values) {
      const topic = values("topic").trim();
      const at = values("toEnd") ? undefined : new Date(values("time")).getTime();
      return {
        summary:
          at === undefined
            ? sentence("reset.end.ask", { group, topic })
            : sentence("reset.time.ask", { group, topic, time: dateTime(at) }),
        caution: t(at === undefined ? "reset.end.caution" : "reset.time.caution"),
        run: () => post("resetOffsets", { group, topic, time: at }),
        report: (queues) => paragraph(t("reset.done", { n: queues.length })),
      };
    },
  });
}

/**
 * @param {string} group
 * @param {Api.Queue[]} queues Those that may be chosen from.
 */
export function skip(group, queues) {
  const topics = asOptions([...new Set(queues.map((it) => it.topic))]);
  const brokers = asOptions([...new Set(queues.map((it) => it.brokerName))]);
  act({
    title: t("skip"),
    fields: [
      field(t("topic"), select("topic", topics)),
      field(t("broker"), select("broker", brokers)),
      field(t("skip.count"), numberInput("count", 1, 1)),
    ],
    plan(values) {
      const [topic, brokerName, n] = [values("topic"), values("broker"), Number(values("count"))];
      return {
        summary: sentence("skip.ask", { n, group, topic, brokerName }),
        caution: t("skip.caution"),
        run: () => post("skip", { group, topic, brokerName, count: n }),
        report: skipped,
      };
    },
  });
}

/**
 * The server refuses if the group has moved on meanwhile, so no other message can be lost.
 * @param {string} group
 * @param {Api.Blockage} blockage
 */
export function skipOne(group, { topic, brokerName, queueId, offset, msgId }) {
  act({
    title: t("skipOne"),
    plan: () => ({
      summary: [
        sentence("skipOne.ask", { group, topic, brokerName, queueId, offset }),
        msgId && facts([[t("messageId"), code(msgId)]]),
      ],
      caution: t("skipOne.caution"),
      run: () => post("skip", { group, topic, brokerName, queueId, offset }),
      report: skipped,
    }),
  });
}

/**
 * @param {string} group
 * @param {{ topic?: string, id?: string }} selection
 * @param {number} n How many match at present.
 */
export function replay(group, { topic, id }, n) {
  act({
    title: t("replay.title"),
    plan: () => ({
      summary: [
        sentence("replay.ask", { n, group }),
        facts([
          [t("topic"), topic || t("any")],
          [t("idOrKey"), id || t("any")],
        ]),
      ],
      run: () => post("replay", { group, topic: topic || undefined, id: id || undefined }),
      report: (count) => paragraph(t("replay.done", { n: count })),
    }),
  });
}

/** @param {Api.Writes["skip"]} counts */
function skipped(counts) {
  return paragraph(t("skip.done", { n: sum(Object.values(counts), Number) }));
}

/** @param {Api.GroupSettings} present */
function settingsFields(present) {
  return [
    SWITCHES.map((name) => checkbox(name, t(name), present[name])),
    field(t("retryMaxTimes"), numberInput("retryMaxTimes", present.retryMaxTimes, 0)),
    field(t("cluster"), input("cluster"), t("hint.cluster")),
  ];
}

/**
 * @param {"group.create.ask" | "group.change.ask"} question
 * @param {string} group
 * @param {Values} values
 * @returns {import("../ui/dialog.js").Plan<Api.Writes["updateGroup"]>}
 */
function update(question, group, values) {
  const cluster = values("cluster").trim();
  const settings = { ...DEFAULTS, retryMaxTimes: Number(values("retryMaxTimes")) };
  for (const name of SWITCHES) settings[name] = values(name) !== "";
  return {
    summary: [
      sentence(question, { group, where: cluster || t("theCluster") }),
      settingsFacts(settings),
    ],
    caution: !settings.consumeEnable && t("group.change.caution"),
    run: () => post("updateGroup", { group, cluster: cluster || undefined, ...settings }),
    report: ({ servers }) =>
      paragraph(rich("saved", { name: groupLink(group), servers: list(servers) })),
  };
}
