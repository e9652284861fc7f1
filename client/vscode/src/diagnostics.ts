// Puts each CPU node on the line of the user's code that made it.
import { basename } from "node:path";

import * as vscode from "vscode";

import { nameOf, rankedCpuNodes, type Node, type Report } from "../../html/src/report";
import { timeText, visible } from "../../html/src/text";
import { Sources } from "./sources";

const MAX_NAMES = 4;

type Findings = [vscode.Uri, vscode.Diagnostic[]][];

async function locationOf(node: Node, sources: Sources): Promise<vscode.Location | undefined> {
  for (const frame of [...node.source].reverse()) {
    const location = frame.inLibrary ? undefined : await sources.locate(frame);
    if (location) return location;
  }
  return undefined;
}

/** `nodes` have the operator and the rules of `first`. */
function describe(report: Report, first: Node, nodes: Node[]): string {
  const names = nodes.slice(0, MAX_NAMES).map((node) => nameOf(report, node));
  if (nodes.length > MAX_NAMES) names.push(`${nodes.length - MAX_NAMES} more`);
  const subject = nodes.length > 1 ? `${nameOf(report, first)}: ` : "";
  const reasons = first.reasons.map(({ text }) => subject + text);
  const remedies = new Set(first.reasons.flatMap(({ remedy }) => (remedy ? `Remedy: ${remedy}` : [])));
  const seconds = nodes.reduce((sum, node) => sum + Number(node.estimatedGain?.seconds ?? 0), 0);
  const cost =
    seconds > 0 ? [`With its conversions, that takes an estimated ${timeText(seconds)} of each run.`] : [];
  const lines = [`${first.op} stays on the CPU (${names.join(", ")}).`, ...reasons, ...remedies, ...cost];
  return visible(lines.join("\n"));
}

/** A layer that is used many times gives one diagnostic. Nodes without a line are left to the report. */
export async function findingsOf(model: vscode.Uri, report: Report): Promise<Findings> {
  const sources = new Sources(model);
  const groups = new Map<string, { location: vscode.Location; first: Node; nodes: Node[] }>();
  for (const node of rankedCpuNodes(report)) {
    const location = await locationOf(node, sources);
    if (!location) continue;
    const rules = node.reasons.map(({ rule }) => rule);
    const key = JSON.stringify([location.uri.fsPath, location.range.start.line, node.op, rules]);
    const group = groups.get(key) ?? { location, first: node, nodes: [] };
    group.nodes.push(node);
    groups.set(key, group);
  }
  return [...groups.values()].map(({ location, first, nodes }) => {
    const diagnostic = new vscode.Diagnostic(
      location.range,
      describe(report, first, nodes),
      vscode.DiagnosticSeverity.Warning,
    );
    diagnostic.source = `neutrond: ${basename(model.fsPath)}`;
    diagnostic.code = first.reasons[0]?.rule;
    return [location.uri, [diagnostic]];
  });
}
