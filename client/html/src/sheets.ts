// Decides what the graph shows. Layout time grows faster than the graph, so a large one is cut into sheets.
import type { Subject } from "./context";
import { elementsOf, placeOf, type Node, type Partition, type Report } from "./report";

const MAX_BOXES = 300;
/** Layout adds a node for each rank that an edge passes. */
const MAX_EDGE_LENGTH = 4000;

/** A node, or a folded partition. */
export interface Box {
  id: number;
  subject: Subject;
  /** Set for a node in an unfolded partition. */
  frame?: Partition;
  /** The boxes that it reads, with the bytes that cross a partition's boundary where those are known. */
  inputs: Map<Box, number | undefined>;
}

export interface Sheet {
  method: string;
  boxes: Box[];
  /** Without those that come from an earlier sheet. */
  edges: { from: Box; to: Box; bytes?: number }[];
}

export type IsFolded = (partition: Partition) => boolean;

export function partitionOf(report: Report, node: Node): Partition | undefined {
  return node.partition === undefined ? undefined : report.partitions[node.partition];
}

/** The nodes that do something, in the order in which they run. */
export function inRunOrder(report: Report): Node[] {
  const key = (method: string, node: string, partition?: number): string =>
    JSON.stringify(partition ?? [method, node]);
  const steps = report.methods.flatMap(({ name, steps }) => steps.map((s) => key(name, s.node, s.partition)));
  const positions = new Map(steps.map((step, position) => [step, position]));
  return report.nodes
    .filter((node) => placeOf(node) !== "removed")
    .map((node) => ({ node, position: positions.get(key(node.method, node.name, node.partition)) ?? 0 }))
    .sort((a, b) => a.position - b.position)
    .map(({ node }) => node);
}

/** For each node, those whose results it reads. A removed node stands for the one whose result it views. */
function producersOf(report: Report): Map<Node, Set<Node>> {
  const origins: (Node | undefined)[] = [];
  const producers = new Map<Node, Set<Node>>();
  for (const node of report.nodes) {
    const read = node.predecessors.flatMap((index) => origins[index] ?? []);
    origins.push(placeOf(node) === "removed" ? read[0] : node);
    producers.set(node, new Set(read));
  }
  return producers;
}

/** A result crosses as int8. The report does not say which of several results is read. */
function crossingBytes(producers: Set<Node>): number | undefined {
  let bytes = 0;
  for (const { results } of producers) {
    if (!results[0] || results.length > 1) return undefined;
    bytes += elementsOf(results[0].shape);
  }
  return bytes;
}

function boxesOf(report: Report, isFolded: IsFolded): Box[] {
  const boxes = new Map<Subject, Box>();
  const boxOf = (node: Node): Box => {
    const partition = partitionOf(report, node);
    const subject = partition && isFolded(partition) ? partition : node;
    const box: Box = boxes.get(subject) ?? { id: boxes.size, subject, inputs: new Map() };
    if (subject === node) box.frame = partition;
    boxes.set(subject, box);
    return box;
  };
  const nodes = inRunOrder(report);
  nodes.forEach(boxOf);

  const producers = producersOf(report);
  const crossing = new Map<string, Set<Node>>();
  for (const node of nodes) {
    for (const producer of producers.get(node) ?? []) {
      const [from, to] = [boxOf(producer), boxOf(node)];
      if (from === to) continue;
      const edge = `${from.id} ${to.id}`;
      const sent = (crossing.get(edge) ?? new Set()).add(producer);
      crossing.set(edge, sent);
      to.inputs.set(from, producer.partition === node.partition ? undefined : crossingBytes(sent));
    }
  }
  return [...boxes.values()];
}

export function sheetsOf(report: Report, isFolded: IsFolded): Sheet[] {
  const sheets: Sheet[] = [];
  let length = 0;
  for (const box of boxesOf(report, isFolded)) {
    let sheet = sheets.at(-1);
    const local = [...box.inputs].filter(([from]) => from.id >= (sheet?.boxes[0]?.id ?? 0));
    length += local.reduce((sum, [from]) => sum + box.id - from.id, 0);
    if (
      sheet?.method !== box.subject.method ||
      sheet.boxes.length === MAX_BOXES ||
      length > MAX_EDGE_LENGTH
    ) {
      sheet = { method: box.subject.method, boxes: [], edges: [] };
      sheets.push(sheet);
      length = 0;
    } else {
      sheet.edges.push(...local.map(([from, bytes]) => ({ from, to: box, bytes })));
    }
    sheet.boxes.push(box);
  }
  return sheets;
}
