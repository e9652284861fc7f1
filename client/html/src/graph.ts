// The graph, with a strip that maps the whole program and a panel that describes the selection.
import { columnsOf } from "./columns";
import { isNode, isStep, type Context, type Subject, type Target } from "./context";
import { details } from "./details";
import { clickable, html, legend, section, walkable } from "./dom";
import { drawColumn } from "./drawing";
import { layOut } from "./layout";
import { placeOf, rankedCpuNodes, type Node, type Partition } from "./report";
import { inRunOrder, partitionOf, sheetsOf, type Sheet } from "./sheets";
import { counted } from "./text";
import { ownerOf } from "./timeline";

/** In a larger graph, partitions start folded so that the CPU nodes stand out. */
const MAX_UNFOLDED_NODES = 40;

export class GraphView {
  readonly element: HTMLElement;
  private readonly canvas = html("div", {
    class: "canvas",
    role: "group",
    "aria-label": "The graph, in columns",
  });
  private readonly panel = html("aside", { "aria-live": "polite", tabindex: -1 });
  private readonly fold = html("input", { type: "checkbox" });
  private readonly chooser = html("select", { "aria-label": "Part of the graph" });
  private sheets: Sheet[] = [];
  private sheet?: Sheet;
  private shapes: [Subject, SVGElement][] = [];
  private selection?: Target;
  /** The partitions that a link has led into, while the others are folded. */
  private readonly opened = new Set<Partition>();

  constructor(private readonly context: Context) {
    const { report } = context;
    const nodes = inRunOrder(report);
    this.element = section(
      "graph",
      "Graph",
      [
        html("span", "note", "Read down each column, then across."),
        legend(nodes.map(placeOf)),
        this.chooser,
        html("label", "", this.fold, "Fold partitions"),
      ],
      html("div", "card", this.strip(nodes), html("div", "split", this.canvas, this.panel)),
    );
    this.fold.checked = nodes.length > MAX_UNFOLDED_NODES && report.summary.cpuNodes > 0;
    walkable(this.canvas, () => this.shapes.map(([, shape]) => shape));
    this.fold.addEventListener("change", () => {
      this.opened.clear();
      this.divide();
      this.scrollToSelection();
    });
    this.chooser.addEventListener("change", () => this.draw(this.sheets[this.chooser.selectedIndex]));
    this.selection = rankedCpuNodes(report)[0] ?? report.partitions[0] ?? nodes[0];
    this.divide();
  }

  show(target: Target): void {
    const subject = this.subjectOf(target);
    const partition = subject && isNode(subject) ? partitionOf(this.context.report, subject) : undefined;
    this.selection = target;
    if (partition && this.isFolded(partition)) {
      this.opened.add(partition);
      this.divide();
    } else {
      this.select(target);
    }
    const shape = this.canvas.querySelector<SVGElement>(".selected");
    (shape ?? this.panel).focus({ preventScroll: true });
    this.element.scrollIntoView({ block: "nearest" });
    this.scrollToSelection();
    this.uncover(shape ?? this.panel);
  }

  scrollToSelection(): void {
    const shape = this.canvas.querySelector(".selected")?.getBoundingClientRect();
    const view = this.canvas.getBoundingClientRect();
    if (!shape || (shape.left >= view.left && shape.right <= view.right)) return;
    this.canvas.scrollLeft += shape.left + shape.width / 2 - (view.left + view.width / 2);
  }

  /** The graph can be taller than the window, and in a narrow one the panel lies over its foot. */
  private uncover(element: Element): void {
    const isUnder = element !== this.panel && getComputedStyle(this.panel).position === "sticky";
    const room = window.innerHeight - (isUnder ? this.panel.offsetHeight : 0);
    const { top, bottom, height } = element.getBoundingClientRect();
    if (top < 0 || bottom > room) window.scrollBy(0, top - Math.max(0, room - height) / 2);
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
    this.sheets = sheetsOf(this.context.report, (partition) => this.isFolded(partition));
    this.fold.indeterminate = this.opened.size > 0;
    const options = this.sheets.map(({ method }, i) =>
      html("option", "", `${method}, part ${i + 1} of ${this.sheets.length}`),
    );
    this.chooser.replaceChildren(...options);
    this.chooser.hidden = options.length < 2;
    this.draw(this.sheetOf(this.selection) ?? this.sheets[0]);
    if (this.selection) this.select(this.selection);
  }

  private isFolded(partition: Partition): boolean {
    return this.fold.checked && !this.opened.has(partition);
  }

  private subjectOf(target?: Target): Subject | undefined {
    return target && isStep(target) ? ownerOf(this.context.report, target) : target;
  }

  /** What stands for a target in the drawing. */
  private drawnAs(target?: Target): Subject | undefined {
    const subject = this.subjectOf(target);
    const partition = subject && isNode(subject) ? partitionOf(this.context.report, subject) : undefined;
    return partition && this.isFolded(partition) ? partition : subject;
  }

  private sheetOf(target?: Target): Sheet | undefined {
    const drawn = this.drawnAs(target);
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
      shape.setAttribute("role", "button");
      shape.tabIndex = this.shapes.length === 0 ? 0 : -1;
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

  private select(target: Target): void {
    this.selection = target;
    const sheet = this.sheetOf(target);
    if (sheet && sheet !== this.sheet) this.draw(sheet);
    const drawn = this.drawnAs(target);
    const stop = this.shapes.find(([subject]) => subject === drawn) ?? this.shapes[0];
    for (const [subject, shape] of this.shapes) {
      shape.classList.toggle("selected", subject === drawn);
      shape.tabIndex = shape === stop?.[1] ? 0 : -1;
    }
    this.panel.replaceChildren(details(this.context, target));
    this.panel.scrollTop = 0;
  }
}
