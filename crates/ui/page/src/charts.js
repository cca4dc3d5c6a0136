/** Draws charts with uPlot, in the page's colours. */

/** @import Plot from "uplot" */

import { h } from "./dom.js";
import { number } from "./format.js";

const HEIGHT = 190;

/** @type {(name: string) => () => string} */
const colour = (name) => () => getComputedStyle(document.documentElement).getPropertyValue(`--${name}`);

/** @type {Plot.Axis} */
const AXIS = { stroke: colour("quiet"), font: "12px system-ui, Inter, sans-serif", ticks: { show: false } };
/** @type {Plot.Axis} */
const X_AXIS = { ...AXIS, grid: { show: false }, size: 36 };
/** @type {Plot.Axis} */
const Y_AXIS = { ...AXIS, grid: { stroke: colour("line"), width: 1 }, size: 56 };
/** @type {Plot.Scale} */
const FROM_ZERO = { range: (_plot, _least, most) => [0, (most || 1) * 1.08] };
const POWERS = [0.01, 0.1, 1, 10, 100, 1000, 10_000, 100_000];
/** @type {Plot.Scale} */
const LOG_SCALE = {
  distr: 3,
  range: (_plot, _least, most) => [0.01, POWERS.find((power) => power >= Math.max(1, most)) ?? most],
};
/** @type {Plot.Axis.Splits} */
const visiblePowers = (_plot, _axis, _least, most) => POWERS.filter((power) => power <= most);
const WHOLE_STEPS = [...Array(10).keys()].flatMap((power) => [1, 2, 5].map((step) => step * 10 ** power));

/**
 * Creates a chart that follows its container's width and the colour scheme, until `signal` aborts.
 * @param {string} description
 * @param {Omit<Plot.Options, "width" | "height">} options
 * @param {AbortSignal} signal
 */
function chart(description, options, signal) {
  const element = h("div", { role: "img", ariaLabel: description });
  const cursor = { y: false, drag: { x: false, y: false }, points: { show: false } };
  const plot = new uPlot({ width: 0, height: HEIGHT, cursor, ...options }, [[]], element);
  const resizing = new ResizeObserver(() => plot.setSize({ width: element.clientWidth, height: HEIGHT }));
  resizing.observe(element);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", () => plot.redraw(true, true), {
    signal,
  });
  signal.addEventListener("abort", () => {
    resizing.disconnect();
    plot.destroy();
  });
  return { element, plot };
}

/**
 * Creates a chart of a total over time.
 * @param {string} label
 * @param {AbortSignal} signal
 */
export function growthChart(label, signal) {
  const paths = uPlot.paths.stepped?.({ align: 1 });
  const series = [
    { label: "Day", value: "{YYYY}-{MM}-{DD}" },
    { label, paths, stroke: colour("hue-0"), fill: colour("tint"), width: 2, points: { show: false } },
  ];
  const axes = [
    { ...X_AXIS, size: 44, space: 60 },
    { ...Y_AXIS, incrs: WHOLE_STEPS },
  ];
  const { element, plot } = chart(`${label} over time`, { series, axes, scales: { y: FROM_ZERO } }, signal);
  /** @type {(times: number[], totals: number[]) => void} */
  const draw = (times, totals) => plot.setData([times.map((ms) => ms / 1000), totals]);
  return { element, draw };
}

/**
 * Creates a chart with two bars for each name. Values other than counts get a logarithmic scale.
 * @param {{by: string, labels: [string, string], isCount: boolean, namePx: number}} options
 * @param {AbortSignal} signal
 */
export function barChart({ by, labels, isCount, namePx }, signal) {
  /** @type {string[]} */
  let names = [];
  /** @type {Plot.Series[]} */
  const series = labels.map((label, at) => ({
    label,
    fill: colour(`hue-${at}`),
    stroke: colour(`hue-${at}`),
    width: 0,
    points: { show: false },
    paths: uPlot.paths.bars?.({ size: [0.38, 28], align: at === 0 ? -1 : 1 }),
    value: (_plot, value) => (value === null ? "--" : number(value)),
  }));
  const { element, plot } = chart(
    `${labels.join(" and ")} by ${by.toLowerCase()}`,
    {
      series: [{ label: by, value: (_plot, at) => names[at] ?? "--" }, ...series],
      axes: [
        {
          ...X_AXIS,
          space: namePx,
          incrs: [1, 2, 3, 6, 12],
          values: (_plot, ticks) => ticks.map((at) => names[at] ?? ""),
        },
        isCount
          ? { ...Y_AXIS, incrs: WHOLE_STEPS }
          : { ...Y_AXIS, splits: visiblePowers, filter: (_plot, ticks) => ticks },
      ],
      scales: {
        x: { time: false, range: () => [-0.6, names.length - 0.4] },
        y: isCount ? FROM_ZERO : LOG_SCALE,
      },
    },
    signal,
  );
  /** @param {[string, number, number][]} bars */
  const draw = (bars) => {
    names = bars.map(([name]) => name);
    plot.setData([[...bars.keys()], bars.map((bar) => bar[1]), bars.map((bar) => bar[2])]);
  };
  return { element, draw };
}
