// What meeting a budget for RAM has changed, and what other budgets would cost.
import { columnsOf, drawColumns, highest, level } from "./bars";
import { budgetLine, figure, heightAt, PLOT, sizeGrid } from "./chart";
import type { Context } from "./context";
import { html, section, svg, table, type Child } from "./dom";
import { factOf, nodeFinder, type Report } from "./report";
import { magnitudeText, sizeText, timeText } from "./text";

type Fitting = NonNullable<Report["fitting"]>;

function levelPlot(context: Context, { levels }: Fitting): HTMLElement {
  const find = nodeFinder(context.report);
  const bars = levels.map(({ method, node, unfittedBytes, fittedBytes }) => ({
    before: Number(unfittedBytes),
    after: Number(fittedBytes),
    value: Math.max(Number(unfittedBytes), Number(fittedBytes)),
    title: `${node}: ${sizeText(unfittedBytes)} before, ${sizeText(fittedBytes)} after`,
    target: find(method, node),
  }));
  const most = Math.max(16, highest(bars)?.value ?? 0);
  return figure(
    {
      title: "Temp pool before and after",
      provenance: "estimated",
      ends: ["first node", "last node on the NPU"],
      caption: "The most that the pool holds while each node runs: before in grey, and after in colour.",
    },
    (right) => [
      sizeGrid(most),
      drawColumns(context, columnsOf(bars, right), (column) =>
        (["before", "after"] as const).map((kind) =>
          level(column, kind, PLOT.bottom, heightAt(Math.max(...column.all.map((bar) => bar[kind])) / most)),
        ),
      ),
    ],
  );
}

function tradePlot({ report, budgets }: Context, { unfitted, fitted, trades }: Fitting): HTMLElement {
  const hertz = Number(report.estimatedTime?.clockHz ?? 0);
  const duration = (count: number | string): string =>
    hertz > 0 ? timeText(Number(count) / hertz) : `${magnitudeText(count)} cycles`;
  const cycles = [fitted, ...trades].map((trade) => Number(trade.estimatedCycles));
  const first = Math.min(...cycles);
  const last = Math.max(...cycles, first + 1);
  const most = Math.max(16, Number(unfitted.ramBytes), Number(fitted.ramBytes));
  const place = (trade: typeof fitted, right: number): { cx: number; cy: number } => ({
    cx: PLOT.left + ((right - PLOT.left) * (Number(trade.estimatedCycles) - first)) / (last - first),
    cy: heightAt(Number(trade.ramBytes) / most),
  });
  const dot = (trade: typeof fitted, kind: string, r: number, right: number): SVGElement => {
    const title = `${sizeText(trade.ramBytes)}, ${duration(trade.estimatedCycles)} on the NPU`;
    return svg("circle", { class: kind, r, ...place(trade, right) }, svg("title", "", title));
  };
  const points = (right: number): string[] =>
    trades.map((trade) => place(trade, right)).map(({ cx, cy }) => `${cx},${cy}`);
  const budget = budgets.ram !== undefined && budgets.ram <= most ? budgets.ram : undefined;
  return figure(
    {
      title: "RAM against time",
      provenance: "estimated",
      ends: [`${duration(first)} on the NPU`, duration(last)],
      caption: "Both pools, for a range of budgets. The large dot is this program.",
    },
    (right) => [
      sizeGrid(most),
      budget !== undefined && budgetLine(heightAt(budget / most), `budget: ${sizeText(budget)}`),
      svg("polyline", { class: "trades", points: points(right).join(" ") }),
      trades.map((trade) => dot(trade, "trade", 3, right)),
      dot(fitted, "chosen", 5, right),
    ],
  );
}

function stretchTable({ table: words }: Fitting): Child {
  const [header, ...rows] = words?.rows ?? [];
  if (!words || !header || rows.length === 0) return undefined;
  const columns = header.cells.map((title, i) => ({
    title,
    numeric: words.alignment[i] === ">",
    cell: (row: typeof header): Child => row.cells[i],
  }));
  return table(columns, rows);
}

export function fittingSection(context: Context): HTMLElement | undefined {
  const { fitting } = context.report;
  if (!fitting) return undefined;
  const plots = html("div", "pair", levelPlot(context, fitting), tradePlot(context, fitting));
  const note = html("span", "note", factOf(context.report, "fitted") ?? "Bands would save no memory here.");
  return section("fitting", "Fitting", [note], html("div", "stack", plots, stretchTable(fitting)));
}
