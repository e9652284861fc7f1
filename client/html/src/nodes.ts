// The searchable table of nodes.
import type { Context } from "./context";
import { nodeLink, placeBadge, rootCauseLine, sourceLink } from "./details";
import { clickable, html, section, tableHead, tableRow, type Child, type Column } from "./dom";
import { ownFrame, placeOf, type Node } from "./report";
import { matcherFor, searchTexts } from "./search";
import { counted, magnitudeText, timeText, typeText } from "./text";

const ROWS_AT_ONCE = 200;

type Order = (a: Node, b: Node) => number;
const rankOf = (node: Node): number => node.estimatedGain?.rank ?? Number.MAX_SAFE_INTEGER;
const secondsOf = (node: Node): number => Number(node.estimatedTime?.seconds ?? 0);
const ORDERS: Record<string, Order> = {
  "By gain": (a, b) => rankOf(a) - rankOf(b),
  "In program order": () => 0,
  "By time": (a, b) => secondsOf(b) - secondsOf(a),
  "By MACs": (a, b) => Number(b.multiplyAccumulates) - Number(a.multiplyAccumulates),
};
const PLACES = { "": "Anywhere", cpu: "On the CPU", npu: "On the NPU", removed: "Removed" };

function columnsFor(context: Context): Column<Node>[] {
  const why = (node: Node): Child[] => [
    ...node.reasons.map((reason) => html("p", "", html("code", "rule", reason.rule), " ", reason.evidence)),
    rootCauseLine(context, node),
    node.rewrites.length > 0 && html("p", "note", `rewritten: ${node.rewrites.join(", ")}`),
  ];
  const source = (node: Node): Child => {
    const frame = ownFrame(node);
    return frame && sourceLink(context, node, frame);
  };
  const work = ({ multiplyAccumulates }: Node): Child =>
    Number(multiplyAccumulates) > 0 && magnitudeText(multiplyAccumulates);
  const time = ({ estimatedTime }: Node): Child =>
    estimatedTime && html("span", { title: estimatedTime.text }, timeText(estimatedTime.seconds));
  const hasSource = context.report.nodes.some((node) => node.source.length > 0);
  return [
    { title: "Rank", numeric: true, cell: (node) => node.estimatedGain?.rank.toString() },
    { title: "Node", cell: (node) => nodeLink(context, node) },
    { title: "Operator", cell: (node) => node.op },
    { title: "Runs on", cell: placeBadge },
    { title: "Result", cell: (node) => node.results.map((type) => html("p", "", typeText(type))) },
    { title: "MACs", numeric: true, cell: work },
    { title: "Time, estimated", numeric: true, cell: time },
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
  private readonly rows: HTMLElement;
  private readonly columns: Column<Node>[];
  private readonly texts: Map<Node, string>;
  private matches: Node[] = [];

  constructor(context: Context) {
    this.columns = columnsFor(context);
    this.texts = searchTexts(context.report);
    this.rows = html("div", "card rows", html("table", "", tableHead(this.columns), this.body), this.more);
    this.element = section("nodes", "Nodes", [this.count, this.query, this.place, this.order], this.rows);
    this.element.addEventListener("input", () => this.filter());
    this.filter();
  }

  search(query: string): void {
    this.query.value = query;
    this.place.selectedIndex = 0;
    this.filter();
    this.query.focus({ preventScroll: true });
    this.element.scrollIntoView();
  }

  private filter(): void {
    const matches = matcherFor(this.query.value);
    const place = Object.keys(PLACES)[this.place.selectedIndex];
    this.matches = [...this.texts]
      .filter(([node, text]) => (!place || placeOf(node) === place) && matches(node, text))
      .map(([node]) => node)
      .sort(ORDERS[this.order.value]);
    this.count.textContent = `${this.matches.length.toLocaleString("en")} of ${counted(this.texts.size, "node")}`;
    this.body.replaceChildren();
    this.extend();
    this.rows.scrollTo(0, 0);
  }

  private extend(): void {
    const shown = this.body.rows.length;
    this.body.append(
      ...this.matches.slice(shown, shown + ROWS_AT_ONCE).map((node) => tableRow(this.columns, node)),
    );
    this.more.hidden = this.body.rows.length === this.matches.length;
  }
}
