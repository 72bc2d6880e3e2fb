// Live data. A view calls `read` each time it is drawn, and what it stops reading is dropped.
// Each URL has its own feed with one request at a time, so no answer can overwrite a newer one.

import { ApiError, get, queryString } from "./api.js";
import { redraw } from "./redraw.js";

/** @import { Query } from "./api.js" */

const EVERY_MILLIS = 3000;
const OVERDUE_MILLIS = 10_000;
const TYPING_MILLIS = 150;
/** After these, the last answer is not old but wrong. */
const FINAL_STATUSES = [401, 403, 404];
/** Asking again by itself would only fill the servers' logs. */
const LASTING_STATUSES = [400, 403, 501];

/** @type {Map<string, Feed<unknown>>} */
let feeds = new Map();
/** @type {Map<string, Feed<unknown>>} */
let earlier = new Map();

/** @template T */
export class Feed {
  /** @type {Api.Answer<T> | undefined} */
  answer;
  /** @type {ApiError | undefined} Why the last request failed. */
  error;
  answeredAt = 0;
  /** Whether `answer` is that of the list's previous filter or page. */
  isBorrowed = false;
  #endedAt = 0;
  #askedAt = 0;
  /** @type {AbortController | undefined} */
  #request;
  #ask;

  /**
   * @param {string} path
   * @param {(signal: AbortSignal) => Promise<Api.Answer<T>>} ask
   * @param {number} every
   */
  constructor(path, ask, every) {
    this.path = path;
    this.#ask = ask;
    this.every = every;
  }

  get isLoading() {
    return this.#request !== undefined;
  }

  get isStale() {
    const patience = Math.max(this.every, OVERDUE_MILLIS);
    const isOverdue = this.isLoading && Date.now() - this.#askedAt > patience;
    return this.answer !== undefined && (this.error !== undefined || isOverdue);
  }

  get isDue() {
    if (this.error && LASTING_STATUSES.includes(this.error.status)) return false;
    return !this.isLoading && Date.now() - this.#endedAt >= this.every;
  }

  async load(delay = 0) {
    this.stop();
    const request = new AbortController();
    this.#request = request;
    this.#askedAt = Date.now();
    if (delay) await new Promise((resolve) => setTimeout(resolve, delay));
    const outcome = await this.#ask(request.signal).catch(ApiError.from);
    if (request.signal.aborted) return;
    this.#request = undefined;
    this.#endedAt = Date.now();
    if (outcome instanceof ApiError) {
      this.error = outcome;
      if (this.isBorrowed || FINAL_STATUSES.includes(outcome.status)) this.answer = undefined;
    } else {
      this.answer = outcome;
      this.answeredAt = this.#endedAt;
      this.error = undefined;
    }
    this.isBorrowed = false;
    redraw();
  }

  stop() {
    this.#request?.abort();
    this.#request = undefined;
  }
}

/**
 * @template {keyof Api.Reads} Path
 * @param {Path} path
 * @param {Query} [query]
 * @param {{ every?: number, isList?: boolean }} [options] A list stays in view while the next
 *   one loads, which waits for a pause in typing.
 * @returns {Feed<Api.Reads[Path]>}
 */
export function read(path, query = {}, { every = EVERY_MILLIS, isList = false } = {}) {
  const url = path + queryString(query);
  let feed = feeds.get(url) ?? earlier.get(url);
  if (!feed) {
    feed = new Feed(path, (signal) => get(path, query, signal), every);
    if (isList) feed.answer = [...earlier.values()].find((it) => it.path === path)?.answer;
    feed.isBorrowed = feed.answer !== undefined;
    feed.load(feed.isBorrowed ? TYPING_MILLIS : 0);
  }
  feeds.set(url, feed);
  return /** @type {Feed<Api.Reads[Path]>} */ (feed);
}

/**
 * Runs `view`, and stops the feeds that it no longer reads.
 * @template T
 * @param {() => T} view
 */
export function tracking(view) {
  [earlier, feeds] = [feeds, new Map()];
  const drawn = view();
  for (const [url, feed] of earlier) if (!feeds.has(url)) feed.stop();
  return drawn;
}

/** The feeds that have been read so far in this drawing. */
export function feedsInView() {
  return [...feeds.values()];
}

export function refreshDue() {
  for (const feed of feeds.values()) if (feed.isDue) feed.load();
}

/** For when something has been changed. */
export function refreshAll() {
  for (const feed of feeds.values()) feed.load();
  redraw();
}

/** For when the account changes: nothing that the last one saw stays in view. */
export function forgetAll() {
  for (const feed of feeds.values()) feed.stop();
  feeds.clear();
  redraw();
}
