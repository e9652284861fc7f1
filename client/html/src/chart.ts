// The frame that every plot shares.
import { html, svg, type Child } from "./dom";
import { sizeText } from "./text";

export const PLOT = { left: 58, right: 596, top: 18, bottom: 170 };

export interface Frame {
  title: string;
  provenance: string;
  /** What the ends of the horizontal axis are called. */
  ends: [string, string];
  caption: string;
}

/** `fraction` is 0 at the bottom and 1 at the top. */
export function heightAt(fraction: number): number {
  return PLOT.bottom - (PLOT.bottom - PLOT.top) * Math.min(1, Math.max(0, fraction));
}

export function rule(kind: string, y: number, label: Child): SVGElement {
  return svg("g", kind, svg("line", { x1: PLOT.left, x2: PLOT.right, y1: y, y2: y }), label);
}

export function gridLine(y: number, text: string): SVGElement {
  return rule("grid", y, svg("text", { x: PLOT.left - 6, y: y + 3 }, text));
}

/** For a plot whose top is `most` bytes. */
export function sizeGrid(most: number, highestLine = most): SVGElement[] {
  const tick = 2 ** Math.floor(Math.log2(most / 2));
  const ticks = [0, 1, 2, 3].map((i) => i * tick).filter((bytes) => bytes <= highestLine);
  return ticks.map((bytes) => gridLine(heightAt(bytes / most), sizeText(bytes).replace(".0", "")));
}

export function figure(
  { title, provenance, ends, caption }: Frame,
  ...marks: (Child | Child[])[]
): HTMLElement {
  return html(
    "figure",
    "card",
    html("h3", "", title, " ", html("small", "", provenance)),
    svg(
      "svg",
      { viewBox: "0 0 600 188", role: "img", "aria-label": `${title}, from ${ends.join(" to ")}` },
      ...marks,
      svg("text", { x: PLOT.left, y: 184 }, ends[0]),
      svg("text", { x: PLOT.right, y: 184, "text-anchor": "end" }, ends[1]),
    ),
    html("figcaption", "note", caption),
  );
}
