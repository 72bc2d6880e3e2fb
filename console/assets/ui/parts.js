// The small pieces that pages are made of.

import { t } from "../i18n/index.js";
import { h } from "../lib/dom.js";
import { dateTime, relative, UNKNOWN } from "../lib/format.js";
import { href } from "../lib/router.js";
import { icon } from "./icons.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {"good" | "warn" | "bad" | "info" | "quiet"} Tone */
/** @typedef {{ title: string, about?: Child, actions?: Child, body: Child }} View */

/** A table may cut short what is longer. */
const LONG_TEXT = 36;

/**
 * @param {string} title
 * @param {Child} body
 * @param {Child} [tools]
 */
export function card(title, body, tools) {
  return h(
    "section",
    { class: "card", "aria-label": title, "data-key": title },
    h("header", {}, h("h2", {}, title), h("div", { class: "tools" }, tools)),
    body,
  );
}

/** @param {...Child} cards */
export function columns(...cards) {
  return h("div", { class: "columns" }, cards);
}

/** @param {[label: string, value: Child][]} figures */
export function stats(figures) {
  return definitions("stats", figures);
}

/** @param {[label: string, value: Child][]} entries */
export function facts(entries) {
  return definitions("facts", entries);
}

/**
 * @param {string} kind
 * @param {[string, Child][]} entries
 */
function definitions(kind, entries) {
  const rows = entries.map(([term, it]) => h("div", {}, h("dt", {}, term), h("dd", {}, it)));
  return h("dl", { class: kind }, rows);
}

/**
 * @param {Tone} tone
 * @param {string} text
 */
export function badge(tone, text) {
  return h("span", { class: `badge ${tone}` }, text);
}

/**
 * @param {Tone} tone
 * @param {Child} title
 * @param {Child} [detail]
 * @param {Child} [actions]
 */
export function notice(tone, title, detail, actions) {
  return h(
    "div",
    { class: `notice ${tone}` },
    icon(tone),
    h("div", { class: "words" }, h("strong", {}, title), detail),
    h("div", { class: "tools" }, actions),
  );
}

/** @param {Child} text */
export function paragraph(text) {
  return h("p", {}, text);
}

/**
 * A sentence of the server's, which speaks English.
 * @param {string} text
 */
export function quoted(text) {
  return h("p", { lang: "en" }, text);
}

/** @param {Child} text */
export function empty(text) {
  return h("p", { class: "empty" }, text);
}

/** @param {Child} text */
export function muted(text) {
  return h("span", { class: "muted" }, text);
}

/**
 * Text that a client chose, set apart from the console's own words.
 * @param {Api.Maybe<string>} text
 */
export function code(text) {
  return text ? h("code", { title: text.length > LONG_TEXT && text }, text) : muted(UNKNOWN);
}

/**
 * @param {string} label
 * @param {() => void} onclick
 * @param {"" | "primary" | "small"} [kind]
 */
export function button(label, onclick, kind = "") {
  return h("button", { type: "button", class: `button ${kind}`, onclick }, label);
}

/**
 * @param {string} label
 * @param {string} target
 */
export function linkButton(label, target) {
  return h("a", { class: "button", href: target }, label);
}

/** @param {string} topic */
export function topicLink(topic) {
  return h("a", { href: href("topic", { topic }) }, topic);
}

/** @param {string} group */
export function groupLink(group) {
  return h("a", { href: href("group", { group }) }, group);
}

/**
 * @param {string} topic
 * @param {string} id
 */
export function messageLink(topic, id, label = id) {
  return h("a", { class: "id", href: href("message", { topic, id }) }, label);
}

/**
 * A time as its distance from now.
 * @param {Api.Maybe<number>} at
 */
export function when(at) {
  return at ? h("time", { title: dateTime(at) }, relative(at)) : muted(UNKNOWN);
}

/** @param {number} at */
export function moment(at) {
  return h("time", { title: relative(at) }, dateTime(at));
}

/** @param {boolean} value */
export function yesNo(value) {
  return t(value ? "yes" : "no");
}
