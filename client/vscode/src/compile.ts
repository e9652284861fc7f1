// The Compile command.
import { randomBytes } from "node:crypto";
import { realpath, rename, rm, writeFile } from "node:fs/promises";
import { basename, dirname, join, parse } from "node:path";

import * as vscode from "vscode";

import { factOf, type Report } from "../../html/src/report";
import { sizeText } from "../../html/src/text";
import type { Daemon } from "./daemon";
import { inert } from "./errors";
import { optionsFor } from "./settings";
import { toolchainName } from "./status";

const STAGES: Partial<Record<string, string>> = {
  upload: "uploading",
  retry: "waiting for the server",
  shared: "waiting for an identical job",
  import: "reading the model",
  plan: "partitioning",
  convert: "converting",
  link: "linking",
};

/** A daemon with several SDKs has no default. */
async function chooseToolchain(daemon: Daemon): Promise<string | undefined> {
  const { defaultToolchain, toolchains } = await daemon.status();
  return (
    defaultToolchain || vscode.window.showQuickPick(toolchains.map(toolchainName), { title: "Toolchain" })
  );
}

/** Returns the path behind any symbolic link. */
async function chooseOutput(model: vscode.Uri, toolchain: string): Promise<string | undefined> {
  const { dir, name } = parse(model.fsPath);
  const chosen = await vscode.window.showSaveDialog({
    title: "Save the compiled program",
    defaultUri: vscode.Uri.file(
      join(dir, `${name}.${toolchain === "reference" ? "reference" : "neutron"}.pte`),
    ),
  });
  if (!chosen) return undefined;
  const output = await realpath(chosen.fsPath).catch(() => chosen.fsPath);
  if (output === (await realpath(model.fsPath))) {
    throw new Error(`The program would replace the model ${basename(output)}. Choose another name.`);
  }
  return output;
}

/** A failure leaves an existing file as it was. */
async function replaceFile(path: string, bytes: Buffer): Promise<void> {
  const draft = join(dirname(path), `.neutrond-${randomBytes(8).toString("hex")}`);
  try {
    await writeFile(draft, bytes, { flag: "wx" });
    await rename(draft, path);
  } finally {
    await rm(draft, { force: true });
  }
}

function outcome(output: string, report: Report): string {
  const facts = ["nodes", "toolchain"].map((name) => `${name} ${factOf(report, name) ?? ""}`);
  const time = report.estimatedTime ? [`estimated time ${report.estimatedTime.total.text}`] : [];
  return `Wrote ${basename(output)} (${sizeText(report.summary.programBytes)}): ${[...time, ...facts].join("; ")}.`;
}

/** Returns nothing if the user cancels. */
export async function compile(daemon: Daemon, model: vscode.Uri): Promise<Report | undefined> {
  const options = optionsFor(model);
  options.toolchain ||= (await chooseToolchain(daemon)) ?? "";
  const output = options.toolchain && (await chooseOutput(model, options.toolchain));
  if (!output) return undefined;

  const title = inert(`Compiling ${basename(model.fsPath)}`);
  const location = vscode.ProgressLocation.Notification;
  return vscode.window.withProgress({ title, location, cancellable: true }, async (bar, cancellation) => {
    const work = new AbortController();
    cancellation.onCancellationRequested(() => work.abort());
    const progress = (stage: string, done: number, total: number): void =>
      bar.report({
        message: inert(STAGES[stage] ?? stage) + (total > 0 ? `, ${done} of ${total} done` : ""),
      });
    try {
      const { report, program } = await daemon.compile(model, options, { signal: work.signal, progress });
      work.signal.throwIfAborted();
      await replaceFile(output, program);
      void vscode.window.showInformationMessage(inert(outcome(output, report)));
      return report;
    } catch (error) {
      if (work.signal.aborted) return undefined;
      throw error;
    }
  });
}
