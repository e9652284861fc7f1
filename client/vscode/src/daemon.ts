// The daemon as the rest of the extension sees it. Each request reads the settings anew.
import { basename } from "node:path";

import { create, fromBinary, toJson } from "@bufbuild/protobuf";
import * as vscode from "vscode";

import { ReportSchema } from "../../generated/neutrond/v1/report_pb";
import {
  ArtifactKind,
  JobSchema,
  type GetStatusResponse,
  type Job,
  type Options,
} from "../../generated/neutrond/v1/service_pb";
import type { Report } from "../../html/src/report";
import { Client } from "./client";
import type { Reply, Watcher } from "./exchange";
import { endpoint } from "./settings";

const REPORT_FORMAT = 1;

function artifact({ artifacts }: Reply, kind: ArtifactKind): Buffer {
  const bytes = artifacts.get(kind);
  if (!bytes) throw new Error(`The server sent no ${ArtifactKind[kind].toLowerCase()}.`);
  return bytes;
}

function reportOf(reply: Reply, model: vscode.Uri): Report {
  const report = fromBinary(ReportSchema, artifact(reply, ArtifactKind.REPORT));
  if (report.formatVersion > REPORT_FORMAT) {
    throw new Error(`The server's reports have format ${report.formatVersion}. Upgrade this extension.`);
  }
  return toJson(ReportSchema, { ...report, label: model.fsPath }, { alwaysEmitImplicit: true }) as Report;
}

export class Daemon {
  private readonly client: Client;

  constructor(secrets: vscode.SecretStorage) {
    this.client = new Client(() => endpoint(secrets));
  }

  status(): Promise<GetStatusResponse> {
    return this.client.status();
  }

  /** Does not wait for a server that is away, so that the status bar can say so. */
  glance(): Promise<GetStatusResponse> {
    return this.client.glance();
  }

  async analyze(model: vscode.Uri, options: Options, watcher: Watcher): Promise<Report> {
    return reportOf(
      await this.submit(model, create(JobSchema, { options, analyzeOnly: true }), watcher),
      model,
    );
  }

  async compile(
    model: vscode.Uri,
    options: Options,
    watcher: Watcher,
  ): Promise<{ report: Report; program: Buffer }> {
    const job = create(JobSchema, { options, artifacts: [ArtifactKind.PROGRAM, ArtifactKind.REPORT] });
    const reply = await this.submit(model, job, watcher);
    return { report: reportOf(reply, model), program: artifact(reply, ArtifactKind.PROGRAM) };
  }

  private async submit(model: vscode.Uri, job: Job, watcher: Watcher): Promise<Reply> {
    const { size, type } = await vscode.workspace.fs.stat(model);
    const name = basename(model.fsPath);
    // A link to a device or a pipe has no size, and perhaps no end.
    if (!(type & vscode.FileType.File)) throw new Error(`${name} is not a regular file.`);
    // A label has at most 256 bytes.
    const label = Array.from(name).slice(-64).join("");
    const read = (): Thenable<Uint8Array> => vscode.workspace.fs.readFile(model);
    return this.client.submit({ ...job, label }, { name, size, read }, watcher);
  }
}
