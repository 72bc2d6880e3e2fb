import { changePolicy } from "../actions/catalog.js";
import { named, rich, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { param } from "../lib/router.js";
import { badge, button, code, muted, topicLink } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

/** @returns {import("../ui/parts.js").View} */
export function policyPage() {
  const level = param("topic") ? "topic" : "namespace";
  const name = param(level);
  const feed = read("policy", { [level]: name });
  const entries = feed.answer?.value;
  /** @param {Api.PolicyEntry[]} rows */
  const keys = (rows) =>
    table({
      id: "page",
      rows,
      key: (it) => it.key,
      ifEmpty: t("noneKnown"),
      columns: [
        [t("policy.key"), (it) => h("b", {}, it.key)],
        [t("policy.value"), (it) => code(it.value), "name"],
        [
          t("policy.source"),
          (it) => badge(it.source === level ? "info" : "quiet", named("source", it.source)),
        ],
        [t("explanation"), (it) => muted(named("policy", it.key, "")), "prose"],
      ],
    });
  return {
    title: name,
    about: rich(`policy.${level}.about`, { topic: topicLink(name) }),
    actions:
      entries && button(t("policy.change"), () => changePolicy(level, name, entries), "primary"),
    body: h("div", { class: "card" }, loaded(feed, keys)),
  };
}
