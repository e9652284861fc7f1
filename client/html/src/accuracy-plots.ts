// Plots each layer's share of the loss, and the SNR of its result, in the order of the graph.
import { figure, gridLine, heightAt, PLOT, type Frame } from "./chart";
import type { Context } from "./context";
import { clickable, svg, type Child } from "./dom";
import type { Measured } from "./layers";
import { placeOf } from "./report";
import { decibelsText, shareText } from "./text";

/** With more layers, a column stands for the worst of several, and so stays wide enough to click. */
const MAX_COLUMNS = 180;
const MAX_BAR_WIDTH = 28;
const MAX_LABELS = 3;
const MAX_LABEL_LENGTH = 24;
const CHARACTER_WIDTH = 6;
/** An exact layer reads 200 dB, which would flatten the rest. */
const MAX_DECIBELS = 60;

interface Axis {
  low: number;
  high: number;
  step: number;
  text: (value: number) => string;
}

interface Chart extends Omit<Frame, "ends"> {
  axis: Axis;
  value: (measured: Measured) => number;
  isWorse: (a: number, b: number) => boolean;
}

interface Column {
  measured: Measured;
  left: number;
  width: number;
}

function heightIn({ low, high }: Axis, value: number): number {
  return heightAt((value - low) / (high - low));
}

function columnsOf(layers: Measured[], { value, isWorse }: Chart): Column[] {
  const size = Math.ceil(layers.length / MAX_COLUMNS);
  const count = Math.ceil(layers.length / size);
  const width = (PLOT.right - PLOT.left) / count;
  return Array.from({ length: count }, (_, i) => ({
    measured: layers.slice(i * size, (i + 1) * size).reduce((a, b) => (isWorse(value(b), value(a)) ? b : a)),
    left: PLOT.left + i * width,
    width,
  }));
}

/** The whole column takes the click, because most bars are too low for one. */
function drawColumn(context: Context, chart: Chart, { measured, left, width }: Column): SVGElement {
  const { layer, name, node, share } = measured;
  const [zero, end] = [heightIn(chart.axis, 0), heightIn(chart.axis, chart.value(measured))];
  const height = Math.max(1, Math.abs(zero - end));
  const barWidth = Math.min(MAX_BAR_WIDTH, width > 4 ? 0.8 * width : width);
  const title = [
    layer.module ? `${name} in ${layer.module}` : name,
    `${shareText(share)} of the loss, SNR ${decibelsText(layer.snrDb)}`,
    layer.remedy,
  ];
  const column = svg(
    "g",
    node ? "layer linked" : "layer",
    svg("title", "", title.filter(Boolean).join("\n")),
    svg("rect", { class: "lane", x: left, width, y: PLOT.top, height: PLOT.bottom - PLOT.top }),
    svg("rect", {
      class: `level ${node ? placeOf(node) : "removed"}`,
      x: left + (width - barWidth) / 2,
      width: barWidth,
      y: Math.max(zero, end) - height,
      height,
    }),
  );
  return node ? clickable(column, () => context.show(node)) : column;
}

/** Names the tallest bars, as far as the names have room. */
function labelsOf(axis: Axis, columns: Column[]): SVGElement[] {
  const placed: { x: number; y: number; half: number; text: string }[] = [];
  const tallest = columns.toSorted((a, b) => b.measured.share - a.measured.share).slice(0, MAX_LABELS);
  for (const { measured, left, width } of tallest.filter((column) => column.measured.share > axis.high / 8)) {
    const name = measured.layer.module || measured.name;
    const text = name.length > MAX_LABEL_LENGTH ? `…${name.slice(1 - MAX_LABEL_LENGTH)}` : name;
    const half = (text.length * CHARACTER_WIDTH) / 2;
    const x = Math.min(PLOT.right - half, Math.max(PLOT.left + half, left + width / 2));
    const y = heightIn(axis, measured.share) - 5;
    // With a taller bar, or on the same line with its name.
    const collides = placed.some((p) => Math.abs(p.x - x) < half + (y - p.y < 12 ? p.half : 0));
    if (!collides) placed.push({ x, y, half, text });
  }
  return placed.map(({ x, y, text }) => svg("g", "name", svg("text", { x, y }, text)));
}

function plot(context: Context, chart: Chart, columns: Column[], labels: Child[] = []): HTMLElement {
  const { axis } = chart;
  const grid = Array.from({ length: Math.round((axis.high - axis.low) / axis.step) + 1 }, (_, i) => {
    const value = axis.low + i * axis.step;
    return gridLine(heightIn(axis, value), axis.text(value));
  });
  const bars = columns.map((column) => drawColumn(context, chart, column));
  return figure({ ...chart, ends: ["first layer", "last layer"] }, grid, bars, labels);
}

function captionFor(layers: Measured[], text: string): string {
  const size = Math.ceil(layers.length / MAX_COLUMNS);
  return size > 1 ? `${text} A bar is the worst of ${size} layers.` : text;
}

export function lossPlot(context: Context, layers: Measured[]): HTMLElement {
  const most = layers.reduce((largest, { share }) => Math.max(largest, share), 0.001);
  const step = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1].find((size) => 5 * size >= most) ?? 0.25;
  const chart: Chart = {
    title: "Share of the loss",
    provenance: "estimated",
    caption: captionFor(layers, "The part of the outputs' error that each layer's rounding causes."),
    axis: {
      low: 0,
      high: step * Math.ceil(most / step),
      step,
      text: (share) => `${Math.round(1000 * share) / 10}%`,
    },
    value: ({ share }) => share,
    isWorse: (a, b) => a > b,
  };
  const columns = columnsOf(layers, chart);
  return plot(context, chart, columns, labelsOf(chart.axis, columns));
}

export function snrPlot(context: Context, layers: Measured[]): HTMLElement {
  const value = ({ layer }: Measured): number => Math.min(MAX_DECIBELS, Math.max(-20, Number(layer.snrDb)));
  const values = layers.map(value);
  const [least, most] = [
    values.reduce((a, b) => Math.min(a, b), 0),
    values.reduce((a, b) => Math.max(a, b), 10),
  ];
  const step = most - least > 50 ? 20 : 10;
  const chart: Chart = {
    title: "SNR through the model",
    provenance: "measured",
    caption: captionFor(layers, "Each layer's result against the float model's. Higher is closer."),
    axis: {
      low: step * Math.floor(least / step),
      high: step * Math.ceil(most / step),
      step,
      text: (decibels) => `${decibels} dB`,
    },
    value,
    isWorse: (a, b) => a < b,
  };
  return plot(context, chart, columnsOf(layers, chart));
}
