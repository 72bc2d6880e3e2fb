// The doctor's findings, on the cluster's page.

import { named, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { clock, UNKNOWN } from "../lib/format.js";
import { badge, button, card, muted, notice, quoted } from "../ui/parts.js";
import { loaded } from "../ui/states.js";

/** The doctor watches the groups for several seconds, and asks every server. */
const EVERY_MILLIS = 120_000;
const MOST_ALIKE = 10;

export function readDoctor() {
  return read("doctor", {}, { every: EVERY_MILLIS });
}

/** @param {Api.Finding[] | undefined} findings */
export function tally(findings) {
  if (!findings) return UNKNOWN;
  const problems = findings.filter((it) => it.severity === "problem").length;
  if (problems) return h("span", { class: "bad" }, t("doctor.problems", { n: problems }));
  if (findings.length)
    return h("span", { class: "warn" }, t("doctor.warnings", { n: findings.length }));
  return h("span", { class: "good" }, t("none"));
}

/** @param {ReturnType<typeof readDoctor>} feed */
export function doctorCard(feed) {
  const checked = feed.answeredAt > 0 && t("doctor.checked", { time: clock(feed.answeredAt) });
  const tools = [
    muted(feed.isLoading ? t("doctor.checking") : checked),
    button(t("doctor.again"), () => feed.isLoading || feed.load(), "small"),
  ];
  const body = loaded(feed, (findings, isPartial) => {
    if (findings.length === 0) return !isPartial && notice("good", t("doctor.healthy"));
    // What is wrong with one broker is often wrong with all.
    const kinds = new Map(findings.map((it) => [`${it.severity} ${it.check}`, it]));
    return [...kinds.values()].map((kind) => alike(kind, findings));
  });
  return card(t("doctor"), body, tools);
}

/**
 * @param {Api.Finding} kind
 * @param {Api.Finding[]} findings
 */
function alike({ severity, check }, findings) {
  const tone = severity === "problem" ? "bad" : "warn";
  const title = [named("check", check), " ", badge(tone, named("severity", severity))];
  const items = findings.filter((it) => it.severity === severity && it.check === check);
  const more = items.length - MOST_ALIKE;
  const rest = more > 0 && muted(t("doctor.more", { n: more }));
  return notice(tone, title, [items.slice(0, MOST_ALIKE).map(finding), rest]);
}

/** @param {Api.Finding} finding */
function finding({ what, advice, commands }) {
  return h(
    "details",
    {},
    h("summary", {}, h("span", { lang: "en" }, what), " ", h("u", {}, t("doctor.advice"))),
    quoted(advice),
    commands.length > 0 && h("pre", {}, commands.join("\n")),
  );
}
