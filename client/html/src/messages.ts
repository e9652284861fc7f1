// What passes between the page and the editor that hosts it.
import type { PageData } from "./report";

export type ToPage =
  { kind: "report"; data: PageData } | { kind: "busy"; text: string } | { kind: "error"; text: string };

export type ToEditor =
  | { kind: "ready" | "analyze" | "compile" }
  /** Indices into the report's nodes, and into that node's source. */
  | { kind: "reveal"; node: number; frame: number };
