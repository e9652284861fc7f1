// All that the report says of one node, partition or conversion.
import { isNode, isStep, type Context, type Target } from "./context";
import { facts, html, link, type Child } from "./dom";
import { layerOf } from "./layers";
import {
  nameOf,
  placeOf,
  portBytes,
  rootCauseOf,
  type Node,
  type Operator,
  type Partition,
  type SourceLine,
  type Step,
} from "./report";
import { partitionOf } from "./sheets";
import { decibelsText, frameText, magnitudeText, shareText, sizeText, timeText, typeText } from "./text";
import { ownerOf } from "./timeline";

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

export function nodeLink({ report, show }: Context, node: Node): HTMLElement {
  return link(nameOf(report, node), () => show(node));
}

export function rootCauseLine(context: Context, node: Node): Child {
  const cause = rootCauseOf(context.report, node);
  return cause && html("p", "cause", "Root cause: ", nodeLink(context, cause));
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

function operatorCounts(operators: Operator[]): [string, number][] {
  const counts = new Map<string, number>();
  for (const { name } of operators) counts.set(name, (counts.get(name) ?? 0) + 1);
  return [...counts];
}

function nodeDetails(context: Context, node: Node): Child[] {
  const { report } = context;
  const lowered = partitionOf(report, node)?.operators.filter((op) => op.nodes.includes(node.name));
  const operators = operatorCounts(lowered ?? []).map(([name, n]) => (n > 1 ? `${n} × ${name}` : name));
  const layer = layerOf(report, node);
  const rank =
    node.estimatedGain && `${node.estimatedGain.rank} of ${report.summary.cpuNodes}, by the time to gain`;
  return [
    html("h3", "", nameOf(report, node), placeBadge(node)),
    facts(
      ["Operator", node.op],
      ["Result", node.results.map(typeText).join(", ")],
      ["MACs", Number(node.multiplyAccumulates) > 0 && magnitudeText(node.multiplyAccumulates)],
      ["Time", node.estimatedTime && `${node.estimatedTime.text}, estimated`],
      ["LiteRT", operators.join(", ")],
      ["Rewrites", node.rewrites.length > 0 && `${node.rewrites.join(", ")}; untried on NXP's SDK`],
      ["Module", layer?.module],
      ["Loss", layer && `${shareText(layer.lossShare)} of all, in the layer ${layer.node}`],
      ["SNR", layer && decibelsText(layer.snrDb)],
      ["Quantizer", !layer?.keptInFloat && layer?.remedy],
      ["Rank", rank],
      ["To gain", node.estimatedGain?.text],
    ),
    placeOf(node) === "removed" &&
      html("p", "note", "It costs nothing at run time, so the graph leaves it out."),
    rootCauseLine(context, node),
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
  const operators = operatorCounts(partition.operators).sort(([, a], [, b]) => b - a);
  return [
    html("h3", "", `Partition ${report.partitions.indexOf(partition)}`, html("span", "badge npu", "NPU")),
    facts(
      ["Time", partition.estimatedTime && `${partition.estimatedTime.text}, estimated`],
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

/** A method converts its inputs before all else, and its outputs after. */
function conversionRemedy({ report }: Context, step: Step): Child {
  const steps = report.methods.find(({ steps }) => steps.includes(step))?.steps ?? [];
  const converts = (kernel: string, others: Step[]): boolean =>
    step.kernel.includes(kernel) && others.every(({ isConversion }) => isConversion);
  const at = steps.indexOf(step);
  if (converts("::quantize_", steps.slice(0, at))) return "With --int8-inputs, the caller gives int8.";
  if (converts("::dequantize_", steps.slice(at))) return "With --int8-outputs, the caller gets int8.";
  return undefined;
}

function conversionDetails(context: Context, step: Step): Child[] {
  const owner = ownerOf(context.report, step);
  const remedy = conversionRemedy(context, step);
  return [
    html("h3", "", step.node, html("span", "badge", "Conversion")),
    facts(
      ["Kernel", step.kernel],
      ["For", owner && nodeLink(context, owner)],
      ["Method pool", `${sizeText(step.liveBytes)} in use`],
      ["Time", Number(step.estimatedSeconds) > 0 && `${timeText(step.estimatedSeconds)}, estimated`],
    ),
    html("p", "note", "It runs on the CPU. The graph leaves it out, and marks the node that it is for."),
    remedy && html("p", "reason", html("b", "", "Remedy: "), remedy),
  ];
}

export function details(context: Context, target: Target): HTMLElement {
  if (isStep(target)) return html("div", "", conversionDetails(context, target));
  return html("div", "", isNode(target) ? nodeDetails(context, target) : partitionDetails(context, target));
}
