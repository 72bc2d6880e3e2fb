// What is around every page: navigation, preferences, the account, and how fresh the data is.

import { adoptLanguage, t } from "../i18n/index.js";
import { signOut } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { feedsInView, forgetAll } from "../lib/feeds.js";
import { clock } from "../lib/format.js";
import { redraw } from "../lib/redraw.js";
import { href, route } from "../lib/router.js";
import { recall, remember } from "../lib/storage.js";
import { select, withControl } from "./forms.js";
import { icon } from "./icons.js";
import { button } from "./parts.js";

/** @import { View } from "./parts.js" */
/** @typedef {(typeof SECTIONS)[number]} Section */

const SECTIONS = /** @type {const} */ ([
  "cluster",
  "topics",
  "groups",
  "messages",
  "dead-letters",
  "timers",
  "tenants",
  "links",
]);

export function adoptPreferences() {
  adoptLanguage();
  document.documentElement.dataset.theme = recall("theme") ?? "auto";
  redraw();
}

/**
 * @param {View} view
 * @param {Section | undefined} section
 * @param {Api.Session | undefined} session
 */
export function shell({ title, about, actions, body }, section, session) {
  const heading = h(
    "header",
    { class: "heading" },
    h("div", {}, h("h1", { tabindex: -1 }, title), h("p", {}, about)),
    h("div", { class: "tools" }, freshness(), actions),
  );
  return [
    h("aside", {}, h("div", {}, brand(), navigation(section), footer(session))),
    h("main", { "data-key": route().page }, heading, body),
  ];
}

export function brand() {
  const logo = h("img", { src: "logo.svg", alt: "", width: 26, height: 26 });
  return h("a", { class: "brand", href: href("cluster") }, logo, "Apogee");
}

export function preferences() {
  /**
   * @param {"language" | "theme"} name
   * @param {[string, string][]} options
   * @param {string | undefined} chosen
   */
  function choice(name, options, chosen) {
    const onchange = withControl(({ value }) => {
      remember(name, value);
      adoptPreferences();
    });
    return select(name, options, chosen, { "aria-label": t(name), onchange });
  }
  const { lang, dataset } = document.documentElement;
  const languages = Object.entries({ en: "English", "zh-CN": "简体中文" });
  const themes = { auto: t("theme.auto"), light: t("theme.light"), dark: t("theme.dark") };
  return h(
    "div",
    { class: "preferences" },
    choice("language", languages, lang),
    choice("theme", Object.entries(themes), dataset.theme),
  );
}

/** @param {Section | undefined} current */
function navigation(current) {
  const links = SECTIONS.map((section) => {
    const props = { href: href(section), "aria-current": section === current && "page" };
    return h("a", props, icon(section), t(`nav.${section}`));
  });
  return h("nav", {}, links);
}

/** @param {Api.Session | undefined} session */
function footer(session) {
  const leave = button(t("signOut"), () => signOut().then(forgetAll), "small");
  return h(
    "footer",
    {},
    session?.account && h("div", { class: "account" }, h("b", {}, session.account), leave),
    preferences(),
    session && h("small", {}, `Apogee ${session.version}`),
  );
}

function freshness() {
  const live = feedsInView().filter((it) => it.path !== "session" && Number.isFinite(it.every));
  const answered = live.filter((it) => it.answeredAt && it.answer);
  if (answered.length === 0) return false;
  if (answered.some((it) => it.isStale)) return h("span", { class: "pulse bad" }, t("live.not"));
  const time = clock(Math.max(...answered.map((it) => it.answeredAt)));
  return h("span", { class: "pulse good" }, t("live", { time }));
}
