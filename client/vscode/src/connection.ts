// Opens a channel to a daemon, and puts gRPC's failures into the user's terms.
import { execFile } from "node:child_process";
import { readFile } from "node:fs/promises";
import { homedir } from "node:os";

import * as grpc from "@grpc/grpc-js";

import { messageOf } from "./errors";

export interface Endpoint {
  /** Empty for the per-user daemon. */
  address: string;
  neutronc: string;
  token?: string;
  serverCa?: string;
  clientCert?: string;
  clientKey?: string;
}

export interface Connection {
  address: string;
  client: grpc.Client;
  metadata: grpc.Metadata;
}

const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": 64 << 20,
  // A stream is silent while the converter runs, so only pings tell a slow daemon from a dead one.
  "grpc.keepalive_time_ms": 30_000,
  "grpc.enable_retries": 0,
  "grpc.use_local_subchannel_pool": 1,
};

/** Only neutronc knows how to name and start the per-user daemon. */
function startUserDaemon(neutronc: string): Promise<string> {
  const env = { ...process.env, NEUTROND_SERVER: undefined };
  return new Promise((resolve, reject) => {
    execFile(neutronc, ["daemon", "start"], { env, cwd: homedir() }, (error, stdout, stderr) => {
      if (!error) {
        resolve(stdout.trim());
      } else if (error.code === "ENOENT") {
        const advice =
          "Set neutrond.server to a daemon's address, or neutrond.neutronc to the path of neutronc.";
        reject(new Error(`No server is named, and ${neutronc} was not found to start one. ${advice}`));
      } else {
        reject(new Error(`The per-user daemon did not start. ${stderr.trim() || error.message}`));
      }
    });
  });
}

async function readPem(path?: string): Promise<Buffer | null> {
  if (!path) return null;
  const text = await readFile(path, "utf8").catch((error: unknown) => {
    throw new Error(`Cannot read ${path}: ${messageOf(error)}`);
  });
  if (!text.includes("-----BEGIN ")) throw new Error(`${path} is not a PEM file: it has no -----BEGIN line.`);
  return Buffer.from(text.trim());
}

async function credentialsFor({
  address,
  serverCa,
  clientCert,
  clientKey,
}: Endpoint): Promise<grpc.ChannelCredentials> {
  if (!address || !(address.startsWith("grpcs://") || serverCa || clientCert || clientKey)) {
    return grpc.credentials.createInsecure();
  }
  if (!clientCert !== !clientKey)
    throw new Error("Set both neutrond.clientCert and neutrond.clientKey, or neither.");
  return grpc.credentials.createSsl(
    await readPem(serverCa),
    await readPem(clientKey),
    await readPem(clientCert),
  );
}

export async function connect(endpoint: Endpoint): Promise<Connection> {
  const address = endpoint.address || (await startUserDaemon(endpoint.neutronc));
  const host = /^(?:grpcs:\/\/)?((?:\[[^\]]+\]|[^\s/:]+):\d{1,5})$/.exec(address)?.[1];
  if (!host && !/^unix:./.test(address)) {
    throw new Error(`The server's address is "${address}". Write unix:PATH, HOST:PORT or grpcs://HOST:PORT.`);
  }
  const metadata = new grpc.Metadata();
  if (endpoint.address && endpoint.token) metadata.set("authorization", `Bearer ${endpoint.token}`);
  const isLocal = !host || /^(localhost|127\.[\d.]+|\[::1\]):/.test(host);
  const options = { ...CHANNEL_OPTIONS, "grpc.enable_http_proxy": isLocal ? 0 : 1 };
  const client = new grpc.Client(host ? `dns:${host}` : address, await credentialsFor(endpoint), options);
  return { address, client, metadata };
}

export function isStatus(error: unknown): error is grpc.ServiceError {
  return error instanceof Error && "details" in error && "metadata" in error;
}

export function explain({ code, details }: grpc.ServiceError, address: string): string {
  switch (code) {
    case grpc.status.UNAVAILABLE:
      return `Cannot reach ${address}. Check that neutrond runs there, and the setting neutrond.server.\n${details}`;
    case grpc.status.UNAUTHENTICATED:
      return `${address} wants a valid token. Run the command "neutrond: Set Token".`;
    case grpc.status.UNIMPLEMENTED:
      return `The server at ${address} is not neutrond, or is too old for this extension.`;
    default:
      return details;
  }
}
