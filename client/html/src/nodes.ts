// The searchable table of nodes.
import type { Context } from "./context";
import { placeBadge, sourceLink } from "./details";
import { clickable, html, link, section, tableHead, tableRow, type Child, type Column } from "./dom";
import { nameOf, ownFrame, placeOf, type Node } from "./report";
import { counted, magnitudeText, typeText } from "./text";

const ROWS_AT_ONCE = 200;

type Order = (a: Node, b: Node) => number;
const rankOf = (node: Node): number => node.estimatedGain?.rank ?? Number.MAX_SAFE_INTEGER;
const ORDERS: Record<string, Order> = {
  "By gain": (a, b) => rankOf(a) - rankOf(b),
  "In program order": () => 0,
  "By MACs": (a, b) => Number(b.multiplyAccumulates) - Number(a.multiplyAccumulates),
};
const PLACES = { "": "Anywhere", cpu: "On the CPU", npu: "On the NPU", removed: "Removed" };

function searchText(node: Node): string {
  return [
    `${node.method}/${node.name}`,
    node.op,
    ...node.results.map(typeText),
    ...node.reasons.flatMap((reason) => [reason.rule, reason.evidence]),
    ...node.rewrites,
    ...node.source.map((frame) => `${frame.file}:${frame.line} ${frame.text}`),
  ]
    .join("\n")
    .toLowerCase();
}

function columnsFor(context: Context): Column<Node>[] {
  const why = (node: Node): Child[] => [
    ...node.reasons.map((reason) => html("p", "", html("code", "rule", reason.rule), " ", reason.evidence)),
    node.rewrites.length > 0 && html("p", "note", `rewritten: ${node.rewrites.join(", ")}`),
  ];
  const source = (node: Node): Child => {
    const frame = ownFrame(node);
    return frame && sourceLink(context, node, frame);
  };
  const work = ({ multiplyAccumulates }: Node): Child =>
    Number(multiplyAccumulates) > 0 && magnitudeText(multiplyAccumulates);
  const hasSource = context.report.nodes.some((node) => node.source.length > 0);
  return [
    { title: "Rank", numeric: true, cell: (node) => node.estimatedGain?.rank.toString() },
    { title: "Node", cell: (node) => link(nameOf(context.report, node), () => context.show(node)) },
    { title: "Operator", cell: (node) => node.op },
    { title: "Runs on", cell: placeBadge },
    { title: "Result", cell: (node) => node.results.map((type) => html("p", "", typeText(type))) },
    { title: "MACs", numeric: true, cell: work },
    { title: "Why", cell: why },
    ...(hasSource ? [{ title: "Source", cell: source }] : []),
  ];
}

export class NodeTable {
  readonly element: HTMLElement;
  private readonly query = html("input", {
    type: "search",
    placeholder: "Search names, rules, source",
    "aria-label": "Search nodes",
  });
  private readonly place = html(
    "select",
    { "aria-label": "Placement" },
    Object.values(PLACES).map((name) => html("option", "", name)),
  );
  private readonly order = html(
    "select",
    { "aria-label": "Order" },
    Object.keys(ORDERS).map((name) => html("option", "", name)),
  );
  private readonly count = html("span", { class: "note", role: "status" });
  private readonly body = html("tbody");
  private readonly more = clickable(html("button", "link more", "Show more"), () => this.extend());
  private readonly columns: Column<Node>[];
  private readonly texts: Map<Node, string>;
  private matches: Node[] = [];

  constructor(context: Context) {
    this.columns = columnsFor(context);
    this.texts = new Map(context.report.nodes.map((node) => [node, searchText(node)]));
    const rows = html("div", "card rows", html("table", "", tableHead(this.columns), this.body), this.more);
    this.element = section("nodes", "Nodes", [this.count, this.query, this.place, this.order], rows);
    this.element.addEventListener("input", () => this.filter());
    this.filter();
  }

  search(query: string): void {
    this.query.value = query;
    this.place.selectedIndex = 0;
    this.filter();
    this.element.scrollIntoView();
  }

  private filter(): void {
    const words = this.query.value.toLowerCase().split(/\s+/);
    const place = Object.keys(PLACES)[this.place.selectedIndex];
    const has = (node: Node, text: string, word: string): boolean =>
      word.startsWith("rule:")
        ? node.reasons.some(({ rule }) => `rule:${rule}` === word)
        : text.includes(word);
    this.matches = [...this.texts]
      .filter(
        ([node, text]) => (!place || placeOf(node) === place) && words.every((word) => has(node, text, word)),
      )
      .map(([node]) => node)
      .sort(ORDERS[this.order.value]);
    this.count.textContent = `${this.matches.length.toLocaleString("en")} of ${counted(this.texts.size, "node")}`;
    this.body.replaceChildren();
    this.extend();
  }

  private extend(): void {
    const shown = this.body.rows.length;
    this.body.append(
      ...this.matches.slice(shown, shown + ROWS_AT_ONCE).map((node) => tableRow(this.columns, node)),
    );
    this.more.hidden = this.body.rows.length === this.matches.length;
  }
}
