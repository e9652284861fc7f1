// Plots each layer's share of the loss, and the SNR of its result, in the order of the graph.
import { columnsOf, drawColumns, level, type Bar, type Column } from "./bars";
import { figure, gridLine, heightAt, PLOT, type Frame } from "./chart";
import type { Context } from "./context";
import { svg, type Child } from "./dom";
import type { Measured } from "./layers";
import { placeOf } from "./report";
import { decibelsText, shareText } from "./text";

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
  badness: (measured: Measured) => number;
  labels?: (columns: Column<LayerBar>[], right: number) => Child[];
}

interface LayerBar extends Bar {
  measured: Measured;
}

function heightIn({ low, high }: Axis, value: number): number {
  return heightAt((value - low) / (high - low));
}

function barOf(measured: Measured, value: number): LayerBar {
  const { layer, name, node, share } = measured;
  const title = [
    layer.module ? `${name} in ${layer.module}` : name,
    `${shareText(share)} of the loss, SNR ${decibelsText(layer.snrDb)}`,
    layer.remedy,
  ];
  return { measured, value, title: title.filter(Boolean).join("\n"), target: node };
}

/** Names the tallest bars, as far as the names have room. */
function labelsOf(axis: Axis, columns: Column<LayerBar>[], right: number): SVGElement[] {
  const placed: { x: number; y: number; half: number; text: string }[] = [];
  const tallest = columns.toSorted((a, b) => b.bar.value - a.bar.value).slice(0, MAX_LABELS);
  for (const { bar, left, width } of tallest.filter((column) => column.bar.value > axis.high / 8)) {
    const { measured } = bar;
    const name = measured.layer.module || measured.name;
    const text = name.length > MAX_LABEL_LENGTH ? `…${name.slice(1 - MAX_LABEL_LENGTH)}` : name;
    const half = (text.length * CHARACTER_WIDTH) / 2;
    const x = Math.min(right - half, Math.max(PLOT.left + half, left + width / 2));
    const y = heightIn(axis, measured.share) - 5;
    // With a taller bar, or on the same line with its name.
    const collides = placed.some((p) => Math.abs(p.x - x) < half + (y - p.y < 12 ? p.half : 0));
    if (!collides) placed.push({ x, y, half, text });
  }
  return placed.map(({ x, y, text }) => svg("g", "name", svg("text", { x, y }, text)));
}

function plot(context: Context, chart: Chart, layers: Measured[]): HTMLElement {
  const { axis } = chart;
  const bars = layers.map((measured) => barOf(measured, chart.badness(measured)));
  const caption = `${chart.caption} A bar is the worst layer in its width.`;
  return figure({ ...chart, caption, ends: ["first layer", "last layer"] }, (right) => {
    const grid = Array.from({ length: Math.round((axis.high - axis.low) / axis.step) + 1 }, (_, i) => {
      const value = axis.low + i * axis.step;
      return gridLine(heightIn(axis, value), axis.text(value));
    });
    const columns = columnsOf(bars, right);
    const shapes = drawColumns(context, columns, (column) => {
      const { measured } = column.bar;
      const kind = measured.node ? placeOf(measured.node) : "removed";
      return level(column, kind, heightIn(axis, 0), heightIn(axis, chart.value(measured)));
    });
    return [grid, shapes, chart.labels?.(columns, right) ?? []];
  });
}

export function lossPlot(context: Context, layers: Measured[]): HTMLElement {
  const most = layers.reduce((largest, { share }) => Math.max(largest, share), 0.001);
  const step = [0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1].find((size) => 5 * size >= most) ?? 0.25;
  const chart: Chart = {
    title: "Share of the loss",
    provenance: "estimated",
    caption: "The part of the outputs' error that each layer's rounding causes.",
    axis: {
      low: 0,
      high: step * Math.ceil(most / step),
      step,
      text: (share) => `${Math.round(1000 * share) / 10}%`,
    },
    value: ({ share }) => share,
    badness: ({ share }) => share,
    labels: (columns, right) => labelsOf(chart.axis, columns, right),
  };
  return plot(context, chart, layers);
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
    caption: "Each layer's result against the float model's. Higher is closer.",
    axis: {
      low: step * Math.floor(least / step),
      high: step * Math.ceil(most / step),
      step,
      text: (decibels) => `${decibels} dB`,
    },
    value,
    badness: (measured) => -value(measured),
  };
  return plot(context, chart, layers);
}
