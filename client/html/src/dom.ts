// Builds elements. Strings only ever become text nodes and attribute values.
import { visible } from "./text";

export type Child = Element | string | false | undefined;
type Attributes = Record<string, string | number>;

function fill<E extends Element>(
  element: E,
  attributes: Attributes | string,
  children: (Child | Child[])[],
): E {
  const named = typeof attributes === "string" ? { class: attributes } : attributes;
  for (const [name, value] of Object.entries(named)) {
    if (value !== "") element.setAttribute(name, visible(String(value)));
  }
  for (const child of children.flat()) {
    if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

/** A string in place of the attributes is the class. */
export function html<Tag extends keyof HTMLElementTagNameMap>(
  tag: Tag,
  attributes: Attributes | string = "",
  ...children: (Child | Child[])[]
): HTMLElementTagNameMap[Tag] {
  return fill(document.createElement(tag), attributes, children);
}

export function svg(
  tag: string,
  attributes: Attributes | string,
  ...children: (Child | Child[])[]
): SVGElement {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

export function clickable<E extends Element>(element: E, action: () => void): E {
  element.addEventListener("click", action);
  return element;
}

/** Makes the items of a group one stop for Tab. Arrows, Home and End move among them, and Enter clicks. */
export function walkable<E extends HTMLElement | SVGElement>(group: E, itemsOf: () => SVGElement[]): E {
  group.addEventListener("keydown", (any) => {
    const event = any as KeyboardEvent;
    const items = itemsOf();
    const at = items.findIndex((item) => item === event.target);
    if (at < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
    const [before, after] = [Math.max(0, at - 1), Math.min(items.length - 1, at + 1)];
    const moves = {
      ArrowLeft: before,
      ArrowUp: before,
      ArrowRight: after,
      ArrowDown: after,
      Home: 0,
      End: -1,
    };
    const move = new Map(Object.entries(moves)).get(event.key);
    if (move !== undefined) {
      const next = items.at(move);
      for (const item of items) item.tabIndex = item === next ? 0 : -1;
      next?.focus();
    } else if (event.key === "Enter" || event.key === " ") {
      event.target?.dispatchEvent(new MouseEvent("click"));
    } else {
      return;
    }
    event.preventDefault();
  });
  return group;
}

const KINDS = { npu: "NPU", cpu: "CPU", conversion: "Conversion", other: "Other delegate" };

/** Of the colours that are in use. */
export function legend(kinds: string[]): HTMLElement {
  const used = Object.entries(KINDS).filter(([kind]) => kinds.includes(kind));
  return html(
    "span",
    "legend",
    used.flatMap(([kind, name]) => [html("i", kind), name]),
  );
}

export function link(text: string, action: () => void): HTMLElement {
  return clickable(html("button", "link", text), action);
}

export function section(id: string, title: string, tools: Child[], ...content: Child[]): HTMLElement {
  return html("section", { id }, html("div", "bar", html("h2", "", title), tools), content);
}

/** Rows whose value is empty are left out. */
export function facts(...rows: [string, Child][]): HTMLElement {
  const present = rows.filter(([, value]) => value);
  return html(
    "dl",
    "",
    present.flatMap(([name, value]) => [html("dt", "", name), html("dd", "", value)]),
  );
}

export interface Column<Row> {
  title: string;
  numeric?: boolean;
  cell: (row: Row) => Child | Child[];
}

export function tableRow<Row>(columns: Column<Row>[], row: Row): HTMLElement {
  return html(
    "tr",
    "",
    columns.map((column) => html("td", column.numeric ? "number" : "", column.cell(row))),
  );
}

export function tableHead<Row>(columns: Column<Row>[]): HTMLElement {
  const titles = columns.map((column) => html("th", column.numeric ? "number" : "", column.title));
  return html("thead", "", html("tr", "", titles));
}

export function table<Row>(columns: Column<Row>[], rows: Row[]): HTMLElement {
  const body = html(
    "tbody",
    "",
    rows.map((row) => tableRow(columns, row)),
  );
  return html("div", "card rows", html("table", "", tableHead(columns), body));
}
