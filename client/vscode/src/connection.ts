// One channel to a daemon, and gRPC's failures in the user's terms.
import * as grpc from "@grpc/grpc-js";

import type { Destination } from "./endpoint";

const CONNECT_MS = 8_000;
const CHANNEL_OPTIONS: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": 64 << 20,
  // A stream is silent while the converter runs, so only pings tell a slow daemon from a dead one.
  "grpc.keepalive_time_ms": 10_000,
  "grpc.keepalive_timeout_ms": 10_000,
  "grpc.enable_retries": 0,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.service_config_disable_resolution": 1,
};

export function isStatus(error: unknown): error is grpc.ServiceError {
  return error instanceof Error && "details" in error && "metadata" in error;
}

export function unavailable(details: string): grpc.ServiceError {
  const status = { code: grpc.status.UNAVAILABLE, details, metadata: new grpc.Metadata() };
  return Object.assign(new Error(details), status);
}

function credentialsFor({ tls }: Destination): grpc.ChannelCredentials {
  if (!tls) return grpc.credentials.createInsecure();
  const bytes = (text?: string): Buffer | null => (text ? Buffer.from(text) : null);
  return grpc.credentials.createSsl(bytes(tls.serverCa), bytes(tls.clientKey), bytes(tls.clientCert));
}

export class Connection {
  readonly client: grpc.Client;
  readonly metadata = new grpc.Metadata();
  hasServed = false;
  private users = 0;
  private isRetired = false;

  constructor(destination: Destination) {
    const { address, token } = destination;
    if (token) this.metadata.set("authorization", `Bearer ${token}`);
    const options = { ...CHANNEL_OPTIONS, "grpc.enable_http_proxy": address.leadsHere ? 0 : 1 };
    this.client = new grpc.Client(address.target, credentialsFor(destination), options);
  }

  async use<T>(work: () => Promise<T>): Promise<T> {
    this.users++;
    try {
      return await work();
    } finally {
      if (--this.users === 0 && this.isRetired) this.client.close();
    }
  }

  /** Closes it once its calls have ended. */
  retire(): void {
    this.isRetired = true;
    if (this.users === 0) this.client.close();
  }

  /** Waits until it has connected or failed to. grpc-js itself would wait for a mute server for ever. */
  async settle(signal?: AbortSignal): Promise<void> {
    const channel = this.client.getChannel();
    const { IDLE, CONNECTING } = grpc.connectivityState;
    const deadline = Date.now() + CONNECT_MS;
    let state;
    while ((state = channel.getConnectivityState(true)) === IDLE || state === CONNECTING) {
      signal?.throwIfAborted();
      if (Date.now() >= deadline) throw unavailable(`No answer within ${CONNECT_MS / 1000} s.`);
      const from = state;
      await new Promise((resolve) => channel.watchConnectivityState(from, Date.now() + 100, resolve));
    }
  }
}

export function explain(
  { code, details }: { code: grpc.status; details: string },
  address: string,
  advice = "Check that neutrond runs there, and the setting neutrond.server.",
): string {
  switch (code) {
    case grpc.status.UNAVAILABLE:
      return `Cannot reach ${address}. ${advice}\n${details}`;
    case grpc.status.UNAUTHENTICATED:
      return `${address} wants a valid token. Run the command "neutrond: Set Token".`;
    case grpc.status.UNIMPLEMENTED:
      return `The server at ${address} is not neutrond, or is too old for this extension.`;
    default:
      return details;
  }
}
