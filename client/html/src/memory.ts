// Plots the two pools over the program. A partition is as wide as it has operators.
import { callout, columnsOf, drawColumns, highest, level, type Bar } from "./bars";
import { needOf, type Need } from "./budgets";
import { budgetLine, figure, heightAt, PLOT, rule, sizeGrid } from "./chart";
import type { Context } from "./context";
import { html, legend, section, svg } from "./dom";
import type { Step } from "./report";
import { sizeText } from "./text";
import type { Moment } from "./timeline";

/** A budget beyond this multiple of the need would flatten the plot, and goes above a break in the axis. */
const MAX_BUDGET_RATIO = 4;

type Holder = Pick<Moment, "kind" | "name" | "target">;
type PoolBar = Bar & Holder;

function barOf({ kind, name, target }: Holder, bytes: string): PoolBar {
  return { kind, name, target, value: Number(bytes), title: `${name}: ${sizeText(bytes)}` };
}

/** Gives all the operators of a call one bar, which stands for their partition. */
function barsByStep(): (moment: Moment, bytes: string) => PoolBar {
  const bars = new Map<Step, PoolBar>();
  return (moment, bytes) => {
    const { call, step } = moment;
    const bar =
      bars.get(step) ??
      barOf(call ? { kind: "npu", name: call.name, target: call.partition } : moment, bytes);
    bars.set(step, bar);
    return bar;
  };
}

function methodPoolBars(timeline: Moment[]): PoolBar[] {
  const whole = barsByStep();
  return timeline.map((moment) => whole(moment, moment.step.liveBytes));
}

/** NXP's converter gives one size for a whole partition. */
function tempPoolBars(timeline: Moment[]): (PoolBar | undefined)[] {
  const whole = barsByStep();
  return timeline.map((moment) => {
    const { call, step } = moment;
    if (call) return (call.partition.converter ? whole : barOf)(moment, call.operator.tempPoolBytes);
    return Number(step.tempPoolBytes) > 0 ? barOf(moment, step.tempPoolBytes) : undefined;
  });
}

function plot(context: Context, need: Need, bars: (PoolBar | undefined)[], caption: string): HTMLElement {
  const { budget } = need;
  const offScale = budget.bytes > MAX_BUDGET_RATIO * need.bytes;
  const most = Math.max(16, offScale ? 1.25 * need.bytes : Math.max(need.bytes, budget.bytes));
  const y = (bytes: number): number => heightAt(bytes / most);
  const peak = highest(bars);
  const lead = peak
    ? callout(context, `Peak: ${sizeText(peak.value)} at `, peak.name, peak.target)
    : html("p", "peak", "No step uses it.");
  return figure({ ...need, ends: ["start", "end of the program"], caption, lead }, (right) => [
    sizeGrid(most, offScale ? need.bytes : most),
    drawColumns(context, columnsOf(bars, right), (column) =>
      level(column, column.bar.kind, PLOT.bottom, y(column.bar.value)),
    ),
    rule(
      "need",
      y(need.bytes),
      svg("text", { x: PLOT.left + 4, y: y(need.bytes) - 5 }, `needs ${sizeText(need.bytes)}`),
    ),
    budgetLine(
      y(budget.bytes),
      `${budget.name}: ${sizeText(budget.bytes)}${offScale ? " (off the scale)" : ""}`,
    ),
  ]);
}

export function memorySection(context: Context, timeline: Moment[]): HTMLElement {
  const plots = [
    plot(
      context,
      needOf(context, "methodPool"),
      methodPoolBars(timeline),
      "The tensors that ExecuTorch holds during each CPU kernel and each call of the NPU. A bar is the highest step in its width.",
    ),
    plot(
      context,
      needOf(context, "tempPool"),
      tempPoolBars(timeline),
      "Each partition's scratch, transposition buffers and pointer tables, and what CPU kernels take.",
    ),
  ];
  const { methodPool, tempPool } = context.budgets;
  const note = "The example budgets are those of ExecuTorch's example firmware.";
  const tools = [
    (methodPool === undefined || tempPool === undefined) && html("span", "note", note),
    legend(timeline.map(({ kind }) => kind)),
  ];
  return section("memory", "Memory over the program", tools, html("div", "pair", plots));
}
