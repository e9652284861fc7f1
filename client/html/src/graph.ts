// The graph, with a strip that maps the whole program and a panel that describes the selection.
import { columnsOf } from "./columns";
import { isNode, type Context, type Subject } from "./context";
import { details } from "./details";
import { clickable, html, section } from "./dom";
import { drawColumn } from "./drawing";
import { layOut } from "./layout";
import { placeOf, rankedCpuNodes, type Node } from "./report";
import { inRunOrder, partitionOf, sheetsOf, type Sheet } from "./sheets";
import { counted } from "./text";

/** In a larger graph, partitions start folded so that the CPU nodes stand out. */
const MAX_UNFOLDED_NODES = 40;

export class GraphView {
  readonly element: HTMLElement;
  private readonly canvas = html("div", {
    class: "canvas",
    tabindex: 0,
    "aria-label": "The graph, in columns",
  });
  private readonly panel = html("aside", { "aria-live": "polite" });
  private readonly fold = html("input", { type: "checkbox" });
  private readonly chooser = html("select", { "aria-label": "Part of the graph" });
  private sheets: Sheet[] = [];
  private sheet?: Sheet;
  private shapes: [Subject, SVGElement][] = [];
  private selection?: Subject;

  constructor(private readonly context: Context) {
    const { report } = context;
    const nodes = inRunOrder(report);
    const legend = html("span", "legend", html("i", "npu"), "NPU", html("i", "cpu"), "CPU");
    if (report.summary.otherDelegateNodes > 0) legend.append(html("i", "other"), "Other delegate");
    this.element = section(
      "graph",
      "Graph",
      [
        html("span", "note", "Read down each column, then across."),
        legend,
        this.chooser,
        html("label", "", this.fold, "Fold partitions"),
      ],
      html("div", "card", this.strip(nodes), html("div", "split", this.canvas, this.panel)),
    );
    this.fold.checked = nodes.length > MAX_UNFOLDED_NODES && report.summary.cpuNodes > 0;
    this.fold.addEventListener("change", () => {
      this.divide();
      this.scrollToSelection();
    });
    this.chooser.addEventListener("change", () => this.draw(this.sheets[this.chooser.selectedIndex]));
    this.selection = rankedCpuNodes(report)[0] ?? report.partitions[0] ?? nodes[0];
    this.divide();
  }

  show(subject: Subject): void {
    this.select(subject);
    this.element.scrollIntoView({ block: "nearest" });
    this.scrollToSelection();
  }

  scrollToSelection(): void {
    const shape = this.canvas.querySelector(".selected")?.getBoundingClientRect();
    const view = this.canvas.getBoundingClientRect();
    if (!shape || (shape.left >= view.left && shape.right <= view.right)) return;
    this.canvas.scrollLeft += shape.left + shape.width / 2 - (view.left + view.width / 2);
  }

  /** Each partition, and each run of other nodes, is as wide as it has nodes. */
  private strip(nodes: Node[]): HTMLElement {
    const runs: { first: Node; length: number }[] = [];
    for (const node of nodes) {
      const run = runs.at(-1);
      if (run?.first.placement === node.placement && run.first.partition === node.partition) run.length++;
      else runs.push({ first: node, length: 1 });
    }
    const segments = runs.map(({ first, length }) => {
      const partition = partitionOf(this.context.report, first);
      const title = `${partition ? `Partition ${first.partition ?? 0}` : first.name}: ${counted(length, "node")}`;
      const segment = html("i", { class: placeOf(first), title });
      segment.style.flexGrow = String(length);
      return clickable(segment, () => this.show(partition ?? first));
    });
    return html("div", runs.length > 100 ? "strip dense" : "strip", segments);
  }

  private divide(): void {
    this.sheets = sheetsOf(this.context.report, this.fold.checked);
    const options = this.sheets.map(({ method }, i) =>
      html("option", "", `${method}, part ${i + 1} of ${this.sheets.length}`),
    );
    this.chooser.replaceChildren(...options);
    this.chooser.hidden = options.length < 2;
    this.draw(this.sheetOf(this.selection) ?? this.sheets[0]);
    if (this.selection) this.select(this.selection);
  }

  /** What stands for a subject in the drawing. */
  private drawnAs(subject?: Subject): Subject | undefined {
    const isHidden = subject && isNode(subject) && this.fold.checked;
    return (isHidden && partitionOf(this.context.report, subject)) || subject;
  }

  private sheetOf(subject?: Subject): Sheet | undefined {
    const drawn = this.drawnAs(subject);
    const holds = (sheet?: Sheet): boolean =>
      !!sheet?.boxes.some((box) => box.subject === drawn || box.frame === drawn);
    if (!drawn) return undefined;
    return this.sheets.find((sheet) => sheet === this.sheet && holds(sheet)) ?? this.sheets.find(holds);
  }

  private draw(sheet?: Sheet): void {
    this.sheet = sheet;
    this.shapes = [];
    if (!sheet) {
      this.canvas.replaceChildren(html("p", "note", "The program computes nothing."));
      return;
    }
    const bind = (shape: SVGElement, subject: Subject): SVGElement => {
      this.shapes.push([subject, shape]);
      return clickable(shape, () => this.select(subject));
    };
    this.canvas.replaceChildren(
      ...columnsOf(layOut(sheet)).map((column) =>
        html("div", "column", drawColumn(this.context.report, column, bind)),
      ),
    );
    this.canvas.scrollLeft = 0;
    this.chooser.selectedIndex = this.sheets.indexOf(sheet);
  }

  private select(subject: Subject): void {
    this.selection = subject;
    const sheet = this.sheetOf(subject);
    if (sheet && sheet !== this.sheet) this.draw(sheet);
    const drawn = this.drawnAs(subject);
    for (const [other, shape] of this.shapes) shape.classList.toggle("selected", other === drawn);
    this.panel.replaceChildren(details(this.context, subject));
  }
}
