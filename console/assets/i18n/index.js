// Texts in the reader's language. `{name}` is a blank, and `one|other` depends on the blank `n`.

import { recall } from "../lib/storage.js";
import { en } from "./en.js";
import { zh } from "./zh.js";

/** @import { Child } from "../lib/dom.js" */
/** @typedef {keyof typeof en} Key */

const NUMBER = new Intl.NumberFormat("en");

/** @type {Record<Key, string>} */
let texts = en;

/** Takes the language that was chosen, or else the first of the browser's that there is. */
export function adoptLanguage() {
  const wanted = [recall("language") ?? "", ...navigator.languages];
  const isChinese = wanted.find((tag) => /^(en|zh)\b/.test(tag))?.startsWith("zh");
  texts = isChinese ? zh : en;
  document.documentElement.lang = isChinese ? "zh-CN" : "en";
}

/**
 * A text whose blanks may be filled with elements.
 * @param {Key} key
 * @param {Record<string, Child>} [blanks]
 * @returns {Child[]}
 */
export function rich(key, blanks = {}) {
  const [one = "", other = one] = texts[key].split("|");
  return (blanks.n === 1 ? one : other).split(/\{(\w+)\}/).map((part, index) => {
    const value = index % 2 ? blanks[part] : part;
    return typeof value === "number" ? NUMBER.format(value) : value;
  });
}

/**
 * @param {Key} key
 * @param {Record<string, string | number>} [blanks]
 */
export function t(key, blanks) {
  return rich(key, blanks).join("");
}

/**
 * The text for a value from the server, which may know more values than these pages do.
 * @param {string} family
 * @param {string} value
 */
export function named(family, value, fallback = value) {
  const key = `${family}.${value}`;
  return key in texts ? t(/** @type {Key} */ (key)) : fallback;
}
