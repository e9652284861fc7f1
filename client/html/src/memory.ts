// Plots the two pools over the program. A partition is as wide as it has operators.
import { needOf, type Need } from "./budgets";
import { figure, heightAt, PLOT, rule, sizeGrid } from "./chart";
import type { Context, Subject } from "./context";
import { clickable, html, section, svg } from "./dom";
import type { Report } from "./report";
import { sizeText } from "./text";

/** A budget beyond this multiple of the need would flatten the plot, and goes above a break in the axis. */
const MAX_BUDGET_RATIO = 4;

interface Bar {
  start: number;
  width: number;
  bytes: number;
  kind: "npu" | "cpu";
  title: string;
  subject?: Subject;
}

function timeline(report: Report): { method: Bar[]; temp: Bar[]; length: number } {
  const nodes = new Map(report.nodes.map((node) => [JSON.stringify([node.method, node.name]), node]));
  const [method, temp]: [Bar[], Bar[]] = [[], []];
  let start = 0;
  for (const { name, steps } of report.methods) {
    const nodeCalled = (node?: string): Subject | undefined => nodes.get(JSON.stringify([name, node]));
    for (const step of steps) {
      const bytes = Number(step.liveBytes);
      const partition = step.partition === undefined ? undefined : report.partitions[step.partition];
      if (!partition) {
        const subject = nodeCalled(step.node);
        const bar: Bar = { start: start++, width: 1, bytes, kind: "cpu", title: step.node, subject };
        method.push(bar);
        if (Number(step.tempPoolBytes) > 0) temp.push({ ...bar, bytes: Number(step.tempPoolBytes) });
        continue;
      }
      const title = `Partition ${step.partition ?? 0}`;
      method.push({
        start,
        width: partition.operators.length,
        bytes,
        kind: "npu",
        title,
        subject: partition,
      });
      for (const operator of partition.operators) {
        const node = operator.nodes.at(-1);
        const subject = nodeCalled(node) ?? partition;
        temp.push({
          start: start++,
          width: 1,
          bytes: Number(operator.tempPoolBytes),
          kind: "npu",
          title: `${title}, ${node ?? ""}`,
          subject,
        });
      }
    }
  }
  return { method, temp, length: Math.max(1, start) };
}

function plot(context: Context, need: Need, bars: Bar[], length: number, caption: string): HTMLElement {
  const { budget } = need;
  const offScale = budget !== undefined && budget.bytes > MAX_BUDGET_RATIO * need.bytes;
  const most = Math.max(16, offScale ? 1.25 * need.bytes : Math.max(need.bytes, budget?.bytes ?? 0));
  const x = (position: number): number => PLOT.left + ((PLOT.right - PLOT.left) * position) / length;
  const y = (bytes: number): number => heightAt(bytes / most);

  const grid = sizeGrid(most, offScale ? need.bytes : most);
  const shapes = bars.map(({ start, width, bytes, kind, title, subject }) => {
    const area = {
      x: x(start),
      width: x(start + width) - x(start),
      y: y(bytes),
      height: PLOT.bottom - y(bytes),
    };
    const shape = svg("rect", { class: kind, ...area }, svg("title", "", `${title}: ${sizeText(bytes)}`));
    return subject ? clickable(shape, () => context.show(subject)) : shape;
  });
  const needed = svg("text", { x: PLOT.left + 4, y: y(need.bytes) - 5 }, `needs ${sizeText(need.bytes)}`);
  const allowed =
    budget &&
    rule(
      "budget",
      y(budget.bytes),
      svg(
        "text",
        { x: PLOT.right, y: y(budget.bytes) - 5 },
        `${budget.name}: ${sizeText(budget.bytes)}${offScale ? " (off the scale)" : ""}`,
      ),
    );
  const marks = [grid, shapes, rule("need", y(need.bytes), needed), allowed];
  return figure({ ...need, ends: ["start", "end of the program"], caption }, ...marks);
}

export function memorySection(context: Context): HTMLElement {
  const { method, temp, length } = timeline(context.report);
  const plots = [
    plot(
      context,
      needOf(context, "methodPool"),
      method,
      length,
      "The tensors that ExecuTorch holds during each CPU kernel and each call of the NPU.",
    ),
    plot(
      context,
      needOf(context, "tempPool"),
      temp,
      length,
      "Each partition's scratch, transposition buffers and pointer tables, and what CPU kernels take.",
    ),
  ];
  const { methodPool, tempPool } = context.budgets;
  const note = "The example budgets are those of ExecuTorch's example firmware.";
  const tools = [(methodPool === undefined || tempPool === undefined) && html("span", "note", note)];
  return section("memory", "Memory over the program", tools, html("div", "pair", plots));
}
