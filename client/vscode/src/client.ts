// Calls a daemon, and again while it is busy or gone. It needs no editor, so tests run it beside the other clients.
import { setTimeout } from "node:timers/promises";

import { status as codes, type ServiceError } from "@grpc/grpc-js";

import type { GetStatusResponse, Job } from "../../generated/neutrond/v1/service_pb";
import { Connection, explain, isStatus } from "./connection";
import { locate, type Destination, type Endpoint } from "./endpoint";
import { getStatus, runJob, type Attempt, type Reply, type Watcher } from "./exchange";
import { isFromDaemon, Backoff, kindOf } from "./backoff";
import { handshakeAdvice } from "./tls";

/** Up to this size, reading a model in vain costs too little to ask the daemon for its limit first. */
const SMALL_MODEL_BYTES = 32 << 20;
const STATUS_MS = 30_000;
const PROBE_MS = 1_000;

interface ModelFile {
  name: string;
  size: number;
  read(): PromiseLike<Uint8Array>;
}

/** What is known of the server that the settings name. */
class Server {
  hasAnswered = false;
  private current?: Connection;

  constructor(readonly destination: Destination) {}

  connection(): Connection {
    return (this.current ??= new Connection(this.destination));
  }

  /** Makes the next call connect anew, and so perhaps reach another replica. */
  retire(connection = this.current): void {
    connection?.retire();
    if (connection === this.current) this.current = undefined;
  }

  failure(error: ServiceError, heard = true): Error {
    const code = kindOf(error) === "gone" ? codes.UNAVAILABLE : error.code;
    const { address, tls } = this.destination;
    const advice = heard ? undefined : handshakeAdvice(error.details, tls);
    return new Error(explain({ code, details: error.details }, address.text, advice));
  }

  /** A proxy may drop the refusal of a stranger's stream. A unary call is refused in a way that arrives. */
  async probe(connection: Connection): Promise<void> {
    try {
      await getStatus(connection, PROBE_MS);
      this.hasAnswered = true;
    } catch (error) {
      if (isStatus(error) && error.code === codes.UNAUTHENTICATED) throw this.failure(error);
    }
  }
}

export class Client {
  private server?: Server;

  /** `endpoint` is asked before each attempt, since the settings may have changed. */
  constructor(private readonly endpoint: () => Promise<Endpoint>) {}

  status(watcher?: Watcher): Promise<GetStatusResponse> {
    return this.call(({ connection }) => getStatus(connection, STATUS_MS), watcher);
  }

  /** The status, without retries. */
  glance(): Promise<GetStatusResponse> {
    return this.call(({ connection }) => getStatus(connection, STATUS_MS), undefined, new Backoff(0));
  }

  async submit(job: Job, model: ModelFile, watcher: Watcher): Promise<Reply> {
    if (model.size > SMALL_MODEL_BYTES) {
      const limit = (await this.status(watcher)).limits?.maxUploadBytes ?? 0n;
      if (model.size > limit) {
        throw new Error(
          `${model.name} is larger than the limit of ${limit} bytes. The daemon's --max-upload sets the limit.`,
        );
      }
    }
    const bytes = await model.read();
    return this.call((attempt) => runJob(attempt, job, bytes, watcher), watcher);
  }

  private serverAt(destination: Destination): Server {
    if (!this.server || JSON.stringify(this.server.destination) !== JSON.stringify(destination)) {
      this.server?.retire();
      this.server = new Server(destination);
    }
    return this.server;
  }

  private async call<T>(
    send: (attempt: Attempt) => Promise<T>,
    watcher?: Watcher,
    backoff?: Backoff,
  ): Promise<T> {
    for (let isFirst = true; ; isFirst = false) {
      const endpoint = await this.endpoint();
      backoff ??= new Backoff(endpoint.retrySeconds);
      const server = this.serverAt(await locate(endpoint));
      const connection = server.connection();
      const mayBeStale = isFirst && connection.hasServed;
      const attempt = { connection, heard: false };
      const began = performance.now();
      const outcome = await connection.use(async () => {
        try {
          await connection.settle(watcher?.signal);
          const answer = await send(attempt);
          attempt.heard = true;
          return { answer };
        } catch (error) {
          watcher?.signal.throwIfAborted();
          if (!isStatus(error)) throw error;
          attempt.heard ||= isFromDaemon(error);
          if (kindOf(error) === "final") throw server.failure(error);
          server.retire(connection);
          if (!attempt.heard && !mayBeStale) await server.probe(connection);
          return { error };
        } finally {
          if (attempt.heard) server.hasAnswered = connection.hasServed = true;
        }
      });
      if (!outcome.error) return outcome.answer;
      // The daemon may have restarted since the last call.
      if (!attempt.heard && mayBeStale) continue;
      backoff.note(outcome.error, attempt.heard, performance.now() - began);
      const pause = backoff.nextPause(outcome.error, server.hasAnswered);
      if (pause === undefined) throw server.failure(outcome.error, attempt.heard);
      watcher?.progress?.("retry", 0, 0);
      await setTimeout(pause, undefined, { signal: watcher?.signal });
    }
  }
}
