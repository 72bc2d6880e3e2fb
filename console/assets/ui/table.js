// Tables, in pages. The page is part of the view's link.

import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { amend, param } from "../lib/router.js";
import { button, empty } from "./parts.js";

/** @import { Child } from "../lib/dom.js" */

/** @typedef {"number" | "name" | "prose" | "actions"} Kind Names and prose may take several lines. */

/**
 * @template Row
 * @typedef {[title: string, cell: (row: Row) => Child, kind?: Kind]} Column
 */

/**
 * @template Row
 * @typedef {object} Table
 * @property {string} id The parameter that holds the page's number.
 * @property {Row[]} rows
 * @property {(row: Row) => unknown} key Tells a row from the others, wherever it moves.
 * @property {Column<Row>[]} columns
 * @property {Child} ifEmpty
 * @property {number} [size]
 * @property {number} [total] Given if `rows` is one page, which the server has cut.
 */

const PAGE_SIZE = 20;
export const LIST_SIZE = 50;
/** The most items of a listing that the server gives. */
export const LISTING_LIMIT = 1000;

/**
 * From 0.
 * @param {string} id
 */
export function pageOf(id) {
  return Math.max(0, (Number.parseInt(param(id), 10) || 1) - 1);
}

/**
 * @template Row
 * @param {Table<Row>} spec
 */
export function table({ id, rows, key, columns, ifEmpty, size = PAGE_SIZE, total }) {
  const all = total ?? rows.length;
  if (all === 0) return empty(ifEmpty);
  const last = Math.ceil(all / size) - 1;
  const page = Math.min(pageOf(id), last);
  // The list has shrunk, so the server was asked for a page beyond its end.
  if (total !== undefined && page < pageOf(id)) amend({ [id]: page + 1 });
  const shown = total === undefined ? rows.slice(page * size, (page + 1) * size) : rows;
  const titles = columns.map(([title, , kind]) => h("th", { scope: "col", class: kind }, title));
  const lines = shown.map((row) => {
    const cells = columns.map(([, cell, kind]) => h("td", { class: kind }, cell(row)));
    return h("tr", { "data-key": JSON.stringify(key(row)) }, cells);
  });
  const grid = h("table", {}, h("thead", {}, h("tr", {}, titles)), h("tbody", {}, lines));
  const range = { from: page * size + 1, to: Math.min(all, (page + 1) * size), total: all };
  return h(
    "div",
    {},
    h("div", { class: "scroller" }, grid),
    last > 0 && pager(id, page, last, t("pager.range", range)),
  );
}

/**
 * Says so if the server has more than it gave.
 * @param {Api.Listing<unknown>} listing
 */
export function remainder({ total, first }) {
  const text = t("pager.first", { shown: first.length, total });
  return total > first.length && h("p", { class: "footnote" }, text);
}

/**
 * @param {string} id
 * @param {number} page
 * @param {number} last
 * @param {string} range
 */
function pager(id, page, last, range) {
  const steps = /** @type {const} */ ([
    ["pager.start", 0],
    ["pager.previous", Math.max(page - 1, 0)],
    ["pager.next", Math.min(page + 1, last)],
    ["pager.end", last],
  ]);
  const buttons = steps.map(([label, target]) => {
    const step = button(t(label), () => amend({ [id]: target ? target + 1 : null }), "small");
    // A disabled button would lose the keyboard's focus.
    step.setAttribute("aria-disabled", String(target === page));
    return step;
  });
  return h("div", { class: "pager" }, h("span", {}, range), buttons);
}
