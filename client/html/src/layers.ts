// Ties the layers that the quantizer measured to the nodes of the graph.
import { placeOf, type Accuracy, type Layer, type Node, type Report } from "./report";

export interface Measured {
  layer: Layer;
  share: number;
  /** Of the nodes that it became, the one that does its work. */
  node?: Node;
}

export function measuredLayers(report: Report, { method, layers }: Accuracy): Measured[] {
  const named = new Map(report.nodes.filter((n) => n.method === method).map((node) => [node.name, node]));
  const weight = (node: Node): number =>
    placeOf(node) === "removed" ? -1 : Number(node.multiplyAccumulates);
  return layers.map((layer) => {
    const nodes = layer.nodes.flatMap((name) => named.get(name) ?? []);
    const node = nodes.toSorted((a, b) => weight(b) - weight(a))[0];
    return { layer, share: Number(layer.lossShare), node };
  });
}

export function layerOf(report: Report, node: Node): Layer | undefined {
  return report.accuracy
    .find(({ method }) => method === node.method)
    ?.layers.find(({ nodes }) => nodes.includes(node.name));
}

/** Of the worst part of any output. */
export function lowestSnr(report: Report): number | undefined {
  const all = report.accuracy.flatMap(({ outputs }) => outputs.map((o) => Number(o.worstPartSnrDb)));
  return all.length > 0 ? Math.min(...all) : undefined;
}
