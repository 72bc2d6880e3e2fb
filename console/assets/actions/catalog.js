// Changing tenants, namespaces and policies.

import { named, t } from "../i18n/index.js";
import { post } from "../lib/api.js";
import { list } from "../lib/format.js";
import { act, sentence } from "../ui/dialog.js";
import { asOptions, field, input, select } from "../ui/forms.js";
import { code, facts, muted, paragraph } from "../ui/parts.js";

/** The keys by which messages can be deleted or skipped. */
const LOSSY_KEYS = ["ttl", "retentionTime", "retentionSize", "backlogQuota", "backlogPolicy"];
const NAMESPACE_KEYS = ["autoCreateTopic", "autoCreateGroup", "maxTopics"];

const report = () => paragraph(t("catalog.done"));

/** @param {Api.Tenant} [present] Without one, it creates a tenant. */
export function updateTenant(present) {
  const [admins, clusters] = [present?.adminKeys.join(", "), present?.allowedClusters.join(", ")];
  act({
    title: t(present ? "tenant.change" : "tenant.create"),
    fields: [
      !present && field(t("tenant"), input("tenant", { required: true })),
      field(t("adminKeys"), input("admins", { value: admins }), t("hint.adminKeys")),
      field(t("allowedClusters"), input("clusters", { value: clusters }), t("hint.clusters")),
    ],
    plan(values) {
      const tenant = present?.tenant ?? values("tenant").trim();
      const [adminKeys, allowedClusters] = [names(values("admins")), names(values("clusters"))];
      return {
        summary: [
          sentence(present ? "tenant.change.ask" : "tenant.create.ask", { tenant }),
          facts([
            [t("adminKeys"), list(adminKeys) || t("none")],
            [t("allowedClusters"), list(allowedClusters) || t("any")],
          ]),
        ],
        run: () => post("updateTenant", { tenant, adminKeys, allowedClusters }),
        report,
      };
    },
  });
}

/** @param {string[]} tenants */
export function createNamespace(tenants) {
  act({
    title: t("namespace.create"),
    fields: [
      field(t("namespace"), input("namespace", { required: true })),
      field(t("tenant"), select("tenant", asOptions(tenants))),
    ],
    plan(values) {
      const [tenant, namespace] = [values("tenant"), values("namespace").trim()];
      return {
        summary: sentence("namespace.create.ask", { tenant, namespace, prefix: `${namespace}%` }),
        run: () => post("updateNamespace", { tenant, namespace }),
        report,
      };
    },
  });
}

/**
 * @param {"topic" | "namespace"} level
 * @param {string} name
 * @param {Api.PolicyEntry[]} policy
 */
export function changePolicy(level, name, policy) {
  const entries = policy.filter((it) => level === "namespace" || !NAMESPACE_KEYS.includes(it.key));
  const own = (/** @type {Api.PolicyEntry} */ it) => (it.source === level ? it.value : "");
  const fields = entries.map((it) => {
    const control = input(it.key, { value: own(it), placeholder: own(it) ? "" : it.value });
    return field(it.key, control, named("policy", it.key, ""));
  });
  act({
    title: t("policy.change"),
    fields: [paragraph(muted(t("hint.inherit"))), fields],
    plan(values) {
      const wanted = (/** @type {string} */ key) => values(key).trim();
      const changed = entries.filter((it) => wanted(it.key) !== own(it));
      if (changed.length === 0) return t("policy.unchanged");
      const keys = Object.fromEntries(changed.map(({ key }) => [key, wanted(key) || null]));
      const shown = (/** @type {string} */ key) => (keys[key] ? code(keys[key]) : t("inherited"));
      return {
        summary: [
          sentence(`policy.${level}.ask`, { name }),
          facts(changed.map(({ key, value }) => [key, [code(value), " → ", shown(key)]])),
        ],
        caution: changed.some((it) => LOSSY_KEYS.includes(it.key)) && t("policy.caution"),
        run: () => post("setPolicy", { [level]: name, keys }),
        report,
      };
    },
  });
}

/** @param {string} text */
function names(text) {
  return text.split(/[\s,，、]+/).filter(Boolean);
}
