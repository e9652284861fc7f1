// Finds a model's source lines here. The model may come from another machine, and the file may have changed.
import { readFile, stat } from "node:fs/promises";
import { dirname, isAbsolute, join } from "node:path";

import * as vscode from "vscode";

import type { SourceLine } from "../../html/src/report";

const MAX_SOURCE_BYTES = 4 << 20;
const MAX_PATH_DEPTH = 12;

async function readLines(path: string): Promise<string[]> {
  const file = await stat(path).catch(() => undefined);
  if (!file?.isFile() || file.size > MAX_SOURCE_BYTES) return [];
  const bytes = await readFile(path).catch(() => undefined);
  return new TextDecoder().decode(bytes).split(/\r\n?|\n/);
}

/** The line nearest to the frame's own that still has its text. */
function findLine(lines: string[], frame: SourceLine): number | undefined {
  const [text, recorded] = [frame.text.trim(), frame.line - 1];
  if (!text) return recorded >= 0 && recorded < lines.length ? recorded : undefined;
  const matches = lines.flatMap((line, i) => (line.trim() === text ? [i] : []));
  return matches.sort((a, b) => Math.abs(a - recorded) - Math.abs(b - recorded))[0];
}

/** Reads each file once, so make a new one for each report. */
export class Sources {
  private readonly roots: string[];
  private readonly files = new Map<string, Promise<string[]>>();

  constructor(model: vscode.Uri) {
    const folders = vscode.workspace.workspaceFolders ?? [];
    this.roots = [...folders.map((folder) => folder.uri.fsPath), dirname(model.fsPath)];
  }

  async locate(frame: SourceLine): Promise<vscode.Location | undefined> {
    for (const path of this.candidates(frame.file)) {
      const reading = this.files.get(path) ?? readLines(path);
      this.files.set(path, reading);
      const lines = await reading;
      const line = findLine(lines, frame);
      if (line === undefined) continue;
      const text = lines[line] ?? "";
      const range = new vscode.Range(
        line,
        text.length - text.trimStart().length,
        line,
        text.trimEnd().length,
      );
      return new vscode.Location(vscode.Uri.file(path), range);
    }
    return undefined;
  }

  /** The path itself, then ever shorter ends of it below each root. */
  private candidates(file: string): string[] {
    const parts = file.split(/[\\/]/).slice(-MAX_PATH_DEPTH);
    const moved = parts.flatMap((_, i) => this.roots.map((root) => join(root, ...parts.slice(i))));
    // Opening \\host\share would let a model make Windows log in to that host.
    return isAbsolute(file) && !/^[\\/]{2}/.test(file) ? [file, ...moved] : moved;
  }
}
