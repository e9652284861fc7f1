// Draws one column of the graph.
import type { Point } from "@dagrejs/dagre";

import type { Column } from "./columns";
import { isNode, type Subject } from "./context";
import { svg } from "./dom";
import type { Curve, Rectangle } from "./layout";
import { placeOf, type Partition, type Report } from "./report";
import type { Box } from "./sheets";
import { counted, sizeText } from "./text";

/** Room for the edges that go on in the next column, and for a partition's title. */
const MARGIN = { x: 12, y: 30 };

/** Makes an element stand for a node or a partition. */
type Bind = (element: SVGElement, subject: Subject) => SVGElement;

function shape({ left, top, right, bottom }: Rectangle, radius: number): SVGElement {
  return svg("rect", { x: left, y: top, width: right - left, height: bottom - top, rx: radius });
}

function shortened(text: string, most: number): string {
  const characters = Array.from(text);
  return characters.length > most ? `${characters.slice(0, most - 1).join("")}…` : text;
}

function path(points: Point[]): string {
  const steps = points.map(({ x, y }, i) => {
    const last = points[i - 1];
    if (!last) return `M${x},${y}`;
    const middle = (last.y + y) / 2;
    return `C${last.x},${middle} ${x},${middle} ${x},${y}`;
  });
  return steps.join("");
}

function drawCurve({ points, label }: Curve, column: Column): SVGElement {
  const end = points.at(-1);
  const labelShows = label && label.y > column.top - MARGIN.y + 8 && label.y < column.bottom + MARGIN.y - 8;
  return svg(
    "g",
    "edge",
    svg("path", { d: path(points) }),
    end && end.y <= column.bottom && svg("path", { class: "head", d: `M${end.x},${end.y}l-3,-5h6z` }),
    labelShows && svg("text", { x: label.x, y: label.y + 3 }, sizeText(label.bytes)),
  );
}

function captionOf(report: Report, subject: Subject): { kind: string; title: string; note: string } {
  if (!isNode(subject)) {
    const note = `${counted(subject.operators.length, "op")}, ${sizeText(subject.weightBytes)} weights`;
    return { kind: "npu folded", title: `Partition ${report.partitions.indexOf(subject)}`, note };
  }
  return { kind: placeOf(subject), title: subject.name, note: subject.results[0]?.shape.join("×") ?? "" };
}

function drawBox(report: Report, { subject }: Box, area: Rectangle): SVGElement {
  const { kind, title, note } = captionOf(report, subject);
  const [x, y] = [(area.left + area.right) / 2, (area.top + area.bottom) / 2];
  return svg(
    "g",
    `box ${kind}`,
    svg("title", "", isNode(subject) ? `${title} (${subject.op})` : title),
    shape(area, kind === "cpu" ? 16 : 5),
    svg("text", { x, y: y - 2, class: "name" }, shortened(title, 20)),
    svg("text", { x, y: y + 10, class: "shape" }, shortened(note, isNode(subject) ? 22 : 30)),
  );
}

function drawFrame(report: Report, partition: Partition, area: Rectangle): SVGElement {
  const title = `Partition ${report.partitions.indexOf(partition)}`;
  return svg("g", "frame", shape(area, 8), svg("text", { x: area.left + 8, y: area.top + 13 }, title));
}

export function drawColumn(report: Report, column: Column, bind: Bind): SVGElement {
  const width = column.right - column.left + 2 * MARGIN.x;
  const height = column.bottom - column.top + 2 * MARGIN.y;
  return svg(
    "svg",
    { width, height, viewBox: `${column.left - MARGIN.x} ${column.top - MARGIN.y} ${width} ${height}` },
    column.frames.map(([partition, area]) => bind(drawFrame(report, partition, area), partition)),
    column.curves.map((curve) => drawCurve(curve, column)),
    column.boxes.map(([box, area]) => bind(drawBox(report, box, area), box.subject)),
  );
}
