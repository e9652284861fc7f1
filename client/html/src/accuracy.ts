// What the quantizer measured: each output, and the layers in which accuracy is lost.
import { lossPlot, snrPlot } from "./accuracy-plots";
import type { Context } from "./context";
import { placeBadge } from "./details";
import { facts, html, link, section, table, type Child } from "./dom";
import { measuredLayers, type Measured } from "./layers";
import type { Accuracy } from "./report";
import { counted, decibelsText, percentText, remedyText, shareText } from "./text";

const MAX_ROWS = 8;

function outputText(output: Accuracy["outputs"][number]): string {
  const { snrDb, worstPart, worstPartSnrDb, top1Agreement } = output;
  return [
    `SNR ${decibelsText(snrDb)}`,
    worstPart && `${decibelsText(worstPartSnrDb)} in ${worstPart}`,
    top1Agreement !== undefined && `top-1 agreement ${percentText(Number(top1Agreement), 100)}`,
  ]
    .filter(Boolean)
    .join(", ");
}

function worstLayers({ show }: Context, layers: Measured[]): Child {
  const worst = layers.filter(({ share }) => share > 0).sort((a, b) => b.share - a.share);
  if (worst.length === 0) return undefined;
  return table<Measured>(
    [
      {
        title: "Loses most",
        cell: ({ name, node }) => (node ? link(name, () => show(node)) : name),
      },
      { title: "Module", cell: ({ layer }) => layer.module },
      { title: "Runs on", cell: ({ node }) => node && placeBadge(node) },
      { title: "Share of the loss", numeric: true, cell: ({ share }) => shareText(share) },
      { title: "SNR", numeric: true, cell: ({ layer }) => decibelsText(layer.snrDb) },
      { title: "The quantizer's remedy", cell: ({ layer }) => remedyText(layer) },
    ],
    worst.slice(0, MAX_ROWS),
  );
}

function methodSection(context: Context, accuracy: Accuracy, index: number): HTMLElement {
  const layers = measuredLayers(context.report, accuracy);
  const outputs = accuracy.outputs.map((output): [string, Child] => [output.name, outputText(output)]);
  const samples = counted(accuracy.samples, "calibration sample");
  const hint = layers.some(({ node }) => node) ? " Click a bar to see its node." : "";
  return section(
    index === 0 ? "accuracy" : `accuracy-${index}`,
    context.report.methods.length > 1 ? `Accuracy of ${accuracy.method}` : "Accuracy",
    [html("span", "note", `Against float, measured by the quantizer on ${samples}.${hint}`)],
    html(
      "div",
      "stack",
      outputs.length > 0 && html("div", "card rows", facts(...outputs)),
      layers.length > 0 && html("div", "pair", lossPlot(context, layers), snrPlot(context, layers)),
      worstLayers(context, layers),
    ),
  );
}

export function accuracySections(context: Context): HTMLElement[] {
  return context.report.accuracy.map((accuracy, index) => methodSection(context, accuracy, index));
}
