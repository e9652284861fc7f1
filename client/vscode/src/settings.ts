// Reads the settings. The manifest has VS Code hide an untrusted workspace's connection settings from us.
import { homedir } from "node:os";
import { isAbsolute, join } from "node:path";

import { fromJson, type JsonValue } from "@bufbuild/protobuf";
import * as vscode from "vscode";

import { OptionsSchema, type Options } from "../../generated/neutrond/v1/service_pb";
import type { PageData } from "../../html/src/report";
import { expandHome } from "./address";
import { fromEnvironment, type Endpoint } from "./endpoint";
import { messageOf } from "./errors";

function setting(name: string): string {
  const value = vscode.workspace.getConfiguration("neutrond").get(name);
  return typeof value === "string" ? value.trim() : "";
}

function pathSetting(name: string): string {
  const path = expandHome(setting(name));
  const folder = vscode.workspace.isTrusted ? vscode.workspace.workspaceFolders?.[0]?.uri.fsPath : undefined;
  return !path || isAbsolute(path) ? path : join(folder ?? homedir(), path);
}

/** Empty for the per-user daemon. */
export function serverAddress(): string {
  return setting("server") || (process.env.NEUTROND_SERVER ?? "");
}

/** A token is kept by address, so that no other server ever receives it. */
export function tokenKey(address: string): string {
  return `token ${address}`;
}

export async function endpoint(secrets: vscode.SecretStorage): Promise<Endpoint> {
  const address = serverAddress();
  const environment = fromEnvironment(address);
  const configuration = vscode.workspace.getConfiguration("neutrond");
  const retrySeconds = configuration.get("retrySeconds");
  return {
    address,
    neutronc: pathSetting("neutronc") || "neutronc",
    token: (await secrets.get(tokenKey(address))) ?? environment.token,
    tokenFile: environment.tokenFile,
    insecureToken: configuration.get("insecureToken") === true || environment.insecureToken,
    serverCa: pathSetting("serverCa") || environment.serverCa,
    clientCert: pathSetting("clientCert") || environment.clientCert,
    clientKey: pathSetting("clientKey") || environment.clientKey,
    retrySeconds: typeof retrySeconds === "number" ? retrySeconds : undefined,
  };
}

export function optionsFor(model: vscode.Uri): Options {
  try {
    return fromJson(
      OptionsSchema,
      vscode.workspace.getConfiguration("neutrond", model).get<JsonValue>("options", {}),
    );
  } catch (error) {
    throw new Error(`The setting neutrond.options is wrong: ${messageOf(error)}`);
  }
}

export function budgetsFor(model: vscode.Uri): PageData["budgets"] {
  const budgets = vscode.workspace.getConfiguration("neutrond", model).get<object | null>("budgets") ?? {};
  for (const [name, amount] of Object.entries(budgets)) {
    const isSize = ["program", "methodPool", "tempPool"].includes(name) && Number.isInteger(amount);
    if (!(isSize || (name === "time" && Number.isFinite(amount))) || amount < 0) {
      throw new Error(
        `The setting neutrond.budgets is wrong at "${name}". It takes program, methodPool and tempPool, as numbers of bytes, and time, in seconds.`,
      );
    }
  }
  return { ...budgets };
}
