// The program in the order in which it runs, for the plots of memory and time.
import { type Target } from "./context";
import {
  nameOf,
  nodeFinder,
  type Node,
  type Operator,
  type Partition,
  type Report,
  type Step,
} from "./report";

/** A step, or one LiteRT operator of a step that calls the NPU. */
export interface Moment {
  step: Step;
  kind: "npu" | "cpu" | "conversion" | "other";
  name: string;
  target: Target;
  /** For an operator. */
  call?: { operator: Operator; partition: Partition; name: string };
}

export function ownerOf(report: Report, step: Step): Node | undefined {
  return step.owner === undefined ? undefined : report.nodes[step.owner];
}

function cpuMoment(report: Report, step: Step, prefix: string): Moment {
  const owner = ownerOf(report, step);
  if (owner && !step.isConversion)
    return { step, kind: step.kernel ? "cpu" : "other", name: nameOf(report, owner), target: owner };
  const name = `${prefix}${step.node}, a conversion${owner ? ` for ${owner.name}` : ""}`;
  return { step, kind: "conversion", name, target: step };
}

export function timelineOf(report: Report): Moment[] {
  const find = nodeFinder(report);
  return report.methods.flatMap((method) => {
    const prefix = report.methods.length > 1 ? `${method.name}/` : "";
    return method.steps.flatMap((step): Moment[] => {
      const partition = step.partition === undefined ? undefined : report.partitions[step.partition];
      if (!partition) return [cpuMoment(report, step, prefix)];
      const call = `Partition ${step.partition ?? 0}${prefix ? ` of ${method.name}` : ""}`;
      return partition.operators.map((operator) => {
        const work = (node: Node): number => Number(node.multiplyAccumulates);
        const nodes = operator.nodes.flatMap((name) => find(method.name, name) ?? []);
        const node = nodes.toSorted((a, b) => work(a) - work(b)).at(-1);
        const name = `${node ? nameOf(report, node) : call} (${operator.name})`;
        return {
          step,
          kind: "npu",
          name,
          target: node ?? partition,
          call: { operator, partition, name: call },
        };
      });
    });
  });
}
