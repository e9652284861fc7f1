// The short tables: broken rules, partitions, and what the firmware must provide.
import type { Context } from "./context";
import { nodeLink, scratchText } from "./details";
import { facts, html, link, section, table, type Child } from "./dom";
import {
  factOf,
  portBytes,
  rankedCpuNodes,
  rootCauseOf,
  type Node,
  type Partition,
  type Reason,
  type Report,
} from "./report";
import { counted, shortOperator, sizeText } from "./text";

const MAX_CAUSES = 5;

interface BrokenRule {
  reason: Reason;
  nodes: Set<Node>;
}

/** In the order of their highest-ranked nodes. */
function brokenRules(report: Report): BrokenRule[] {
  const rules = new Map<string, BrokenRule>();
  for (const node of rankedCpuNodes(report)) {
    for (const reason of node.reasons) {
      const rule = rules.get(reason.rule) ?? { reason, nodes: new Set() };
      rule.nodes.add(node);
      rules.set(reason.rule, rule);
    }
  }
  return [...rules.values()];
}

/** Nodes that only follow others have no remedy of their own. */
function remedyCell(context: Context, { reason, nodes }: BrokenRule): Child[] {
  const causes = [...new Set([...nodes].flatMap((node) => rootCauseOf(context.report, node) ?? []))];
  if (reason.rule !== "quantization.neighbour" || causes.length === 0) return [reason.remedy];
  return [
    "Start with ",
    ...causes.slice(0, MAX_CAUSES).flatMap((cause, i) => [i > 0 && ", ", nodeLink(context, cause)]),
    causes.length > MAX_CAUSES ? ` and ${causes.length - MAX_CAUSES} more.` : ".",
  ];
}

export function ruleSection(context: Context): HTMLElement | undefined {
  const { report, listRule } = context;
  const rules = brokenRules(report);
  if (rules.length === 0) return undefined;
  const nodesCell = ({ reason, nodes }: BrokenRule): Child[] => [
    link(counted(nodes.size, "node"), () => listRule(reason.rule)),
    html("p", "note", [...new Set([...nodes].map(shortOperator))].join(", ")),
  ];
  const rows = table<BrokenRule>(
    [
      { title: "Rule", cell: ({ reason }) => html("code", "rule", reason.rule) },
      { title: "Broken by", cell: nodesCell },
      { title: "Demands", cell: ({ reason }) => reason.message },
      { title: "Remedy", cell: (rule) => remedyCell(context, rule) },
    ],
    rules,
  );
  return section("rules", "Why nodes stay on the CPU", [], rows);
}

export function partitionSection({ report, show }: Context): HTMLElement | undefined {
  if (report.partitions.length === 0) return undefined;
  const nodes = new Map<number | undefined, number>();
  for (const { partition } of report.nodes) nodes.set(partition, (nodes.get(partition) ?? 0) + 1);
  const rows = table<[number, Partition]>(
    [
      { title: "Partition", cell: ([i, partition]) => link(`Partition ${i}`, () => show(partition)) },
      { title: "Nodes", numeric: true, cell: ([i]) => String(nodes.get(i) ?? 0) },
      { title: "In", numeric: true, cell: ([, { inputs }]) => sizeText(portBytes(inputs)) },
      { title: "Out", numeric: true, cell: ([, { outputs }]) => sizeText(portBytes(outputs)) },
      { title: "Transposed", numeric: true, cell: ([, { transposedBytes }]) => sizeText(transposedBytes) },
      { title: "Weights", numeric: true, cell: ([, { weightBytes }]) => sizeText(weightBytes) },
      { title: "Scratch", numeric: true, cell: ([, partition]) => scratchText(partition) },
      { title: "Time, estimated", numeric: true, cell: ([, { estimatedTime }]) => estimatedTime?.text },
    ],
    [...report.partitions.entries()],
  );
  return section("partitions", "Partitions", [], rows);
}

export function firmwareSection({ report }: Context): HTMLElement {
  const ports = report.methods.flatMap(({ name, inputs, outputs }) => [
    ...inputs.map((tensor, i): [string, Child] => [`${name}, input ${i}`, tensor.text]),
    ...outputs.map((tensor, i): [string, Child] => [`${name}, output ${i}`, tensor.text]),
  ]);
  const list = facts(
    ...ports,
    [
      "CPU kernels to link",
      report.cpuKernels.length > 0 ? html("code", "kernels", report.cpuKernels.join(",")) : "None",
    ],
    ["Rewrites", factOf(report, "rewrites")],
    ["Input's SHA-256", html("code", "", report.inputSha256)],
    ["Made by", `neutrond ${report.compilerVersion}`],
  );
  return section("firmware", "For the firmware", [], html("div", "card", list));
}
