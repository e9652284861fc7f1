// Opens a .pte file as the report page.
import { readFile } from "node:fs/promises";

import * as vscode from "vscode";

import type { ToEditor, ToPage } from "../../html/src/messages";
import { frameText } from "../../html/src/text";
import type { Daemon } from "./daemon";
import { inert } from "./errors";
import { Model } from "./model";
import { Sources } from "./sources";

export const VIEW_TYPE = "neutrond.report";

interface Document extends vscode.CustomDocument {
  model: Model;
}

async function reveal(model: Model, node: number, index: number): Promise<void> {
  const frame = model.report?.nodes[node]?.source[index];
  if (!frame) return;
  const location = await new Sources(model.uri).locate(frame);
  if (!location) {
    const message = `Cannot find ${frameText(frame)}: the file is not here, or the line has changed since the export.`;
    void vscode.window.showWarningMessage(inert(message));
    return;
  }
  await vscode.window.showTextDocument(location.uri, {
    selection: location.range,
    viewColumn: vscode.ViewColumn.Beside,
  });
}

export class ReportEditor implements vscode.CustomReadonlyEditorProvider<Document>, vscode.Disposable {
  /** One with diagnostics outlives its tab, which opening the Python file often replaces. */
  private readonly models = new Map<string, Model>();
  private readonly open = new Set<Model>();

  constructor(
    private readonly pagePath: string,
    private readonly daemon: Daemon,
    private readonly onResult: () => void,
  ) {}

  get isOpen(): boolean {
    return this.open.size > 0;
  }

  modelAt(uri: vscode.Uri): Model | undefined {
    return this.models.get(uri.toString());
  }

  analyzeAll(): void {
    for (const model of this.models.values()) model.analyzeSoon();
  }

  forgetClosedModels(): void {
    for (const model of this.models.values()) {
      if (!this.open.has(model)) this.forget(model);
    }
  }

  openCustomDocument(uri: vscode.Uri): Document {
    let model = this.modelAt(uri);
    if (!model) {
      model = new Model(uri, this.daemon);
      model.onDidChange(({ kind }) => {
        if (kind !== "busy") this.onResult();
      });
      this.models.set(uri.toString(), model);
    }
    this.open.add(model);
    return {
      uri,
      model,
      dispose: () => {
        this.open.delete(model);
        if (!model.hasDiagnostics) this.forget(model);
      },
    };
  }

  async resolveCustomEditor({ model }: Document, panel: vscode.WebviewPanel): Promise<void> {
    const { webview } = panel;
    const send = (state: ToPage): void => void webview.postMessage(state);
    const listeners = vscode.Disposable.from(
      model.onDidChange(send),
      webview.onDidReceiveMessage((message: ToEditor) => {
        if (message.kind === "ready") send(model.state);
        if (message.kind === "analyze") void model.analyze();
        if (message.kind === "compile") void vscode.commands.executeCommand("neutrond.compile", model.uri);
        if (message.kind === "reveal") void reveal(model, message.node, message.frame);
      }),
    );
    panel.onDidDispose(() => void listeners.dispose());
    webview.options = { enableScripts: true, localResourceRoots: [] };
    webview.html = await readFile(this.pagePath, "utf8");
  }

  dispose(): void {
    for (const model of this.models.values()) this.forget(model);
  }

  private forget(model: Model): void {
    this.models.delete(model.uri.toString());
    model.dispose();
  }
}
