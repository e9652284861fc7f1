// What meeting a budget for RAM has changed, and what other budgets would cost.
import { figure, heightAt, PLOT, rule, sizeGrid } from "./chart";
import type { Context } from "./context";
import { clickable, html, section, svg, table, type Child } from "./dom";
import { factOf, type Report } from "./report";
import { magnitudeText, sizeText } from "./text";

type Fitting = NonNullable<Report["fitting"]>;

function across(fraction: number): number {
  return PLOT.left + (PLOT.right - PLOT.left) * fraction;
}

function levelPlot({ report, show }: Context, { levels }: Fitting): HTMLElement {
  const nodes = new Map(report.nodes.map((node) => [JSON.stringify([node.method, node.name]), node]));
  const most = levels.reduce((a, b) => Math.max(a, Number(b.unfittedBytes), Number(b.fittedBytes)), 16);
  const bars = levels.flatMap(({ method, node: name, unfittedBytes, fittedBytes }, i) => {
    const node = nodes.get(JSON.stringify([method, name]));
    const title = `${name}: ${sizeText(unfittedBytes)} before, ${sizeText(fittedBytes)} after`;
    return Object.entries({ before: unfittedBytes, after: fittedBytes }).map(([kind, bytes]) => {
      const [x, y] = [across(i / levels.length), heightAt(Number(bytes) / most)];
      const area = { x, y, width: across((i + 1) / levels.length) - x, height: PLOT.bottom - y };
      const bar = svg("rect", { class: kind, ...area }, svg("title", "", title));
      return node ? clickable(bar, () => show(node)) : bar;
    });
  });
  return figure(
    {
      title: "Temp pool before and after",
      provenance: "estimated",
      ends: ["first node", "last node on the NPU"],
      caption: "The most that the pool holds while each node runs: before in grey, and after in colour.",
    },
    sizeGrid(most),
    bars,
  );
}

function tradePlot({ budgets }: Context, { unfitted, fitted, trades }: Fitting): HTMLElement {
  const cycles = [fitted, ...trades].map((trade) => Number(trade.estimatedCycles));
  const first = Math.min(...cycles);
  const last = Math.max(...cycles, first + 1);
  const most = Math.max(16, Number(unfitted.ramBytes), Number(fitted.ramBytes));
  const place = (trade: typeof fitted): { cx: number; cy: number } => ({
    cx: across((Number(trade.estimatedCycles) - first) / (last - first)),
    cy: heightAt(Number(trade.ramBytes) / most),
  });
  const dot = (trade: typeof fitted, kind: string, r: number): SVGElement => {
    const title = `${sizeText(trade.ramBytes)}, ${magnitudeText(trade.estimatedCycles)} cycles`;
    return svg("circle", { class: kind, r, ...place(trade) }, svg("title", "", title));
  };
  const points = trades.map(place).map(({ cx, cy }) => `${cx},${cy}`);
  const budget = budgets.ram !== undefined && budgets.ram <= most ? budgets.ram : undefined;
  const y = heightAt((budget ?? 0) / most);
  return figure(
    {
      title: "RAM against time",
      provenance: "estimated",
      ends: [`${magnitudeText(first)} NPU cycles`, magnitudeText(last)],
      caption: "Both pools, for a range of budgets. The large dot is this program.",
    },
    sizeGrid(most),
    budget !== undefined &&
      rule("budget", y, svg("text", { x: PLOT.right, y: y - 5 }, `budget: ${sizeText(budget)}`)),
    svg("polyline", { class: "trades", points: points.join(" ") }),
    trades.map((trade) => dot(trade, "trade", 3)),
    dot(fitted, "chosen", 5),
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
