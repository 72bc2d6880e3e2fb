import { createGroup } from "../actions/groups.js";
import { named, t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { count, decimal, UNKNOWN } from "../lib/format.js";
import { param } from "../lib/router.js";
import { filterBar, listQuery } from "../ui/lists.js";
import { badge, button, groupLink } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { LIST_SIZE, table } from "../ui/table.js";

const EVERY_MILLIS = 5000;

/** @returns {import("../ui/parts.js").View} */
export function groupsPage() {
  const feed = read("groups", listQuery(), { every: EVERY_MILLIS, isList: true });
  return {
    title: t("nav.groups"),
    about: feed.answer && t("groups.count", { n: feed.answer.value.total }),
    actions: button(t("group.create"), createGroup, "primary"),
    body: [
      filterBar("group"),
      h("div", { class: "card" }, loaded(feed, groups, t("forbidden.list"))),
    ],
  };
}

/**
 * @param {Api.Reads["groups"]} found
 * @param {boolean} isPartial
 */
function groups({ total, groups: rows }, isPartial) {
  const none = param("filter") ? "noMatch" : "groups.none";
  return table({
    id: "page",
    rows,
    total,
    size: LIST_SIZE,
    key: (it) => it.group,
    ifEmpty: t(isPartial ? "noneKnown" : none),
    columns: [
      [t("group"), (it) => groupLink(it.group), "name"],
      [t("members"), members],
      [t("consumeType"), (it) => named("type", it.consumeType ?? UNKNOWN)],
      [t("messageModel"), (it) => named("model", it.messageModel ?? UNKNOWN)],
      [t("deliveryRate"), (it) => decimal(it.pullsPerSecond), "number"],
      [t("lag"), (it) => count(it.messageModel === "BROADCASTING" ? null : it.lag), "number"],
    ],
  });
}

/** @param {Api.GroupSummary} group */
function members({ members, lag }) {
  if (members > 0) return badge("good", t("online", { n: members }));
  return badge(lag > 0 ? "warn" : "quiet", t("offline"));
}
