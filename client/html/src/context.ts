import type { ToEditor } from "./messages";
import type { Node, PageData, Partition, Step } from "./report";

export type Subject = Node | Partition;

/** Where a link can lead. A step is a conversion, which the graph does not draw. */
export type Target = Subject | Step;

export function isNode(target: Target): target is Node {
  return "op" in target;
}

export function isStep(target: Target): target is Step {
  return "liveBytes" in target;
}

/** What each part of the page is given. */
export interface Context extends PageData {
  /** Goes to the graph, and selects there. */
  show: (target: Target) => void;
  /** Lists the nodes that break a rule. */
  listRule: (rule: string) => void;
  /** Absent in a browser. */
  tellEditor?: (message: ToEditor) => void;
}
