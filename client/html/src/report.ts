// The report in protobuf's JSON form, and the facts about it that the page and the extension share.
import type { ReportJson } from "../../generated/neutrond/v1/report_pb";

type MayBeAbsent =
  | "converter"
  | "estimatedGain"
  | "estimatedMemory"
  | "estimatedTime"
  | "fitting"
  | "good"
  | "lowestSnrDb"
  | "owner"
  | "partition"
  | "quantization"
  | "ram"
  | "rootCause"
  | "table"
  | "toolchain"
  | "top1Agreement"
  | "worstLayers";

/** A message that was printed with its default values. */
type Filled<T> = T extends (infer Item)[]
  ? Filled<Item>[]
  : T extends object
    ? { [K in Exclude<keyof T, MayBeAbsent>]-?: Filled<NonNullable<T[K]>> } & {
        [K in Extract<keyof T, MayBeAbsent>]?: Filled<NonNullable<T[K]>>;
      }
    : T;

export type Report = Filled<ReportJson>;
export type Node = Report["nodes"][number];
export type Partition = Report["partitions"][number];
export type Operator = Partition["operators"][number];
export type Step = Report["methods"][number]["steps"][number];
export type Fact = Report["overview"][number];
export type Reason = Node["reasons"][number];
export type SourceLine = Node["source"][number];
export type Accuracy = Report["accuracy"][number];
export type Layer = Accuracy["layers"][number];
export type Pool = Exclude<keyof Report["memory"], "ram">;

export interface PageData {
  report: Report;
  /** In bytes, and the time in seconds. */
  budgets: Partial<Record<Pool | "ram" | "time", number>>;
}

type Place = "npu" | "cpu" | "other" | "removed";

export function placeOf(node: Node): Place {
  if (node.placement === "PLACEMENT_NPU") return "npu";
  if (node.placement === "PLACEMENT_CPU") return "cpu";
  return node.placement === "PLACEMENT_REMOVED" ? "removed" : "other";
}

/** The one that gains most from moving comes first. */
export function rankedCpuNodes(report: Report): Node[] {
  const rank = (node: Node): number => node.estimatedGain?.rank ?? 0;
  return report.nodes.filter((node) => placeOf(node) === "cpu").sort((a, b) => rank(a) - rank(b));
}

/** The node that keeps this one on the CPU, if another does. */
export function rootCauseOf(report: Report, node: Node): Node | undefined {
  return node.rootCause === undefined ? undefined : report.nodes[node.rootCause];
}

export function nodeFinder(report: Report): (method: string, name: string) => Node | undefined {
  const nodes = new Map(report.nodes.map((node) => [JSON.stringify([node.method, node.name]), node]));
  return (method, name) => nodes.get(JSON.stringify([method, name]));
}

export function factOf(report: Report, name: string): string | undefined {
  return report.overview.find((fact) => fact.name === name)?.text;
}

/** As --exclude-node takes it. */
export function nameOf(report: Report, node: Node): string {
  return report.methods.length > 1 ? `${node.method}/${node.name}` : node.name;
}

/** The innermost frame is usually in torch.nn, which says little about the user's model. */
export function ownFrame(node: Node): SourceLine | undefined {
  return node.source.findLast((frame) => !frame.inLibrary) ?? node.source.at(-1);
}

export function elementsOf(shape: string[]): number {
  return shape.reduce((product, size) => product * Number(size), 1);
}

/** Ports are int8. */
export function portBytes(ports: Partition["inputs"]): number {
  return ports.reduce((sum, port) => sum + elementsOf(port.shape), 0);
}
