// Ties the layers that the quantizer measured to the nodes of the graph.
import { type Accuracy, type Layer, type Node, type Report } from "./report";

export interface Measured {
  layer: Layer;
  /** As the graph calls it. */
  name: string;
  share: number;
  /** Of the nodes that it became, the one that does its work. */
  node?: Node;
}

export function measuredLayers(report: Report, { method, layers }: Accuracy): Measured[] {
  const named = new Map(report.nodes.filter((n) => n.method === method).map((node) => [node.name, node]));
  return layers.map((layer) => {
    const name = layer.nodes[0] ?? layer.node;
    const node = layer.nodes.length > 0 ? named.get(name) : undefined;
    return { layer, name, share: Number(layer.lossShare), node };
  });
}

export function layerOf(report: Report, node: Node): Layer | undefined {
  return report.accuracy
    .find(({ method }) => method === node.method)
    ?.layers.find(({ nodes }) => nodes.includes(node.name));
}
