// The server's state, in the status bar and in a list.
import * as vscode from "vscode";

import type { GetStatusResponse } from "../../generated/neutrond/v1/service_pb";
import type { Daemon } from "./daemon";
import { inert, messageOf } from "./errors";
import { serverAddress } from "./settings";

export function toolchainName({ name, version }: { name: string; version: string }): string {
  return name === "reference" ? name : `${name}@${version}`;
}

function describe(status: GetStatusResponse): [string, string][] {
  return [
    ["Server", serverAddress() || "the per-user daemon"],
    ["Version", status.version],
    ["Toolchains", status.toolchains.map(toolchainName).join(", ")],
    ["Default toolchain", status.defaultToolchain || "none"],
    ["Tenant", status.tenant || "none"],
    ...status.lanes.map(({ name, running, workers, queued }): [string, string] => [
      `Lane ${name}`,
      `${running} of ${workers} running, ${queued} queued`,
    ]),
  ];
}

export class StatusView implements vscode.Disposable {
  private readonly item = vscode.window.createStatusBarItem(
    "neutrond.status",
    vscode.StatusBarAlignment.Right,
  );
  private requests = 0;

  constructor(private readonly daemon: Daemon) {
    this.item.name = "neutrond";
    this.item.command = "neutrond.showStatus";
  }

  async refresh(): Promise<void> {
    const request = ++this.requests;
    const answer = await this.daemon.glance().catch(messageOf);
    if (request !== this.requests) return;
    if (typeof answer === "string") {
      this.item.text = "$(debug-disconnect) neutrond: not connected";
      this.item.tooltip = answer;
      this.item.backgroundColor = new vscode.ThemeColor("statusBarItem.warningBackground");
    } else {
      const queued = answer.lanes.reduce((sum, lane) => sum + lane.queued, 0);
      const toolchain = inert(answer.defaultToolchain || "several SDKs");
      this.item.text = `$(chip) neutrond: ${toolchain}${queued > 0 ? `, ${queued} queued` : ""}`;
      this.item.tooltip = describe(answer)
        .map((row) => row.join(": "))
        .join("\n");
      this.item.backgroundColor = undefined;
    }
    this.item.show();
  }

  async showList(): Promise<void> {
    void this.refresh();
    const rows = describe(await this.daemon.status());
    const items = rows.map(([name, value]) => ({ label: inert(name), description: inert(value) }));
    await vscode.window.showQuickPick(items, { title: "neutrond" });
  }

  dispose(): void {
    this.item.dispose();
  }
}
