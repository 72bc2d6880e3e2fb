import { createNamespace, updateTenant } from "../actions/catalog.js";
import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { read } from "../lib/feeds.js";
import { count, list } from "../lib/format.js";
import { href } from "../lib/router.js";
import { button, card, code, muted, notice, quoted } from "../ui/parts.js";
import { loaded } from "../ui/states.js";
import { table } from "../ui/table.js";

const EVERY_MILLIS = 10_000;

/** @returns {import("../ui/parts.js").View} */
export function tenantsPage() {
  const feed = read("catalog", {}, { every: EVERY_MILLIS });
  const tenants = feed.answer?.value.tenants.map((it) => it.tenant);
  return {
    title: t("nav.tenants"),
    about: t("tenants.about"),
    actions: tenants && [
      button(t("tenant.create"), () => updateTenant()),
      tenants.length > 0 &&
        button(t("namespace.create"), () => createNamespace(tenants), "primary"),
    ],
    body: loaded(feed, catalog),
  };
}

/** @param {Api.Catalog} catalog */
function catalog({ tenants, namespaces, topics, stale }) {
  const owned = (/** @type {string} */ tenant) => namespaces.filter((it) => it.tenant === tenant);
  const tenantTable = table({
    id: "tenants",
    rows: tenants,
    key: (it) => it.tenant,
    ifEmpty: t("tenants.none"),
    columns: [
      [t("tenant"), (it) => h("b", {}, it.tenant), "name"],
      [t("adminKeys"), (it) => list(it.adminKeys) || muted(t("none")), "name"],
      [t("allowedClusters"), (it) => list(it.allowedClusters) || muted(t("any")), "name"],
      [t("namespaces"), (it) => count(owned(it.tenant).length), "number"],
      ["", (it) => button(t("tenant.change"), () => updateTenant(it), "small"), "actions"],
    ],
  });
  const namespaceTable = table({
    id: "namespaces",
    rows: namespaces,
    key: (it) => it.namespace,
    ifEmpty: t("namespaces.none"),
    columns: [
      [t("namespace"), (it) => policyLink("namespace", it.namespace), "name"],
      [t("tenant"), (it) => it.tenant, "name"],
      [t("policy"), (it) => summary(it.policy), "name"],
    ],
  });
  const topicTable = table({
    id: "topics",
    rows: topics,
    key: (it) => it.topic,
    ifEmpty: t("topicPolicies.none"),
    columns: [
      [t("topic"), (it) => policyLink("topic", it.topic), "name"],
      [t("policy"), (it) => summary(it.policy), "name"],
      [t("schemaVersions"), (it) => count(it.schemaVersions), "number"],
    ],
  });
  return [
    stale && notice("warn", t("catalog.stale"), quoted(stale)),
    card(t("tenants"), tenantTable),
    card(t("namespaces"), namespaceTable),
    card(t("topicPolicies"), topicTable),
  ];
}

/**
 * @param {"namespace" | "topic"} level
 * @param {string} name
 */
function policyLink(level, name) {
  return h("a", { href: href("policy", { [level]: name }) }, name);
}

/** @param {Api.Policy} policy */
function summary(policy) {
  const keys = Object.entries(policy).map((pair) => code(pair.join("=")));
  return keys.length ? h("div", { class: "chips" }, keys) : muted(t("inherited"));
}
