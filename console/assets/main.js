// Draws the page that the address names, and keeps it fresh.

import { t } from "./i18n/index.js";
import { mustSignIn } from "./lib/api.js";
import { patch } from "./lib/dom.js";
import { forgetAll, read, refreshDue, tracking } from "./lib/feeds.js";
import { drawWith, redraw } from "./lib/redraw.js";
import { route } from "./lib/router.js";
import { clusterPage } from "./pages/cluster.js";
import { deadLettersPage } from "./pages/dead-letters.js";
import { groupPage } from "./pages/group.js";
import { groupsPage } from "./pages/groups.js";
import { linksPage } from "./pages/links.js";
import { messagePage } from "./pages/message.js";
import { messagesPage } from "./pages/messages.js";
import { policyPage } from "./pages/policy.js";
import { signInPage } from "./pages/sign-in.js";
import { tenantsPage } from "./pages/tenants.js";
import { timersPage } from "./pages/timers.js";
import { topicPage } from "./pages/topic.js";
import { topicsPage } from "./pages/topics.js";
import { empty } from "./ui/parts.js";
import { adoptPreferences, shell } from "./ui/shell.js";

/** @import { PageName } from "./lib/router.js" */
/** @import { View } from "./ui/parts.js" */
/** @import { Section } from "./ui/shell.js" */

const TICK_MILLIS = 1000;
const SESSION_MILLIS = 60_000;

/** @type {Record<PageName, [view: () => View, section: Section]>} */
const PAGES = {
  cluster: [clusterPage, "cluster"],
  topics: [topicsPage, "topics"],
  topic: [topicPage, "topics"],
  groups: [groupsPage, "groups"],
  group: [groupPage, "groups"],
  messages: [messagesPage, "messages"],
  message: [messagePage, "messages"],
  "dead-letters": [deadLettersPage, "dead-letters"],
  timers: [timersPage, "timers"],
  tenants: [tenantsPage, "tenants"],
  policy: [policyPage, "tenants"],
  links: [linksPage, "links"],
};

const root = /** @type {HTMLElement} */ (document.getElementById("app"));

function app() {
  const { answer, error } = read("session", {}, { every: SESSION_MILLIS });
  const session = answer?.value;
  // The form takes the page's place and leaves its address, so signing in leads back to it.
  if (mustSignIn() || (session?.signInRequired && !session.account)) {
    document.title = `${t("signIn")} · Apogee`;
    return signInPage();
  }
  if (!answer && !error) return empty(t("loading"));
  const [page, section] = new Map(Object.entries(PAGES)).get(route().page) ?? [];
  const view = page?.() ?? { title: t("error.404"), body: empty(t("noSuchPage")) };
  document.title = `${view.title} · Apogee`;
  return shell(view, section, session);
}

function draw() {
  patch(root, tracking(app));
}

function arrive() {
  document.querySelector("dialog")?.close();
  draw();
  // Whoever has just searched may want to go on typing.
  if (document.activeElement?.closest("form")) return;
  scrollTo(0, 0);
  root.querySelector("h1")?.focus({ preventScroll: true });
}

function tick() {
  if (document.hidden) return;
  refreshDue();
  redraw();
}

adoptPreferences();
drawWith(draw);
setInterval(tick, TICK_MILLIS);
document.addEventListener("visibilitychange", tick);
addEventListener("hashchange", arrive);
// Another tab has changed a preference, or signed in or out.
addEventListener("storage", ({ key }) =>
  key === "apogee.token" ? forgetAll() : adoptPreferences(),
);
