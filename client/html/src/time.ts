// Where the estimated time goes.
import { callout, columnsOf, drawColumns, highest, level, type Bar } from "./bars";
import { figure, gridLine, heightAt, PLOT } from "./chart";
import type { Context } from "./context";
import { facts, html, legend, section, type Child } from "./dom";
import { nameOf, type Node, type Report } from "./report";
import { timeText } from "./text";
import type { Moment } from "./timeline";

type TimeBar = Bar & Pick<Moment, "kind" | "name">;

/** A node on the NPU has one bar for all its operators, or a layer that runs in bands would seem quick. */
function barsOf(report: Report, timeline: Moment[]): TimeBar[] {
  const undrawn = report.partitions.map((): Node[] => []);
  for (const node of report.nodes) if (node.partition !== undefined) undrawn[node.partition]?.push(node);
  return timeline
    .flatMap(({ kind, name, target, step, call }): Omit<TimeBar, "title">[] => {
      if (!call) return [{ kind, name, target, value: Number(step.estimatedSeconds) }];
      const nodes = undrawn[step.partition ?? 0]?.splice(0) ?? [];
      return nodes.map((node) => ({
        kind,
        name: nameOf(report, node),
        target: node,
        value: Number(node.estimatedTime?.seconds ?? 0),
      }));
    })
    .filter(({ value }) => value > 0)
    .map((bar) => ({ ...bar, title: `${bar.name}: ${timeText(bar.value)}` }));
}

function plot(context: Context, timeline: Moment[]): Child {
  const bars = barsOf(context.report, timeline);
  const slowest = highest(bars);
  if (!slowest) return undefined;
  const decade = 10 ** Math.floor(Math.log10(slowest.value / 4));
  const step = decade * ([1, 2, 5].find((size) => 4 * size * decade >= slowest.value) ?? 10);
  const lines = Math.ceil(slowest.value / step);
  const y = (seconds: number): number => heightAt(seconds / (lines * step));
  const frame = {
    title: "Time of each node",
    provenance: "estimated",
    caption: "Each node, with all its bands, and each conversion. A bar is the slowest in its width.",
    lead: callout(context, `Slowest: ${timeText(slowest.value)} in `, slowest.name, slowest.target),
  };
  return figure({ ...frame, ends: ["start", "end of the program"] }, (right) => [
    Array.from({ length: lines + 1 }, (_, i) =>
      gridLine(y(i * step), timeText(i * step).replace(/\.0+ /, " ")),
    ),
    drawColumns(context, columnsOf(bars, right), (column) =>
      level(column, column.bar.kind, PLOT.bottom, y(column.bar.value)),
    ),
  ]);
}

function breakdown({ methods }: Report): Child[] {
  return methods
    .filter(({ steps }) => steps.length > 0)
    .flatMap(({ name, estimatedTime }) => [
      html("h3", "", methods.length > 1 ? `One run of ${name} ` : "One run ", html("small", "", "estimated")),
      facts(...(estimatedTime?.facts ?? []).map(({ name, text }): [string, Child] => [name, text])),
    ]);
}

export function timeSection(context: Context, timeline: Moment[]): HTMLElement | undefined {
  if (!context.report.estimatedTime || timeline.length === 0) return undefined;
  const tools = [
    html("span", "note", "No board has confirmed these figures."),
    legend(timeline.map(({ kind }) => kind)),
  ];
  const parts = html("div", "card rows breakdown", breakdown(context.report));
  return section("time", "Time", tools, html("div", "pair", plot(context, timeline), parts));
}
