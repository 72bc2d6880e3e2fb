// The lists of topics and of groups, which the server filters and cuts into pages.

import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { amend, go, param } from "../lib/router.js";
import { checkbox, form, input, withControl } from "./forms.js";
import { LIST_SIZE, pageOf } from "./table.js";

export function listQuery() {
  const [filter, all] = [param("filter").trim(), param("all")];
  return { filter, all, offset: pageOf("page") * LIST_SIZE, limit: LIST_SIZE };
}

/**
 * What is typed filters the list. It can also be opened as a name, which needs no right to list.
 * @param {"topic" | "group"} kind
 */
export function filterBar(kind) {
  const label = t(`${kind}s.filter`);
  const filter = input("filter", {
    type: "search",
    value: param("filter"),
    required: true,
    placeholder: label,
    "aria-label": label,
    oninput: withControl(({ value }) => amend({ filter: value, page: null })),
  });
  return form(
    { class: "toolbar", role: "search" },
    (values) => go(kind, { [kind]: values("filter").trim() }),
    filter,
    h("button", { class: "button" }, t("openByName")),
    checkbox("all", t(`${kind}s.all`), param("all") === "true", {
      onchange: withControl(({ checked }) => amend({ all: checked || null, page: null })),
    }),
  );
}
