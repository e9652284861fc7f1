// The head of the page: what was compiled, and its main figures.
import { needOf, type Need } from "./budgets";
import type { Context } from "./context";
import { clickable, html, type Child } from "./dom";
import { factOf, type Report } from "./report";
import { baseName, counted, decibelsText, magnitudeText, percentText, sizeText } from "./text";

/** About the most that one rounding to int8 leaves. It fills the meter. */
const BEST_DECIBELS = 50;

function meter(fraction: number, kind: string): HTMLElement {
  const filled = html("i");
  filled.style.width = `${100 * Math.min(1, fraction)}%`;
  return html("div", `meter ${kind}`, filled);
}

function tile(title: string, figure: Child[], gauge: Child, note: Child): HTMLElement {
  return html(
    "div",
    "card tile",
    html("h3", "", title),
    html("p", "figure", figure),
    gauge,
    html("p", "note", note),
  );
}

function shareTile(
  title: string,
  npu: number,
  elsewhere: number,
  text: (count: number) => string,
): HTMLElement {
  const all = npu + elsewhere;
  if (all === 0) return tile(title, ["–"], meter(0, ""), "The model has none");
  return tile(title, [percentText(npu, all)], meter(npu / all, "share"), `${text(npu)} of ${text(all)}`);
}

function memoryTile({ title, bytes, provenance, budget }: Need): HTMLElement {
  const figure = [sizeText(bytes), " ", html("small", "", provenance)];
  if (!budget) return tile(title, figure, meter(0, ""), "No budget set");
  const excess = bytes - budget.bytes;
  const note =
    excess > 0
      ? html("span", "over", `${sizeText(excess)} over the ${budget.name}`)
      : `${sizeText(-excess)} under the ${budget.name}`;
  return tile(title, figure, meter(bytes / Math.max(1, budget.bytes), excess > 0 ? "over" : "fits"), note);
}

function accuracyTile({ summary, run }: Report): Child {
  if (summary.lowestSnrDb === undefined) return undefined;
  const misses = run.violations.some(({ gate }) => gate === "min_snr_db");
  return tile(
    "Accuracy",
    [decibelsText(summary.lowestSnrDb), " ", html("small", "", "measured")],
    meter(Math.max(0, Number(summary.lowestSnrDb)) / BEST_DECIBELS, misses ? "over" : "snr"),
    misses ? html("span", "over", "Fails its gate") : "The outputs' lowest SNR",
  );
}

function origin(report: Report): string {
  const toolchain = factOf(report, "toolchain");
  return toolchain
    ? `Toolchain ${toolchain}`
    : `Analysis for ${report.target}, by the rules of SDK ${report.rules}`;
}

export function summary(context: Context): HTMLElement {
  const { report, tellEditor } = context;
  const totals = report.summary;
  const placement = [
    counted(totals.partitions, "partition"),
    `${counted(totals.cpuNodes, "node")} on the CPU`,
    totals.otherDelegateNodes > 0 && counted(totals.otherDelegateNodes, "other delegate call"),
  ];
  const warnings = [
    ...report.run.violations.map(({ text }) => `Failed gate: ${text}`),
    ...report.warnings.map((warning) => `Warning: ${warning}`),
    ...report.accuracy.flatMap((accuracy) =>
      accuracy.warnings.map((w) => `Warning from the quantizer: ${w}`),
    ),
  ];
  return html(
    "header",
    "",
    html(
      "div",
      "bar",
      html("h1", { title: report.label }, baseName(report.label) || "Model"),
      tellEditor && clickable(html("button", "action", "Compile"), () => tellEditor({ kind: "compile" })),
    ),
    html("p", "origin", html("b", "", placement.filter(Boolean).join(", ")), ` · ${origin(report)}`),
    warnings.map((warning) => html("p", "warning", warning)),
    html(
      "div",
      "tiles",
      shareTile("Nodes on the NPU", totals.npuNodes, totals.cpuNodes + totals.otherDelegateNodes, String),
      shareTile(
        "MACs on the NPU",
        Number(totals.npuMultiplyAccumulates),
        Number(totals.cpuMultiplyAccumulates),
        magnitudeText,
      ),
      accuracyTile(report),
      (["program", "methodPool", "tempPool"] as const).map((pool) => memoryTile(needOf(context, pool))),
    ),
  );
}
