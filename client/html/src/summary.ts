// The head of the page: what was compiled, and its main figures.
import { needOf, type Need } from "./budgets";
import type { Context } from "./context";
import { clickable, html, type Child } from "./dom";
import { factOf, type Fact, type Report } from "./report";
import { baseName, counted, magnitudeText, percentText, sizeText, timeText, titleOf } from "./text";

/** About the most that one rounding to int8 leaves. It fills the meter. */
const BEST_DECIBELS = 50;

function meter(fraction: number, kind: string): HTMLElement {
  const filled = html("i");
  filled.style.width = `${100 * Math.min(1, fraction)}%`;
  return html("div", `meter ${kind}`, filled);
}

function tile(title: string, figure: Child[], gauge: Child, ...notes: Child[]): HTMLElement {
  return html(
    "div",
    "card tile",
    html("h3", "", title),
    html("p", "figure", figure),
    gauge,
    notes.map((note) => note && html("p", "note", note)),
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

/** How full a figure's meter is, and what it has to spare or lacks. */
interface Gauge {
  meter: HTMLElement;
  verdict?: Child;
}

function against(
  need: number,
  budget: number | undefined,
  text: (amount: number) => string,
  name = "budget",
): Gauge {
  if (budget === undefined) return { meter: meter(0, "") };
  const excess = need - budget;
  return {
    meter: meter(need > 0 ? need / budget : 0, excess > 0 ? "over" : "fits"),
    verdict:
      excess > 0
        ? html("span", "over", `${text(excess)} over the ${name}`)
        : `${text(-excess)} under the ${name}`,
  };
}

function poolTile({ title, bytes, provenance, budget }: Need): HTMLElement {
  const gauge = against(bytes, budget.bytes, sizeText, budget.name);
  return tile(title, [sizeText(bytes), " ", html("small", "", provenance)], gauge.meter, gauge.verdict);
}

function gaugeOf({ report, budgets }: Context, name: string): Gauge {
  if (name === "RAM") return against(Number(report.memory.ram?.bytes ?? 0), budgets.ram, sizeText);
  if (name === "flash") return against(Number(report.memory.program.bytes), budgets.program, sizeText);
  if (name === "time")
    return against(Number(report.estimatedTime?.total.seconds ?? 0), budgets.time, timeText);
  const misses = report.run.violations.some(({ gate }) => gate === "min_snr_db");
  return {
    meter: meter(
      Math.max(0, Number(report.summary.lowestSnrDb ?? 0)) / BEST_DECIBELS,
      misses ? "over" : "snr",
    ),
    verdict: misses && html("span", "over", "Fails its gate"),
  };
}

/** The daemon words these. */
function headlineTile(context: Context, { name, figure, basis, note }: Fact): HTMLElement {
  const gauge = gaugeOf(context, name);
  const title = name.charAt(0).toUpperCase() + name.slice(1);
  return tile(title, [figure, " ", html("small", "", basis)], gauge.meter, gauge.verdict, note);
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
    html(
      "p",
      "origin",
      html("b", "", placement.filter(Boolean).join(", ")),
      ` · ${origin(report)} · ${titleOf(report)}`,
    ),
    html(
      "div",
      "tiles headline",
      report.overview.filter(({ figure }) => figure).map((fact) => headlineTile(context, fact)),
    ),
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
      (["methodPool", "tempPool"] as const).map((pool) => poolTile(needOf(context, pool))),
    ),
  );
}
