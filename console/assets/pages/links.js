import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { count, decimal, duration, sum } from "../lib/format.js";
import { href, param } from "../lib/router.js";
import { badge, card, linkButton, muted, stats, topicLink, when } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/** @returns {import("../ui/parts.js").View} */
export function linksPage() {
  const topic = param("topic");
  return {
    title: t("nav.links"),
    about: topic ? topicLink(topic) : t("links.about"),
    actions: topic && linkButton(t("links.all"), href("links")),
    body: loaded(read("links", { topic }), (links, isPartial) => [
      links.length > 0 && totals(links),
      card(t("links"), linkTable(links, isPartial)),
      topic && links.map(queueCard),
    ]),
  };
}

/** @param {Api.Link[]} links */
function totals(links) {
  const outbound = links.filter((it) => it.outbound);
  const delay = Math.max(0, ...outbound.map((it) => it.replicationDelayInSeconds));
  return stats([
    [t("links.connected"), `${links.filter((it) => it.connected).length} / ${links.length}`],
    [t("backlog"), count(sum(outbound, (it) => it.replicationBacklog))],
    [t("longestDelay"), seconds(delay)],
    [t("rateOut"), decimal(sum(links, (it) => it.msgRateOut))],
    [t("rateIn"), decimal(sum(links, (it) => it.msgRateIn))],
  ]);
}

/**
 * @param {Api.Link[]} rows
 * @param {boolean} isPartial
 */
function linkTable(rows, isPartial) {
  return table({
    id: "links",
    rows,
    key: (it) => [it.topic, it.remote],
    ifEmpty: t(isPartial ? "noneKnown" : "links.none"),
    columns: [
      [t("topic"), ({ topic }) => h("a", { href: href("links", { topic }) }, topic), "name"],
      [t("remote"), (it) => it.remote],
      [t("direction"), direction],
      ...figures(),
    ],
  });
}

/** @param {Api.Link} link */
function queueCard({ remote, queues }) {
  const queueTable = table({
    id: `queues.${remote}`,
    rows: queues,
    key: (it) => [it.brokerName, it.queue],
    ifEmpty: t("noneKnown"),
    columns: [[t("queue"), (it) => `${it.brokerName} / ${it.queue}`], ...figures()],
  });
  return card(t("links.queues", { remote }), queueTable);
}

/** @returns {import("../ui/table.js").Column<Api.LinkFigures>[]} */
function figures() {
  return [
    [
      t("state"),
      (it) => (it.connected ? badge("good", t("connected")) : badge("bad", t("disconnected"))),
    ],
    [t("backlog"), (it) => count(it.replicationBacklog), "number"],
    [t("delay"), (it) => seconds(it.replicationDelayInSeconds), "number"],
    [t("rateOut"), (it) => decimal(it.msgRateOut), "number"],
    [t("rateIn"), (it) => decimal(it.msgRateIn), "number"],
    [t("lastError"), lastError, "name"],
  ];
}

/** @param {Api.Link} link */
function direction({ outbound, inbound }) {
  if (outbound && inbound) return t("direction.both");
  return t(outbound ? "direction.out" : "direction.in");
}

/** @param {Api.LinkFigures} link */
function lastError({ lastError: error }) {
  if (!error) return muted(t("none"));
  return [h("span", { lang: "en" }, error.cause), h("small", {}, when(error.at))];
}

/** @param {number} value */
function seconds(value) {
  return value ? duration(value * 1000) : t("unit.seconds", { n: 0 });
}
