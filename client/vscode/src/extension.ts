// Registers the editor, the commands and the status bar item.
import * as vscode from "vscode";

import { compile } from "./compile";
import { Daemon } from "./daemon";
import { ReportEditor, VIEW_TYPE } from "./editor";
import { inert, messageOf } from "./errors";
import { serverAddress, tokenKey } from "./settings";
import { StatusView } from "./status";

const STATUS_INTERVAL_MS = 10_000;

/** The file that a menu passed, or the one in the active editor, or the one that the user picks. */
async function chooseModel(argument: unknown): Promise<vscode.Uri | undefined> {
  if (argument instanceof vscode.Uri) return argument;
  const input = vscode.window.tabGroups.activeTabGroup.activeTab?.input;
  if (input instanceof vscode.TabInputCustom && input.viewType === VIEW_TYPE) return input.uri;
  return (
    await vscode.window.showOpenDialog({ title: "Choose a model", filters: { ExecuTorch: ["pte"] } })
  )?.[0];
}

async function setToken(secrets: vscode.SecretStorage): Promise<void> {
  const address = serverAddress();
  if (!address) throw new Error("The per-user daemon needs no token. Set neutrond.server first.");
  const token = await vscode.window.showInputBox({
    title: inert(`Token for ${address}`),
    prompt: "It is kept in the editor's secret storage. Leave it empty to remove it.",
    password: true,
    ignoreFocusOut: true,
    validateInput: (text) =>
      /^[!-~]*$/.test(text.trim()) ? undefined : "A token is one word of printable ASCII.",
  });
  if (token === undefined) return;
  await (token.trim() ? secrets.store(tokenKey(address), token.trim()) : secrets.delete(tokenKey(address)));
}

function command(name: string, run: (argument: unknown) => Promise<void> | void): vscode.Disposable {
  return vscode.commands.registerCommand(`neutrond.${name}`, async (argument: unknown) => {
    try {
      await run(argument);
    } catch (error) {
      void vscode.window.showErrorMessage(inert(messageOf(error)));
    }
  });
}

export function activate(context: vscode.ExtensionContext): void {
  const daemon = new Daemon(context.secrets);
  const status = new StatusView(daemon);
  const editor = new ReportEditor(context.asAbsolutePath("page.html"), daemon, () => void status.refresh());
  // Asking at other times would keep the per-user daemon from ever being idle.
  const poll = setInterval(() => {
    if (editor.isOpen && vscode.window.state.focused) void status.refresh();
  }, STATUS_INTERVAL_MS);

  context.subscriptions.push(
    status,
    editor,
    new vscode.Disposable(() => clearInterval(poll)),
    vscode.window.registerCustomEditorProvider(VIEW_TYPE, editor, {
      supportsMultipleEditorsPerDocument: true,
      webviewOptions: { retainContextWhenHidden: true },
    }),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("neutrond")) editor.analyzeAll();
    }),
    context.secrets.onDidChange(() => editor.analyzeAll()),
    command("analyze", async (argument) => {
      const model = await chooseModel(argument);
      if (!model) return;
      void editor.modelAt(model)?.analyze();
      await vscode.commands.executeCommand("vscode.openWith", model, VIEW_TYPE);
    }),
    command("compile", async (argument) => {
      const model = await chooseModel(argument);
      const report = model && (await compile(daemon, model));
      if (report) await editor.modelAt(model)?.adopt(report);
    }),
    command("showStatus", () => status.showList()),
    command("setToken", () => setToken(context.secrets)),
    command("clearDiagnostics", () => editor.forgetClosedModels()),
  );
}
