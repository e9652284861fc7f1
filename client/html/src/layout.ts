// Lays a sheet out from top to bottom. Networks are long and thin, so the result is cut into columns.
import { Graph, layout, type EdgeLabel, type GraphLabel, type NodeLabel, type Point } from "@dagrejs/dagre";

import { isNode } from "./context";
import type { Partition } from "./report";
import type { Box, Sheet } from "./sheets";

export const COLUMN_HEIGHT = 500;
const NODE = { width: 132, height: 32 };
const FOLDED_PARTITION = { width: 156, height: 44 };
const LABEL = { width: 50, height: 12, labelpos: "c" } as const;
const FRAME = { side: 9, top: 20, bottom: 8 };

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

/** A band of the drawing, with all that shows in it. */
export interface Column extends Rectangle {
  boxes: [Box, Rectangle][];
  curves: Curve[];
  frames: [Partition, Rectangle][];
}

function around({ x = 0, y = 0, width = 0, height = 0 }: Partial<Point & typeof NODE>): Rectangle {
  return { left: x - width / 2, right: x + width / 2, top: y - height / 2, bottom: y + height / 2 };
}

function union(rectangles: Rectangle[]): Rectangle {
  return rectangles.reduce((a, b) => ({
    left: Math.min(a.left, b.left),
    top: Math.min(a.top, b.top),
    right: Math.max(a.right, b.right),
    bottom: Math.max(a.bottom, b.bottom),
  }));
}

function place(sheet: Sheet): Pick<Column, "boxes" | "curves"> {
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

/** Groups the boxes into bands of at most a column's height. Boxes of one rank stay together. */
function bandsOf(boxes: Column["boxes"]): Column["boxes"][] {
  const middle = ({ top, bottom }: Rectangle): number => (top + bottom) / 2;
  const bands: Column["boxes"][] = [];
  let start = -Infinity;
  for (const entry of [...boxes].sort(([, a], [, b]) => middle(a) - middle(b))) {
    if (middle(entry[1]) - start > COLUMN_HEIGHT - FOLDED_PARTITION.height) {
      start = middle(entry[1]);
      bands.push([]);
    }
    bands.at(-1)?.push(entry);
  }
  return bands;
}

function columnOf(boxes: Column["boxes"], allCurves: Curve[]): Column {
  const { top, bottom } = union(boxes.map(([, rectangle]) => rectangle));
  const curves = allCurves.filter(
    ({ points }) => (points[0]?.y ?? 0) <= bottom && (points.at(-1)?.y ?? 0) >= top,
  );
  const bends = ({ points }: Curve): Rectangle[] =>
    points.filter(({ y }) => y >= top && y <= bottom).map(around);

  const frames = [...new Set(boxes.flatMap(([box]) => box.frame ?? []))].map(
    (frame): [Partition, Rectangle] => {
      const inside = union([
        ...boxes.filter(([box]) => box.frame === frame).map(([, rectangle]) => rectangle),
        ...curves.filter((curve) => curve.frame === frame).flatMap(bends),
      ]);
      const [left, right] = [inside.left - FRAME.side, inside.right + FRAME.side];
      return [frame, { left, right, top: inside.top - FRAME.top, bottom: inside.bottom + FRAME.bottom }];
    },
  );
  const labels = curves.flatMap(({ label }) =>
    label && label.y >= top && label.y <= bottom ? around({ ...label, ...LABEL }) : [],
  );
  const { left, right } = union([
    ...[...boxes, ...frames].map(([, rectangle]) => rectangle),
    ...curves.flatMap(bends),
    ...labels,
  ]);
  return { left, right, top, bottom, boxes, curves, frames };
}

export function columnsOf(sheet: Sheet): Column[] {
  const { boxes, curves } = place(sheet);
  return bandsOf(boxes).map((band) => columnOf(band, curves));
}
