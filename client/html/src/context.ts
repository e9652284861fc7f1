import type { ToEditor } from "./messages";
import type { Node, PageData, Partition } from "./report";

export type Subject = Node | Partition;

export function isNode(subject: Subject): subject is Node {
  return "op" in subject;
}

/** What each part of the page is given. */
export interface Context extends PageData {
  /** Shows a node or a partition in the graph. */
  show: (subject: Subject) => void;
  /** Lists the nodes that break a rule. */
  listRule: (rule: string) => void;
  /** Absent in a browser. */
  tellEditor?: (message: ToEditor) => void;
}
