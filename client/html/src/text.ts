// Numbers and names as text. Figures are rounded as the daemon rounds them.
import type { Node, Report, SourceLine } from "./report";

/** Spells out the characters with which a name could hide or reorder the text around it. */
export function visible(text: string): string {
  return text.replace(
    /(?![\n\t])[\p{Cc}\p{Bidi_Control}\u2028\u2029]/gu,
    (character) => `\\u${character.charCodeAt(0).toString(16).padStart(4, "0")}`,
  );
}

export function counted(count: number, noun: string): string {
  return `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
}

function scaled(value: number, base: number, units: string[]): string {
  let power = 0;
  while (value >= base ** (power + 1) && power + 1 < units.length) power++;
  const number = value / base ** power;
  // C++ rounds a tie to even, and toFixed() rounds it up. Only quarters can tie.
  const tiesDown = number % 1 === 0.25;
  return (tiesDown ? number - 0.05 : number).toFixed(power > 0 ? 1 : 0) + (units[power] ?? "");
}

export function sizeText(bytes: number | string): string {
  return scaled(Number(bytes), 1024, [" B", " KiB", " MiB", " GiB", " TiB"]);
}

export function magnitudeText(count: number | string): string {
  return scaled(Number(count), 1000, ["", "k", "M", "G", "T"]);
}

export function timeText(seconds: number | string): string {
  const size = Number(seconds);
  const [unit, name] = size < 999.5e-6 ? [1e-6, "us"] : size < 999.5e-3 ? [1e-3, "ms"] : [1, "s"];
  const decimals = size === 0 || size >= 99.95 * unit ? 0 : size >= 9.995 * unit ? 1 : 2;
  return `${(size / unit).toFixed(decimals)} ${name}`;
}

/** Rounds down, so that only all is "100%". */
export function percentText(part: number, whole: number): string {
  return `${Math.floor((1000 * part) / whole) / 10}%`;
}

/** Rounds down, so that a figure never seems to meet a gate that it misses. */
export function decibelsText(decibels: number | string): string {
  return `${(Math.floor(10 * Number(decibels)) / 10).toFixed(1)} dB`;
}

export function shareText(share: number | string): string {
  return `${(100 * Number(share)).toFixed(1)}%`;
}

export function typeText(type: Node["results"][number]): string {
  return `${type.dtype}[${type.shape.join(",")}]`;
}

/** "aten::_softmax" gives "_softmax". */
export function shortOperator(node: Node): string {
  return node.op.slice(node.op.lastIndexOf(":") + 1);
}

export function baseName(path: string): string {
  return path.split(/[\\/]/).at(-1) ?? path;
}

/** Many models are called model.pte, so this has the folder and the start of the digest too. */
export function titleOf({ label, inputSha256 }: Report): string {
  return `${label.split(/[\\/]/).slice(-2).join("/")} (${inputSha256.slice(0, 8)})`;
}

export function frameText(frame: SourceLine): string {
  return `${baseName(frame.file)}:${frame.line}`;
}
