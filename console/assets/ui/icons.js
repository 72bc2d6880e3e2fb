// Line drawings on a grid of 16.

import { svg } from "../lib/dom.js";

const RING = "M8 1.75a6.25 6.25 0 1 0 0 12.5a6.25 6.25 0 0 0 0-12.5";

const PATHS = {
  cluster: "M2 2.5h12v4.5H2zM2 9h12v4.5H2zM4.5 4.75h1M4.5 11.25h1",
  topics: "M8 2l6 3-6 3-6-3zM2 8l6 3 6-3M2 11l6 3 6-3",
  groups:
    "M6 3a2.2 2.2 0 1 0 0 4.4A2.2 2.2 0 0 0 6 3M1.8 13.5a4.2 4 0 0 1 8.4 0M10.5 3.2a2.2 2.2 0 0 1 0 4M12 9.9a4 4 0 0 1 2.2 3.6",
  messages: "M7 2.2a4.8 4.8 0 1 0 0 9.6a4.8 4.8 0 0 0 0-9.6M10.5 10.5L14 14",
  "dead-letters": "M14 7.5v-4H2v9h6M2 4l6 4.5L14 4M10.8 10.3l3.2 3.2M14 10.3l-3.2 3.2",
  timers: `${RING}M8 4.5V8l2.5 1.5`,
  tenants: "M3 14V2.5h7V14M10 6.5h3V14M1.5 14h13M5.5 5.5h2M5.5 8h2M5.5 10.5h2",
  links: "M2 5h11M10.5 2.5L13 5l-2.5 2.5M14 11H3M5.5 8.5L3 11l2.5 2.5",
  good: `${RING}M5.3 8.2l1.9 1.9 3.5-3.9`,
  warn: "M8 2l6.5 11.5h-13zM8 6.5v3M8 11.5v.1",
  bad: `${RING}M8 4.8v3.7M8 11v.1`,
  info: `${RING}M8 7.5v3.7M8 5v.1`,
  quiet: `${RING}M5.5 8h5`,
};

/** @typedef {keyof typeof PATHS} IconName */

/** @param {IconName} name */
export function icon(name) {
  const props = { class: "icon", viewBox: "0 0 16 16", "aria-hidden": "true" };
  return svg("svg", props, svg("path", { d: PATHS[name] }));
}
