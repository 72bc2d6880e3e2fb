import { switchMaster } from "../actions/brokers.js";
import { named, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { age, bytes, clock, count, decimal, duration, list, sum, UNKNOWN } from "../lib/format.js";
import { href } from "../lib/router.js";
import { gauge, lineChart } from "../ui/charts.js";
import {
  badge,
  button,
  card,
  columns,
  linkButton,
  muted,
  notice,
  quoted,
  stats,
} from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/** @typedef {Api.Replica & { group: Api.BrokerGroup }} Row */

/** The doctor watches the groups for several seconds, and asks every server. */
const DOCTOR_MILLIS = 120_000;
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
  const isForbidden = feed.error?.status === 403;
  return {
    title: t("nav.cluster"),
    about: nameServers && t("nameServers", { addresses: list(nameServers) }),
    body: [loaded(feed, overview, t("forbidden.cluster")), isForbidden ? elsewhere : doctor()],
  };
}

/** @param {Api.Cluster} cluster */
function overview({ groups, history }) {
  const rows = groups.flatMap((group) => group.replicas.map((it) => ({ ...it, group })));
  const up = rows.filter((it) => it.isUp);
  const figures = rows.flatMap((it) => it.figures ?? []);
  // With no broker answering, the last sample is not the present.
  const now = figures.length ? history.at(-1) : undefined;
  const fullest = Math.max(...figures.map((it) => it.diskPercent));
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
      [t("sendRate"), decimal(now?.sendsPerSecond)],
      [t("deliveryRate"), decimal(now?.deliveriesPerSecond)],
      [t("sendP99"), duration(now?.sendP99Millis)],
      [t("stored"), figures.length ? bytes(sum(figures, (it) => it.logBytes)) : UNKNOWN],
      [t("fullestDisk"), figures.length ? `${count(fullest)}%` : UNKNOWN],
    ]),
    columns(card(t("chart.rates"), rates), card(t("chart.latency"), latency)),
    card(t("brokers"), brokers(rows)),
  ];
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

function diskTone(percent = 0) {
  if (percent >= DISK_ALARM_PERCENT) return "bad";
  return percent >= DISK_WARNING_PERCENT ? "warn" : "info";
}

/** @param {Row} row */
function promotion(row) {
  const isEligible = row.group.epoch != null && row.isUp && row.inSync && !row.isMaster;
  return isEligible && button(t("switch"), () => switchMaster(row.group.brokerName, row), "small");
}

function doctor() {
  const feed = read("doctor", {}, { every: DOCTOR_MILLIS });
  const checked = feed.answeredAt > 0 && t("doctor.checked", { time: clock(feed.answeredAt) });
  const tools = [
    muted(feed.isLoading ? t("doctor.checking") : checked),
    button(t("doctor.again"), () => feed.isLoading || feed.load(), "small"),
  ];
  const findings = loaded(feed, (all, isPartial) => {
    if (all.length > 0) return all.map(finding);
    return !isPartial && notice("good", t("doctor.healthy"));
  });
  return card(t("doctor"), findings, tools);
}

/** @param {Api.Finding} finding */
function finding({ severity, check, what, advice, commands }) {
  const tone = severity === "problem" ? "bad" : "warn";
  const more = h(
    "details",
    {},
    h("summary", {}, t("doctor.advice")),
    quoted(advice),
    commands.length > 0 && h("pre", {}, commands.join("\n")),
  );
  const title = [named("check", check), " ", badge(tone, named("severity", severity))];
  return notice(tone, title, [quoted(what), more]);
}
