// A view is `#/page?name=value`, so each has a link and needs nothing of the server.

import { queryString } from "./api.js";
import { redraw } from "./redraw.js";

/** @import { Query } from "./api.js" */
/**
 * @typedef {"cluster" | "topics" | "topic" | "groups" | "group" | "messages" | "message"
 *   | "dead-letters" | "timers" | "tenants" | "policy" | "links"} PageName
 */

export function route() {
  const [, page, query] = /^#?\/?([^?]*)\??(.*)$/s.exec(location.hash) ?? [];
  return { page: page || "cluster", query: Object.fromEntries(new URLSearchParams(query)) };
}

/**
 * A parameter of the present view, or "".
 * @param {string} name
 */
export function param(name) {
  return route().query[name] ?? "";
}

/**
 * @param {PageName} page
 * @param {Query} [query]
 */
export function href(page, query = {}) {
  return `#/${page}${queryString(query)}`;
}

/**
 * @param {PageName} page
 * @param {Query} [query]
 */
export function go(page, query) {
  location.hash = href(page, query);
}

/**
 * Changes parameters of the present view, without a step for Back to undo.
 * @param {Query} changes
 */
export function amend(changes) {
  const { page, query } = route();
  history.replaceState(null, "", `#/${page}${queryString({ ...query, ...changes })}`);
  redraw();
}
