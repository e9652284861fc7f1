import { visible } from "../../html/src/text";

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** Notifications make "[text](command:...)" a link, and pickers make "$(name)" an icon. */
export function inert(text: string): string {
  return visible(text).replaceAll("](", "]\u200b(").replaceAll("$(", "$\u200b(");
}
