// Lays a sheet out from top to bottom.
import { Graph, layout, type EdgeLabel, type GraphLabel, type NodeLabel, type Point } from "@dagrejs/dagre";

import { isNode } from "./context";
import type { Partition } from "./report";
import type { Box, Sheet } from "./sheets";

const NODE = { width: 128, height: 32 };
const FOLDED_PARTITION = { width: 156, height: 44 };
export const LABEL = { width: 50, height: 12, labelpos: "c" } as const;

export interface Rectangle {
  left: number;
  top: number;
  right: number;
  bottom: number;
}

export interface Curve {
  points: Point[];
  label?: Point & { bytes: number };
  frame?: Partition;
}

export interface Drawing {
  boxes: [Box, Rectangle][];
  curves: Curve[];
}

export function around({ x = 0, y = 0, width = 0, height = 0 }: Partial<Point & typeof NODE>): Rectangle {
  return { left: x - width / 2, right: x + width / 2, top: y - height / 2, bottom: y + height / 2 };
}

export function layOut(sheet: Sheet): Drawing {
  const graph = new Graph<GraphLabel, NodeLabel, EdgeLabel>({ compound: true });
  graph.setGraph({ ranksep: 14, nodesep: 14, edgesep: 12 });
  const clusters = new Map<Partition, string>();
  for (const { id, subject, frame } of sheet.boxes) {
    graph.setNode(`n${id}`, { ...(isNode(subject) ? NODE : FOLDED_PARTITION) });
    if (!frame) continue;
    if (!clusters.has(frame)) {
      clusters.set(frame, `p${id}`);
      graph.setNode(`p${id}`, { width: 0, height: 0 });
    }
    graph.setParent(`n${id}`, clusters.get(frame));
  }
  for (const { from, to, bytes } of sheet.edges) {
    graph.setEdge(`n${from.id}`, `n${to.id}`, bytes === undefined ? {} : { ...LABEL });
  }
  layout(graph, { useDynamic: false });

  const rectangleOf = (box: Box): Rectangle => around(graph.node(`n${box.id}`));
  const curves = sheet.edges.map(({ from, to, bytes }): Curve => {
    const { points = [], x = 0, y = 0 } = graph.edge(`n${from.id}`, `n${to.id}`);
    const [source, target] = [rectangleOf(from), rectangleOf(to)];
    const bends = points.slice(1, -1);
    // Dagre aims at the boxes' centres. Leaving at the bottom and entering at the top reads better.
    const towards = (box: Rectangle, bend?: Point): number =>
      Math.min(Math.max(bend?.x ?? 0, box.left + 16), box.right - 16);
    return {
      points: [
        { x: towards(source, bends[0]), y: source.bottom },
        ...bends,
        { x: towards(target, bends.at(-1)), y: target.top },
      ],
      label: bytes === undefined ? undefined : { x, y, bytes },
      frame: from.frame === to.frame ? to.frame : undefined,
    };
  });
  return { boxes: sheet.boxes.map((box) => [box, rectangleOf(box)]), curves };
}
