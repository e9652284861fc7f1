// The frame that every plot shares. A plot is drawn in screen pixels, and again when its width changes.
import { html, svg, type Child } from "./dom";
import { sizeText } from "./text";

export const PLOT = { left: 58, top: 18, bottom: 170, height: 188 };
const RIGHT_MARGIN = 6;
const LEAST_WIDTH = 200;

export interface Frame {
  title: string;
  provenance: string;
  /** What the ends of the horizontal axis are called. */
  ends: [string, string];
  caption: string;
  /** A line above the plot. */
  lead?: Child;
}

/** `fraction` is 0 at the bottom and 1 at the top. */
export function heightAt(fraction: number): number {
  return PLOT.bottom - (PLOT.bottom - PLOT.top) * Math.min(1, Math.max(0, fraction));
}

export function rule(kind: string, y: number, label: Child): SVGElement {
  return svg("g", kind, svg("line", { x1: PLOT.left, x2: "100%", y1: y, y2: y }), label);
}

export function gridLine(y: number, text: string): SVGElement {
  return rule("grid", y, svg("text", { x: PLOT.left - 6, y: y + 3 }, text));
}

export function budgetLine(y: number, text: string): SVGElement {
  return rule("budget", y, svg("text", { x: "100%", y: y - 5 }, text));
}

/** For a plot whose top is `most` bytes. */
export function sizeGrid(most: number, highestLine = most): SVGElement[] {
  const tick = 2 ** Math.floor(Math.log2(most / 2));
  const ticks = [0, 1, 2, 3].map((i) => i * tick).filter((bytes) => bytes <= highestLine);
  return ticks.map((bytes) => gridLine(heightAt(bytes / most), sizeText(bytes).replace(".0", "")));
}

/** `draw` gets the plot's right edge. */
export function figure(
  { title, provenance, ends, caption, lead }: Frame,
  draw: (right: number) => (Child | Child[])[],
): HTMLElement {
  const area = html("div", "plot");
  let drawnWidth = 0;
  new ResizeObserver(() => {
    const width = Math.max(LEAST_WIDTH, area.clientWidth);
    if (width === drawnWidth) return;
    drawnWidth = width;
    area.replaceChildren(
      svg(
        "svg",
        { height: PLOT.height, role: "group", "aria-label": `${title}, from ${ends.join(" to ")}` },
        ...draw(width - RIGHT_MARGIN),
        svg("text", { x: PLOT.left, y: 184 }, ends[0]),
        svg("text", { x: "100%", y: 184, "text-anchor": "end" }, ends[1]),
      ),
    );
  }).observe(area);

  // A tooltip needs a mouse, so the bar that has the focus is named here.
  const readout = html("p", { class: "readout", "aria-hidden": "true" });
  area.addEventListener("focusin", ({ target }) => (readout.textContent = (target as Element).ariaLabel));
  area.addEventListener("focusout", () => readout.replaceChildren());
  return html(
    "figure",
    "card",
    html("h3", "", title, " ", html("small", "", provenance)),
    lead,
    area,
    html("figcaption", "note", caption, readout),
  );
}
