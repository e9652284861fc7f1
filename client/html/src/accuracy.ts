// What the quantizer measured: each output, and the layers in which accuracy is lost.
import { lossPlot, snrPlot } from "./accuracy-plots";
import type { Context } from "./context";
import { placeBadge } from "./details";
import { facts, html, link, section, table, type Child } from "./dom";
import { measuredLayers, type Measured } from "./layers";
import type { Accuracy } from "./report";

function worstLayers({ show }: Context, { worstLayers }: Accuracy, layers: Measured[]): Child {
  const [header, ...rows] = worstLayers?.rows ?? [];
  if (!worstLayers || !header) return undefined;
  const columns = header.cells.map((title, i) => ({
    title,
    numeric: worstLayers.alignment[i] === ">",
    cell: ({ cells, node: name }: typeof header): Child | Child[] => {
      const node = cells[i] === name && layers.find((layer) => layer.name === name)?.node;
      return node ? [link(name, () => show(node)), " ", placeBadge(node)] : cells[i];
    },
  }));
  return table(columns, rows);
}

function methodSection(context: Context, accuracy: Accuracy, index: number): HTMLElement {
  const layers = measuredLayers(context.report, accuracy);
  const outputs = accuracy.outputs.map(({ name, text }): [string, Child] => [name, text]);
  return section(
    index === 0 ? "accuracy" : `accuracy-${index}`,
    accuracy.title,
    [layers.some(({ node }) => node) && html("span", "note", "Click a bar to see its node.")],
    html(
      "div",
      "stack",
      outputs.length > 0 && html("div", "card rows", facts(...outputs)),
      layers.length > 0 && html("div", "pair", lossPlot(context, layers), snrPlot(context, layers)),
      worstLayers(context, accuracy, layers),
    ),
  );
}

export function accuracySections(context: Context): HTMLElement[] {
  return context.report.accuracy.map((accuracy, index) => methodSection(context, accuracy, index));
}
