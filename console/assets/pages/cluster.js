import { switchMaster } from "../actions/brokers.js";
import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { age, bytes, decimal, duration, list, percent, sum } from "../lib/format.js";
import { href } from "../lib/router.js";
import { gauge, lineChart } from "../ui/charts.js";
import { badge, button, card, columns, linkButton, stats } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { table } from "../ui/table.js";
import { doctorCard, readDoctor, tally } from "./doctor.js";

/** @typedef {Api.Replica & { group: Api.BrokerGroup }} Row */

const DISK_WARNING_PERCENT = 75;
const DISK_ALARM_PERCENT = 90;

/** @returns {import("../ui/parts.js").View} */
export function clusterPage() {
  const feed = read("cluster");
  const nameServers = read("session").answer?.value.nameServers;
  const elsewhere = h(
    "div",
    { class: "tools" },
    linkButton(t("open.topic"), href("topics")),
    linkButton(t("open.group"), href("groups")),
    linkButton(t("open.message"), href("messages")),
  );
  const checkup = feed.error?.status === 403 ? undefined : readDoctor();
  const view = (/** @type {Api.Cluster} */ it) => overview(it, checkup?.answer?.value);
  return {
    title: t("nav.cluster"),
    about: nameServers && t("nameServers", { addresses: list(nameServers) }),
    body: [loaded(feed, view, t("forbidden.cluster")), checkup ? doctorCard(checkup) : elsewhere],
  };
}

/**
 * @param {Api.Cluster} cluster
 * @param {Api.Finding[] | undefined} findings
 */
function overview({ groups, history }, findings) {
  const rows = groups.flatMap((group) => group.replicas.map((it) => ({ ...it, group })));
  const up = rows.filter((it) => it.isUp);
  const figures = rows.flatMap((it) => it.figures ?? []);
  /** @param {(figures: NonNullable<Api.Replica["figures"]>) => Api.Maybe<number>} figure */
  const known = (figure) => figures.flatMap((it) => figure(it) ?? []);
  const rates = lineChart({
    label: t("chart.rates"),
    samples: history,
    series: [
      [t("sends"), (it) => it.sendsPerSecond],
      [t("deliveries"), (it) => it.deliveriesPerSecond],
    ],
    format: decimal,
  });
  const latency = lineChart({
    label: t("chart.latency"),
    samples: history,
    series: [
      ["p50", (it) => it.sendP50Millis],
      ["p99", (it) => it.sendP99Millis],
    ],
    format: duration,
  });
  return [
    stats([
      [t("replicasUp"), `${up.length} / ${rows.length}`],
      [t("sendRate"), decimal(total(known((it) => it.sendsPerSecond)))],
      [t("deliveryRate"), decimal(total(known((it) => it.deliveriesPerSecond)))],
      [t("sendP99"), duration(highest(known((it) => it.sendP99Millis)))],
      [t("fullestDisk"), percent(highest(known((it) => it.diskPercent)))],
      [t("doctor"), tally(findings)],
    ]),
    columns(card(t("chart.rates"), rates), card(t("chart.latency"), latency)),
    card(t("brokers"), brokers(rows)),
  ];
}

/** @param {number[]} values */
function total(values) {
  return values.length ? sum(values, Number) : null;
}

/** @param {number[]} values */
function highest(values) {
  return values.length ? Math.max(...values) : null;
}

/** @param {Row[]} rows */
function brokers(rows) {
  return table({
    id: "brokers",
    rows,
    key: (it) => [it.group.brokerName, it.address, it.id],
    ifEmpty: t("brokers.none"),
    columns: [
      [t("broker"), ({ group }) => twoLines(h("b", {}, group.brokerName), origin(group))],
      [t("replica"), (it) => twoLines(it.address, [`#${it.id}`, life(it.figures)])],
      [
        t("role"),
        (it) => badge(it.isMaster ? "info" : "quiet", t(it.isMaster ? "master" : "slave")),
      ],
      [t("state"), state],
      [t("disk"), ({ figures }) => gauge(figures?.diskPercent, diskTone(figures?.diskPercent))],
      [t("log"), ({ figures }) => bytes(figures?.logBytes), "number"],
      [t("sendRate"), ({ figures }) => decimal(figures?.sendsPerSecond), "number"],
      [t("deliveryRate"), ({ figures }) => decimal(figures?.deliveriesPerSecond), "number"],
      ["p99", ({ figures }) => duration(figures?.sendP99Millis), "number"],
      ["", promotion, "actions"],
    ],
  });
}

/**
 * @param {import("../lib/dom.js").Child} main
 * @param {import("../lib/dom.js").Child} aside
 */
function twoLines(main, aside) {
  return [main, h("small", {}, aside)];
}

/** @param {Api.BrokerGroup} group */
function origin({ cluster, epoch }) {
  return epoch == null ? cluster : `${cluster} · ${t("epoch", { epoch })}`;
}

/** @param {Api.Replica["figures"]} figures */
function life(figures) {
  return figures && ` · ${figures.version} · ${t("uptime", { span: age(figures.startedAt) })}`;
}

/** @param {Row} replica */
function state({ isUp, inSync, behindBytes }) {
  if (!isUp) return badge("bad", t("down"));
  const behind = behindBytes ? h("small", {}, t("behindBy", { bytes: bytes(behindBytes) })) : null;
  if (inSync == null) return [badge("good", t("up")), behind];
  return [inSync ? badge("good", t("inSync")) : badge("warn", t("outOfSync")), behind];
}

function diskTone(used = 0) {
  if (used >= DISK_ALARM_PERCENT) return "bad";
  return used >= DISK_WARNING_PERCENT ? "warn" : "info";
}

/** @param {Row} row */
function promotion(row) {
  const isEligible = row.group.epoch != null && row.isUp && row.inSync && !row.isMaster;
  return isEligible && button(t("switch"), () => switchMaster(row.group.brokerName, row), "small");
}
