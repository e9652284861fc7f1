// All that the report says of one node or partition.
import { isNode, type Context, type Subject } from "./context";
import { facts, html, link, type Child } from "./dom";
import { layerOf } from "./layers";
import { nameOf, placeOf, portBytes, type Node, type Partition, type SourceLine } from "./report";
import { partitionOf } from "./sheets";
import { decibelsText, frameText, magnitudeText, shareText, sizeText, typeText } from "./text";

export function placeBadge(node: Node): HTMLElement {
  const place = placeOf(node);
  const names = { npu: `NPU ${node.partition ?? ""}`, cpu: "CPU", other: "Delegate", removed: "Removed" };
  return html("span", `badge ${place}`, names[place]);
}

/** In an editor it opens the file. */
export function sourceLink({ report, tellEditor }: Context, node: Node, frame: SourceLine): HTMLElement {
  if (!tellEditor) return html("span", { title: frame.file }, frameText(frame));
  return link(frameText(frame), () =>
    tellEditor({ kind: "reveal", node: report.nodes.indexOf(node), frame: node.source.indexOf(frame) }),
  );
}

function reasons(node: Node): Child[] {
  const rules = new Map(node.reasons.map((reason) => [reason.rule, reason]));
  return [...rules.values()].map(({ rule, message, remedy }) =>
    html(
      "div",
      "reason",
      html("code", "", rule),
      html("p", "", message),
      node.reasons
        .filter((reason) => reason.rule === rule)
        .map((reason) => html("p", "note", reason.evidence)),
      remedy && html("p", "", html("b", "", "Remedy: "), remedy),
    ),
  );
}

function nodeDetails(context: Context, node: Node): Child[] {
  const { report } = context;
  const lowered = partitionOf(report, node)?.operators.filter((op) => op.nodes.includes(node.name));
  const layer = layerOf(report, node);
  const rank =
    node.estimatedGain && `${node.estimatedGain.rank} of ${report.summary.cpuNodes}, by estimated gain`;
  return [
    html("h3", "", nameOf(report, node), placeBadge(node)),
    facts(
      ["Operator", node.op],
      ["Result", node.results.map(typeText).join(", ")],
      ["MACs", Number(node.multiplyAccumulates) > 0 && magnitudeText(node.multiplyAccumulates)],
      ["LiteRT", lowered?.map((op) => op.name).join(", ")],
      ["Rewrites", node.rewrites.length > 0 && `${node.rewrites.join(", ")}; untried on NXP's SDK`],
      ["Module", layer?.module],
      ["Loss", layer && `${shareText(layer.lossShare)} of all, in the layer ${layer.node}`],
      ["SNR", layer && decibelsText(layer.snrDb)],
      ["Quantizer", !layer?.keptInFloat && layer?.remedy],
      ["Rank", rank],
      ["Cost", node.estimatedGain?.text],
    ),
    placeOf(node) === "removed" &&
      html("p", "note", "It costs nothing at run time, so the graph leaves it out."),
    ...reasons(node),
    ...node.source.map((frame) =>
      html("div", "source", sourceLink(context, node, frame), html("code", "", frame.text.trim())),
    ),
  ];
}

export function scratchText({ converter, estimatedScratchBytes }: Partition): string {
  return converter
    ? `${sizeText(converter.scratchBytes)}, from the SDK`
    : `${sizeText(estimatedScratchBytes)}, estimated`;
}

function partitionDetails({ report }: Context, partition: Partition): Child[] {
  const counts = new Map<string, number>();
  for (const { name } of partition.operators) counts.set(name, (counts.get(name) ?? 0) + 1);
  const operators = [...counts].sort(([, a], [, b]) => b - a);
  return [
    html("h3", "", `Partition ${report.partitions.indexOf(partition)}`, html("span", "badge npu", "NPU")),
    facts(
      ["In", sizeText(portBytes(partition.inputs))],
      ["Out", sizeText(portBytes(partition.outputs))],
      ["Transposed", sizeText(partition.transposedBytes)],
      ["Weights", sizeText(partition.weightBytes)],
      ["Scratch", scratchText(partition)],
      ["Payload", Number(partition.payloadBytes) > 0 && sizeText(partition.payloadBytes)],
    ),
    html("h4", "", "LiteRT operators"),
    facts(...operators.map(([name, count]): [string, string] => [String(count), name])),
  ];
}

export function details(context: Context, subject: Subject): HTMLElement {
  return html(
    "div",
    "",
    isNode(subject) ? nodeDetails(context, subject) : partitionDetails(context, subject),
  );
}
