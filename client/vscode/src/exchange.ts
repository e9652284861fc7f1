// The calls of the API, each made once.
import { createHash } from "node:crypto";
import { once } from "node:events";

import {
  create,
  fromBinary,
  toBinary,
  type DescMessage,
  type MessageInitShape,
  type MessageShape,
} from "@bufbuild/protobuf";

import * as api from "../../generated/neutrond/v1/service_pb";
import { isStatus, unavailable, type Connection } from "./connection";

const SERVICE = `/${api.CompilerService.typeName}`;
const PROOF_SUFFIX = "neutrond input proof";

/** What one attempt goes over. */
export interface Attempt {
  connection: Connection;
  /** A message has come. */
  heard: boolean;
}

export interface Reply {
  result: api.Result;
  artifacts: Map<api.ArtifactKind, Buffer>;
}

export interface Watcher {
  signal: AbortSignal;
  progress?: (stage: string, done: number, total: number) => void;
}

function encoder<Schema extends DescMessage>(schema: Schema): (message: MessageInitShape<Schema>) => Buffer {
  return (message) => Buffer.from(toBinary(schema, create(schema, message)));
}

function decoder<Schema extends DescMessage>(schema: Schema): (bytes: Buffer) => MessageShape<Schema> {
  return (bytes) => fromBinary(schema, bytes);
}

export function getStatus(
  { client, metadata }: Connection,
  milliseconds: number,
): Promise<api.GetStatusResponse> {
  return new Promise((resolve, reject) => {
    client.makeUnaryRequest(
      `${SERVICE}/GetStatus`,
      encoder(api.GetStatusRequestSchema),
      decoder(api.GetStatusResponseSchema),
      {},
      metadata,
      { deadline: Date.now() + milliseconds },
      (error, status) =>
        status ? resolve(status) : reject(error ?? new Error("The server sent no status.")),
    );
  });
}

function split(result: api.Result, bytes: Buffer): Reply["artifacts"] {
  const artifacts: Reply["artifacts"] = new Map();
  let offset = 0;
  for (const { kind, size } of result.artifacts)
    artifacts.set(kind, bytes.subarray(offset, (offset += Number(size))));
  if (offset === bytes.length) return artifacts;
  const mismatch = `The server announced ${offset} bytes, and sent ${bytes.length}.`;
  throw offset > bytes.length ? unavailable(mismatch) : new Error(mismatch);
}

/** Names the model by its digests, and uploads it only if the daemon asks. */
export async function runJob(
  attempt: Attempt,
  job: api.Job,
  model: Uint8Array,
  watcher: Watcher,
): Promise<Reply> {
  watcher.signal.throwIfAborted();
  const { client, metadata } = attempt.connection;
  const call = client.makeBidiStreamRequest(
    `${SERVICE}/Compile`,
    encoder(api.CompileRequestSchema),
    decoder(api.CompileResponseSchema),
    metadata,
  );
  const ended = new AbortController();
  const signal = AbortSignal.any([watcher.signal, ended.signal]);
  signal.addEventListener("abort", () => call.cancel());
  const upload = async (chunkBytes: number): Promise<void> => {
    for (let offset = 0; offset < model.length && call.writable; offset += chunkBytes) {
      watcher.progress?.("upload", 0, 0);
      const value = model.subarray(offset, offset + chunkBytes);
      if (!call.write({ part: { case: "chunk", value } })) await once(call, "drain", { signal });
    }
  };

  const hash = createHash("sha256").update(model);
  const sha256 = hash.copy().digest();
  const inputProof = hash.update(PROOF_SUFFIX).digest();
  const input = create(api.InputSchema, { sha256, size: BigInt(model.length) });
  const received: { result?: api.Result; chunks: Uint8Array[] } = { chunks: [] };
  call.on("data", ({ part }: api.CompileResponse) => {
    attempt.heard = true;
    // An upload that breaks off shows in the call's status.
    if (part.case === "upload") upload(part.value.chunkBytes || 1 << 20).catch(() => undefined);
    if (part.case === "progress") watcher.progress?.(part.value.stage, part.value.done, part.value.total);
    if (part.case === "result") {
      received.result = part.value;
      call.end();
    }
    if (part.case === "chunk") received.chunks.push(part.value);
  });
  try {
    call.write({ part: { case: "job", value: { ...job, input, closesOnResult: true } }, inputProof });
    await new Promise((resolve, reject) => call.on("error", reject).on("end", resolve));
  } catch (error) {
    // The status holds only the start of the explanation.
    if (isStatus(error) && received.result?.failure) error.details = received.result.failure.message;
    throw error;
  } finally {
    ended.abort();
  }
  // A proxy whose replica dies may end the stream as if all were well.
  if (!received.result) throw unavailable("The server ended the call without a result.");
  return { result: received.result, artifacts: split(received.result, Buffer.concat(received.chunks)) };
}
