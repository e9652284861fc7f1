// One .pte file: keeps its report and its diagnostics up to date.
import * as vscode from "vscode";

import type { ToPage } from "../../html/src/messages";
import type { Report } from "../../html/src/report";
import type { Daemon } from "./daemon";
import { findingsOf } from "./diagnostics";
import { messageOf } from "./errors";
import { budgetsFor, optionsFor } from "./settings";

/** An exporter writes a file in several steps. */
const SETTLE_MS = 300;

export class Model implements vscode.Disposable {
  state: ToPage = { kind: "busy", text: "Analyzing…" };
  /** The last report, which a page still shows while the next is on its way. */
  report?: Report;
  hasDiagnostics = false;
  private readonly changes = new vscode.EventEmitter<ToPage>();
  readonly onDidChange = this.changes.event;
  private readonly diagnostics = vscode.languages.createDiagnosticCollection("neutrond");
  private readonly watcher: vscode.FileSystemWatcher;
  private work = new AbortController();
  private timer?: NodeJS.Timeout;

  constructor(
    readonly uri: vscode.Uri,
    private readonly daemon: Daemon,
  ) {
    // A file's name may hold the characters of a glob, so watch its folder.
    const folder = new vscode.RelativePattern(vscode.Uri.joinPath(uri, ".."), "*");
    this.watcher = vscode.workspace.createFileSystemWatcher(folder);
    for (const event of [this.watcher.onDidChange, this.watcher.onDidCreate, this.watcher.onDidDelete]) {
      event((changed) => {
        if (changed.fsPath === uri.fsPath) this.analyzeSoon();
      });
    }
    void this.analyze();
  }

  analyzeSoon(): void {
    this.stopWork();
    this.timer = setTimeout(() => void this.analyze(), SETTLE_MS);
  }

  async analyze(): Promise<void> {
    const signal = this.stopWork();
    this.enter({ kind: "busy", text: "Analyzing…" });
    try {
      await this.publish(await this.daemon.analyze(this.uri, optionsFor(this.uri), { signal }), signal);
    } catch (error) {
      if (signal.aborted) return;
      this.diagnostics.clear();
      this.hasDiagnostics = false;
      this.report = undefined;
      this.enter({ kind: "error", text: messageOf(error) });
    }
  }

  /** A compile's report has what only the converter knows. It is dropped if the file has changed since. */
  async adopt(report: Report): Promise<void> {
    if (this.state.kind === "report" && report.inputSha256 === this.report?.inputSha256) {
      await this.publish(report, this.work.signal);
    }
  }

  dispose(): void {
    this.stopWork();
    vscode.Disposable.from(this.watcher, this.diagnostics, this.changes).dispose();
  }

  /** Returns the signal for the work that comes next. */
  private stopWork(): AbortSignal {
    clearTimeout(this.timer);
    this.work.abort();
    this.work = new AbortController();
    return this.work.signal;
  }

  private async publish(report: Report, signal: AbortSignal): Promise<void> {
    const budgets = budgetsFor(this.uri);
    const findings = await findingsOf(this.uri, report);
    if (signal.aborted) return;
    this.diagnostics.clear();
    this.diagnostics.set(findings);
    this.hasDiagnostics = findings.length > 0;
    this.report = report;
    this.enter({ kind: "report", data: { report, budgets } });
  }

  private enter(state: ToPage): void {
    this.state = state;
    this.changes.fire(state);
  }
}
