// The extension's client without an editor. tests/client/drivers.py has the protocol.
import { readFile, stat } from "node:fs/promises";
import { createInterface } from "node:readline";

import { create } from "@bufbuild/protobuf";

import { CacheOutcome } from "../../generated/neutrond/v1/report_pb";
import { JobSchema } from "../../generated/neutrond/v1/service_pb";
import { Client } from "../src/client";
import { fromEnvironment } from "../src/endpoint";
import { messageOf } from "../src/errors";

interface Order {
  model: string;
  environment: Record<string, string>;
  retry: number | null;
}

let retrySeconds: number | undefined;
const client = new Client(() => {
  const address = process.env.NEUTROND_SERVER ?? "";
  return Promise.resolve({ address, neutronc: "neutronc", retrySeconds, ...fromEnvironment(address) });
});

async function compile({ model, environment, retry }: Order): Promise<string> {
  for (const name of Object.keys(process.env)) Reflect.deleteProperty(process.env, name);
  Object.assign(process.env, environment);
  retrySeconds = retry ?? undefined;
  const file = { name: model, size: (await stat(model)).size, read: () => readFile(model) };
  const { result } = await client.submit(create(JobSchema), file, { signal: new AbortController().signal });
  return CacheOutcome[result.report?.run?.cache ?? CacheOutcome.UNSPECIFIED].toLowerCase();
}

createInterface(process.stdin).on("line", (line) => {
  compile(JSON.parse(line) as Order).then(
    (cache) => console.log(JSON.stringify({ cache })),
    (error: unknown) => console.log(JSON.stringify({ error: messageOf(error) })),
  );
});
