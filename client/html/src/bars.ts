// Bars that can be hit with a finger and reached with the keyboard, however many there are.
import { PLOT } from "./chart";
import type { Context, Target } from "./context";
import { clickable, html, link, svg, walkable, type Child } from "./dom";

const MIN_COLUMN_WIDTH = 12;

export interface Bar {
  /** Of the bars that share a column, the one with the highest is drawn. */
  value: number;
  /** All that a tooltip or a screen reader says of it. */
  title: string;
  target?: Target;
}

export interface Column<B> {
  /** The highest of `all`. */
  bar: B;
  all: B[];
  left: number;
  width: number;
}

export function highest<B extends Bar>(bars: (B | undefined)[]): B | undefined {
  return bars.reduce((a, b) => (b && (!a || b.value > a.value) ? b : a), undefined);
}

/** `places` run along the axis. One may be empty, and a bar may have several in a row. */
export function columnsOf<B extends Bar>(places: (B | undefined)[], right: number): Column<B>[] {
  const count = Math.min(places.length, Math.floor((right - PLOT.left) / MIN_COLUMN_WIDTH));
  const width = (right - PLOT.left) / count;
  const start = (column: number): number => Math.floor((column * places.length) / count);
  const columns: Column<B>[] = [];
  for (let i = 0; i < count; i++) {
    const all = places.slice(start(i), start(i + 1)).filter((place) => place !== undefined);
    const bar = highest(all);
    const last = columns.at(-1);
    if (bar && last?.bar === bar) last.width += width;
    else if (bar) columns.push({ bar, all, left: PLOT.left + i * width, width });
  }
  return columns;
}

/** Fills a column between two heights. */
export function level({ left, width }: Column<Bar>, kind: string, from: number, to: number): SVGElement {
  const height = Math.max(1, Math.abs(from - to));
  const area = { x: left + 0.5, width: width - 1, y: Math.max(from, to) - height, height };
  return svg("rect", { class: `level ${kind}`, ...area });
}

/** The whole column takes the click, because most bars are too low for one. Tab stops at the highest. */
export function drawColumns<B extends Bar>(
  { show }: Context,
  columns: Column<B>[],
  draw: (column: Column<B>) => Child | Child[],
): SVGElement {
  const peak = highest(columns.map(({ bar }) => bar));
  const shapes = columns.map((column) => {
    const { title, target } = column.bar;
    const shape = svg(
      "g",
      {
        class: target ? "slot linked" : "slot",
        role: target ? "button" : "img",
        tabindex: column.bar === peak ? 0 : -1,
        "aria-label": title,
      },
      svg("title", "", title),
      svg("rect", {
        class: "lane",
        x: column.left,
        width: column.width,
        y: PLOT.top,
        height: PLOT.bottom - PLOT.top,
      }),
      draw(column),
    );
    return target ? clickable(shape, () => show(target)) : shape;
  });
  return walkable(svg("g", "columns", shapes), () => shapes);
}

/** A line of text that names a bar, and leads where the bar does. */
export function callout({ show }: Context, lead: string, name: string, target?: Target): HTMLElement {
  return html("p", "peak", lead, target ? link(name, () => show(target)) : name);
}
