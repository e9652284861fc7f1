// The daemon as the rest of the extension sees it. Each request reads the settings and connects anew.
import { basename } from "node:path";
import { setTimeout } from "node:timers/promises";

import { create, fromBinary, toJson } from "@bufbuild/protobuf";
import { status as codes, type ServiceError } from "@grpc/grpc-js";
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
import { connect, explain, isStatus, type Connection } from "./connection";
import { getStatus, runJob, type Reply, type Watcher } from "./exchange";
import { endpoint } from "./settings";

const REPORT_FORMAT = 1;
const MAX_BUSY_MS = 60_000;
const MAX_RECONNECTIONS = 2;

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
  // The artifact may come from the cache. The result has what belongs to this request.
  const fresh = { ...report, label: model.fsPath, run: reply.result.report?.run };
  return toJson(ReportSchema, fresh, { alwaysEmitImplicit: true }) as Report;
}

/** Milliseconds until the call should be repeated, if it should. */
function retryDelay({ code, metadata }: ServiceError, attempts: number, elapsed: number): number | undefined {
  const pushback = Number(metadata.get("grpc-retry-pushback-ms")[0]);
  if (code === codes.RESOURCE_EXHAUSTED && elapsed + pushback < MAX_BUSY_MS)
    return pushback + 200 * Math.random();
  return code === codes.UNAVAILABLE && attempts <= MAX_RECONNECTIONS ? 300 * attempts : undefined;
}

export class Daemon {
  constructor(private readonly secrets: vscode.SecretStorage) {}

  status(): Promise<GetStatusResponse> {
    return this.call(getStatus);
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
    const bytes = await vscode.workspace.fs.readFile(model);
    // A label has at most 256 bytes.
    const label = Array.from(basename(model.fsPath)).slice(-64).join("");
    return this.call((connection) => runJob(connection, { ...job, label }, bytes, watcher), watcher);
  }

  private async call<T>(attempt: (connection: Connection) => Promise<T>, watcher?: Watcher): Promise<T> {
    const began = Date.now();
    for (let attempts = 1; ; attempts++) {
      const connection = await connect(await endpoint(this.secrets));
      try {
        return await attempt(connection);
      } catch (error) {
        if (!isStatus(error)) throw error;
        const delay = retryDelay(error, attempts, Date.now() - began);
        if (delay === undefined) throw new Error(explain(error, connection.address));
        watcher?.progress?.("retry", 0, 0);
        await setTimeout(delay, undefined, { signal: watcher?.signal });
      } finally {
        connection.client.close();
      }
    }
  }
}
