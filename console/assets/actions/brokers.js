// Moving a broker's master to another of its replicas.

import { t } from "../i18n/index.js";
import { post } from "../lib/api.js";
import { act, sentence } from "../ui/dialog.js";
import { paragraph } from "../ui/parts.js";

/**
 * @param {string} brokerName
 * @param {Api.Replica} replica
 */
export function switchMaster(brokerName, { id, address }) {
  act({
    title: t("switch.title"),
    plan: () => ({
      summary: sentence("switch.ask", { brokerName, id, address }),
      caution: t("switch.caution"),
      run: () => post("switchMaster", { brokerName, id }),
      report: ({ masterAddress, epoch }) => paragraph(t("switch.done", { masterAddress, epoch })),
    }),
  });
}
