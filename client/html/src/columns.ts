// Networks are long and thin, so a drawing is cut into columns that stand side by side.
import { around, LABEL, type Curve, type Drawing, type Rectangle } from "./layout";
import type { Partition } from "./report";

/** From the middle of a column's first box to that of its last. */
const COLUMN_HEIGHT = 450;
const FRAME = { side: 9, top: 20, bottom: 6 };
const WIDEST_GAP = 24;

/** A band of the drawing, with all that shows in it. */
export interface Column extends Drawing, Rectangle {
  frames: [Partition, Rectangle][];
}

type Band = Pick<Rectangle, "top" | "bottom">;

function union(rectangles: Rectangle[]): Rectangle {
  return rectangles.reduce((a, b) => ({
    left: Math.min(a.left, b.left),
    top: Math.min(a.top, b.top),
    right: Math.max(a.right, b.right),
    bottom: Math.max(a.bottom, b.bottom),
  }));
}

/** Boxes of one rank stay together. */
function bandsOf(boxes: Drawing["boxes"]): Drawing["boxes"][] {
  const middle = ({ top, bottom }: Rectangle): number => (top + bottom) / 2;
  const bands: Drawing["boxes"][] = [];
  let start = -Infinity;
  for (const entry of [...boxes].sort(([, a], [, b]) => middle(a) - middle(b))) {
    if (middle(entry[1]) - start > COLUMN_HEIGHT) {
      start = middle(entry[1]);
      bands.push([]);
    }
    bands.at(-1)?.push(entry);
  }
  return bands;
}

/** The room that a drawing takes up within a band. */
function areasOf({ boxes, curves }: Drawing, { top, bottom }: Band): Rectangle[] {
  const marks = curves.flatMap(({ points, label }) => (label ? [...points, { ...label, ...LABEL }] : points));
  return [...boxes.map(([, area]) => area), ...marks.filter(({ y }) => y >= top && y <= bottom).map(around)];
}

/** Closes the gaps that only other bands need. Everything keeps its order from left to right. */
function squeezed(drawing: Drawing, band: Band): Drawing {
  const gaps: { start: number; excess: number }[] = [];
  let reach: number | undefined;
  for (const { left, right } of areasOf(drawing, band).sort((a, b) => a.left - b.left)) {
    const start = (reach ?? left) + WIDEST_GAP;
    if (left > start) gaps.push({ start, excess: left - start });
    reach = Math.max(reach ?? right, right);
  }
  const moved = (x: number): number =>
    gaps.reduce((result, { start, excess }) => result - Math.min(Math.max(x - start, 0), excess), x);
  const movedCurve = ({ points, label, frame }: Curve): Curve => ({
    points: points.map(({ x, y }) => ({ x: moved(x), y })),
    label: label && { ...label, x: moved(label.x) },
    frame,
  });
  return {
    boxes: drawing.boxes.map(([box, area]) => [
      box,
      { ...area, left: moved(area.left), right: moved(area.right) },
    ]),
    curves: drawing.curves.map(movedCurve),
  };
}

function framesOf({ boxes, curves }: Drawing, band: Band): Column["frames"] {
  return [...new Set(boxes.flatMap(([box]) => box.frame ?? []))].map((partition) => {
    const contents = {
      boxes: boxes.filter(([box]) => box.frame === partition),
      curves: curves.filter((curve) => curve.frame === partition),
    };
    const inside = union(areasOf(contents, band));
    const [left, right] = [inside.left - FRAME.side, inside.right + FRAME.side];
    return [partition, { left, right, top: inside.top - FRAME.top, bottom: inside.bottom + FRAME.bottom }];
  });
}

export function columnsOf(whole: Drawing): Column[] {
  return bandsOf(whole.boxes).map((boxes) => {
    const { top, bottom } = union(boxes.map(([, area]) => area));
    const band = { top, bottom };
    const passes = ({ points }: Curve): boolean =>
      (points[0]?.y ?? 0) <= bottom && (points.at(-1)?.y ?? 0) >= top;
    const drawing = squeezed({ boxes, curves: whole.curves.filter(passes) }, band);
    const frames = framesOf(drawing, band);
    return {
      ...union([...areasOf(drawing, band), ...frames.map(([, area]) => area)]),
      ...band,
      ...drawing,
      frames,
    };
  });
}
