// Whom to call and with which credentials. The variables are those of neutronc.
import { execFile } from "node:child_process";
import { createReadStream } from "node:fs";
import { homedir } from "node:os";
import { buffer } from "node:stream/consumers";

import { expandHome, parseAddress, type Address } from "./address";
import { messageOf } from "./errors";
import { checkIdentity, type Tls } from "./tls";

export interface Endpoint {
  /** Empty for the per-user daemon. */
  address: string;
  neutronc: string;
  token?: string;
  tokenFile?: string;
  insecureToken?: boolean;
  serverCa?: string;
  clientCert?: string;
  clientKey?: string;
  retrySeconds?: number;
}

/** An endpoint that has been checked, with its files read. */
export interface Destination {
  address: Address;
  token?: string;
  tls?: Tls;
}

const MAX_FILE_BYTES = 4 << 20;

/** The variables apply only to the server that they name. */
export function fromEnvironment(address: string): Partial<Endpoint> {
  const variables = address === process.env.NEUTROND_SERVER ? process.env : {};
  return {
    token: variables.NEUTROND_TOKEN,
    tokenFile: variables.NEUTROND_TOKEN_FILE,
    insecureToken: ["1", "true", "yes"].includes(variables.NEUTROND_INSECURE_TOKEN ?? ""),
    serverCa: variables.NEUTROND_SERVER_CA,
    clientCert: variables.NEUTROND_CLIENT_CERT,
    clientKey: variables.NEUTROND_CLIENT_KEY,
  };
}

/** Only neutronc knows how to name and start the per-user daemon. */
function startUserDaemon(neutronc: string): Promise<string> {
  const env = { ...process.env, NEUTROND_SERVER: undefined };
  return new Promise((resolve, reject) => {
    execFile(neutronc, ["daemon", "start"], { env, cwd: homedir() }, (error, stdout, stderr) => {
      if (!error) {
        resolve(stdout);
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

async function readText(path?: string): Promise<string | undefined> {
  if (!path) return undefined;
  const bytes = await buffer(createReadStream(expandHome(path), { end: MAX_FILE_BYTES })).catch(
    (error: unknown) => {
      throw new Error(`Cannot read ${path}: ${messageOf(error)}`);
    },
  );
  if (bytes.length > MAX_FILE_BYTES) throw new Error(`${path} is larger than the limit of 4 MiB.`);
  const text = bytes.toString().trim();
  if (!text) throw new Error(`${path} is empty.`);
  return text;
}

async function readPem(path?: string): Promise<string | undefined> {
  const text = await readText(path);
  if (path && !text?.includes("-----BEGIN "))
    throw new Error(`${path} is not a PEM file: it has no -----BEGIN line.`);
  return text;
}

async function readTls({ serverCa, clientCert, clientKey }: Endpoint): Promise<Tls> {
  if (!clientCert !== !clientKey)
    throw new Error("Set both neutrond.clientCert and neutrond.clientKey, or neither.");
  const tls = {
    serverCa: await readPem(serverCa),
    clientCert: await readPem(clientCert),
    clientKey: await readPem(clientKey),
  };
  if (clientCert && clientKey && tls.clientCert && tls.clientKey)
    checkIdentity({ path: clientCert, text: tls.clientCert }, { path: clientKey, text: tls.clientKey });
  return tls;
}

export async function locate(endpoint: Endpoint): Promise<Destination> {
  if (!endpoint.address) return { address: parseAddress(await startUserDaemon(endpoint.neutronc)) };
  const address = parseAddress(endpoint.address);
  const usesTls = address.wantsTls || endpoint.serverCa || endpoint.clientCert || endpoint.clientKey;
  const token = endpoint.token?.trim() || (await readText(endpoint.tokenFile));
  if (token && !/^[!-~]+$/.test(token)) throw new Error("The token must be one word of printable ASCII.");
  if (token && !usesTls && !address.leadsHere && !endpoint.insecureToken) {
    throw new Error(
      `The token would travel to ${address.text} in the clear. Write grpcs://${address.text}, or accept that with the setting neutrond.insecureToken.`,
    );
  }
  return { address, token, tls: usesTls ? await readTls(endpoint) : undefined };
}
