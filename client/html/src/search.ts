// Finds nodes by any name that the page prints for them.
import { nodeFinder, type Node, type Report } from "./report";
import { typeText } from "./text";
import { ownerOf } from "./timeline";

function ownNames(node: Node): string[] {
  return [
    `${node.method}/${node.name}`,
    node.op,
    ...node.results.flatMap((type) => [typeText(type), type.shape.join("×")]),
    ...node.reasons.flatMap((reason) => [reason.rule, reason.evidence]),
    ...node.rewrites,
    ...node.source.map((frame) => `${frame.file}:${frame.line} ${frame.text}`),
  ];
}

/** Each node's text, in lower case. */
export function searchTexts(report: Report): Map<Node, string> {
  const names = new Map(report.nodes.map((node) => [node, new Set(ownNames(node))]));
  const add = (node: Node | undefined, ...more: string[]): void => {
    for (const name of more) if (node) names.get(node)?.add(name);
  };
  const find = nodeFinder(report);
  for (const { method, operators } of report.partitions) {
    for (const operator of operators)
      for (const name of operator.nodes) add(find(method, name), operator.name);
  }
  for (const { name, steps } of report.methods) {
    for (const step of steps) add(ownerOf(report, step), `${name}/${step.node}`, step.kernel);
  }
  for (const { method, layers } of report.accuracy) {
    for (const layer of layers)
      for (const name of layer.nodes) add(find(method, name), layer.node, layer.module);
  }
  return new Map([...names].map(([node, all]) => [node, [...all].join("\n").toLowerCase()]));
}

/** A node must have every word. "rule:ID" and "partition N" match exactly. */
export function matcherFor(query: string): (node: Node, text: string) => boolean {
  const words = query
    .toLowerCase()
    .replace(/\b(?:partition|npu)\s+(\d+)\b/g, "partition:$1")
    .split(/\s+/);
  return (node, text) =>
    words.every((word) => {
      if (word.startsWith("rule:")) return node.reasons.some(({ rule }) => `rule:${rule}` === word);
      return word.startsWith("partition:")
        ? word === `partition:${node.partition ?? "none"}`
        : text.includes(word);
    });
}
