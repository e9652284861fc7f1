// A server's address, in the forms that neutronc takes.
import { BlockList, isIPv4, isIPv6 } from "node:net";
import { homedir } from "node:os";

export interface Address {
  text: string;
  /** As gRPC takes it. */
  target: string;
  /** A connection to it stays on this machine. */
  leadsHere: boolean;
  wantsTls: boolean;
}

const MAX_SOCKET_PATH_BYTES = 107;

const HERE = new BlockList();
HERE.addSubnet("127.0.0.0", 8);
HERE.addAddress("0.0.0.0");
HERE.addRange("::", "::1", "ipv6");

export function expandHome(path: string): string {
  return path.replace(/^~(?=$|[\\/])/, homedir);
}

function socket(text: string): Address {
  const path = expandHome(text.slice("unix:".length)).replace(/^\/+/, "/");
  const bytes = Buffer.byteLength(path);
  if (bytes > MAX_SOCKET_PATH_BYTES) {
    throw new Error(
      `The socket path ${path} has ${bytes} bytes, and the system allows ${MAX_SOCKET_PATH_BYTES}.`,
    );
  }
  return { text, target: `unix:${path}`, leadsHere: true, wantsTls: false };
}

/** Undefined for a malformed host. */
function leadsHere(host: string): boolean | undefined {
  const inner = host.slice(1, -1);
  if (host.startsWith("[")) return isIPv6(inner) ? HERE.check(inner, "ipv6") : undefined;
  if (/^[\d.]+$/.test(host)) return isIPv4(host) ? HERE.check(host) : undefined;
  return host.toLowerCase() === "localhost";
}

export function parseAddress(given: string): Address {
  const text = given.trim();
  if (/^unix:./.test(text)) return socket(text);
  const [, scheme, host, port] = /^(?:(grpcs?):\/\/)?([\w.-]+|\[[^\]]+\]):(\d{1,5})$/.exec(text) ?? [];
  const here = host && host !== "unix" ? leadsHere(host) : undefined;
  if (here === undefined || Number(port) < 1 || Number(port) > 65535) {
    throw new Error(`"${text}" is not an address. Write unix:PATH, HOST:PORT or grpcs://HOST:PORT.`);
  }
  const place = `${String(host)}:${Number(port)}`;
  return { text: place, target: `dns:${place}`, leadsHere: here, wantsTls: scheme === "grpcs" };
}
