// Charts as SVG. Positions are percentages, so nothing has to be measured or redrawn on a resize.

import { t } from "../i18n/index.js";
import { h, svg } from "../lib/dom.js";
import { clock, compact, count, percent } from "../lib/format.js";
import { redraw } from "../lib/redraw.js";
import { empty } from "./parts.js";

/** @import { Child } from "../lib/dom.js" */

/**
 * @template Sample
 * @typedef {[label: string, value: (sample: Sample) => Api.Maybe<number>]} Series
 */

/** Samples that are further apart than this had a failed one between them. */
const GAP_MILLIS = 20_000;
const LEAST_SPAN_MILLIS = 60_000;
const TIME_STEPS = [15, 30, 60, 120, 300, 600, 900, 1800, 3600].map((seconds) => seconds * 1000);

/** @type {number | undefined} The time that the reader points at, in all charts at once. */
let pointedAt;

/** @param {number | undefined} at */
function point(at) {
  if (at === pointedAt) return;
  pointedAt = at;
  redraw();
}

/**
 * The legend has the values at the pointer, which the arrow keys move too, or else the latest.
 * @template {{ at: number }} Sample
 * @param {object} chart
 * @param {string} chart.label
 * @param {Sample[]} chart.samples
 * @param {Series<Sample>[]} chart.series
 * @param {(value: Api.Maybe<number>) => string} chart.format
 * @param {boolean} [chart.isCount] Its axis then has no fractions.
 */
export function lineChart({ label, samples, series, format, isCount = false }) {
  const [first, latest] = [samples[0], samples.at(-1)];
  if (!first || !latest) return empty(t("chart.noSamples"));
  const span = Math.max(latest.at - first.at, LEAST_SPAN_MILLIS);
  const start = latest.at - span;
  const values = series.flatMap(([, value]) => samples.map((it) => value(it) ?? 0));
  const ticks = valueTicks(Math.max(...values) || 1, isCount);
  const top = ticks.at(-1) ?? 1;
  const x = (/** @type {number} */ at) => ((at - start) / span) * 100;
  const y = (/** @type {number} */ value) => 100 - (value / top) * 100;
  const pointed = samples.find((it) => it.at === pointedAt);
  const shown = pointed ?? latest;

  const lines = series.map(([, value], index) => {
    const runs = unbroken(samples, value).map((run) => run.map(([at, it]) => [x(at), y(it)]));
    // The `h0` gives a lone sample a dot.
    const line = runs.map((run) => `M${run.join("L")}h0`);
    const area = runs.map((run) => `M${run[0]?.[0]},100L${run.join("L")}V100z`);
    return svg(
      "g",
      { class: `series-${index}` },
      svg("path", { class: "area", d: area.join("") }),
      svg("path", { class: "line", d: line.join("") }),
    );
  });
  const dots = series.map(([, value], index) => {
    const it = value(shown);
    const place = { cx: `${x(shown.at)}%`, cy: `${y(it ?? 0)}%` };
    return it != null && svg("circle", { class: `dot series-${index}`, r: 3, ...place });
  });
  const legend = series.map(([name, value], index) =>
    h("span", { class: `key series-${index}` }, name, h("b", {}, format(value(shown)))),
  );
  const cursor = `${x(shown.at)}%`;

  /** @param {PointerEvent & { currentTarget: Element }} event */
  function onpointermove({ clientX, currentTarget }) {
    const { left, width } = currentTarget.getBoundingClientRect();
    const at = start + ((clientX - left) / width) * span;
    point(samples.reduce((a, b) => (Math.abs(a.at - at) <= Math.abs(b.at - at) ? a : b)).at);
  }

  /** @param {KeyboardEvent} event */
  function onkeydown({ key }) {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[key];
    if (step) point((samples[samples.indexOf(shown) + step] ?? shown).at);
  }

  const leave = () => point(undefined);
  const handlers = { onpointermove, onkeydown, onpointerleave: leave, onblur: leave };
  return figure(
    [legend, h("time", {}, clock(shown.at))],
    { "aria-label": label, tabindex: 0, ...handlers },
    valueAxis(ticks),
    timeTicks(start, span).map((at) => bottomLabel(x(at), clock(at))),
    svg(
      "svg",
      { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" },
      lines,
    ),
    pointed && svg("line", { class: "cursor", x1: cursor, x2: cursor, y2: "100%" }),
    dots,
  );
}

/**
 * @param {string} label
 * @param {[label: string, count: number][]} bars
 * @param {[label: string, value: string][]} summary
 */
export function barChart(label, bars, summary) {
  const ticks = valueTicks(Math.max(...bars.map(([, value]) => value), 1), true);
  const width = 100 / bars.length;
  const labelEvery = Math.ceil(bars.length / 8);
  const shapes = bars.map(([name, value], index) => {
    const height = (value / (ticks.at(-1) ?? 1)) * 100;
    const across = { x: `${(index + 0.15) * width}%`, width: `${width * 0.7}%` };
    const up = { y: `${100 - height}%`, height: `${height}%` };
    const hint = svg("title", {}, `${name}: ${count(value)}`);
    return [
      svg("rect", { class: "bar series-0", rx: 2, ...across, ...up }, hint),
      index % labelEvery === 0 && bottomLabel((index + 0.5) * width, name),
    ];
  });
  const legend = summary.map(([name, value]) => h("span", {}, name, h("b", {}, value)));
  return figure(legend, { "aria-label": label }, valueAxis(ticks), shapes);
}

/**
 * @param {Api.Maybe<number>} share In percent.
 * @param {string} tone
 */
export function gauge(share, tone) {
  const props = { class: `gauge ${tone}`, "aria-hidden": "true" };
  const bar = svg("svg", props, svg("rect", { width: `${share ?? 0}%`, height: "100%" }));
  return [share != null && bar, percent(share)];
}

/**
 * @param {Child} legend
 * @param {import("../lib/dom.js").Props} props
 * @param {...Child} shapes
 */
function figure(legend, props, ...shapes) {
  const plot = svg("svg", { class: "plot", role: "img", ...props }, shapes);
  return h("figure", { class: "chart" }, h("figcaption", {}, legend), plot);
}

/** @param {number[]} ticks */
function valueAxis(ticks) {
  const lines = ticks.map((value, index) => {
    const y = `${100 - (index / (ticks.length - 1)) * 100}%`;
    return [
      svg("line", { class: "grid", x2: "100%", y1: y, y2: y }),
      svg("text", { x: -8, y, dy: 4, "text-anchor": "end" }, compact(value)),
    ];
  });
  return svg("g", {}, lines);
}

/**
 * @param {number} x In percent.
 * @param {string} text
 */
function bottomLabel(x, text) {
  return svg("text", { class: "step", x: `${x}%`, y: "100%", dy: 18 }, text);
}

/**
 * Round values from 0 to at least `most`.
 * @param {number} most
 * @param {boolean} areWhole
 */
function valueTicks(most, areWhole) {
  const magnitude = 10 ** Math.floor(Math.log10(most / 4));
  const round = [1, 2, 5, 10].map((it) => it * magnitude).find((it) => it * 4 >= most) ?? most;
  const step = areWhole ? Math.max(round, 1) : round;
  return Array.from({ length: Math.ceil(most / step) + 1 }, (_, index) => index * step);
}

/**
 * @param {number} start
 * @param {number} span
 */
function timeTicks(start, span) {
  const step = TIME_STEPS.find((it) => span / it <= 4) ?? span / 4;
  const ticks = [];
  for (let at = Math.ceil(start / step) * step; at <= start + span; at += step) ticks.push(at);
  return ticks;
}

/**
 * Splits a series where values are missing, so that no line is drawn through what is not known.
 * @template {{ at: number }} Sample
 * @param {Sample[]} samples
 * @param {Series<Sample>[1]} value
 */
function unbroken(samples, value) {
  /** @type {[at: number, value: number][][]} */
  const runs = [];
  let previous = Number.NEGATIVE_INFINITY;
  for (const sample of samples) {
    const it = value(sample);
    if (it != null && sample.at - previous > GAP_MILLIS) runs.push([]);
    if (it != null) runs.at(-1)?.push([sample.at, it]);
    previous = it == null ? Number.NEGATIVE_INFINITY : sample.at;
  }
  return runs;
}
