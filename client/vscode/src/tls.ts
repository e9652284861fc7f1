// The causes of failed handshakes, which grpc-js buries or does not report.
import { createPrivateKey, X509Certificate } from "node:crypto";

import { messageOf } from "./errors";

export interface Tls {
  serverCa?: string;
  clientCert?: string;
  clientKey?: string;
}

const TELL_THE_OPERATOR = "Tell the daemon's operator, or check this machine's clock.";
/** By Node's words, first match first. */
const ADVICE: [RegExp, string][] = [
  [/certificate has expired/, `Its certificate has expired. ${TELL_THE_OPERATOR}`],
  [/certificate is not yet valid/, `Its certificate is not yet valid. ${TELL_THE_OPERATOR}`],
  [/does not match certificate/, "Its certificate is for another name. Write that name in neutrond.server."],
  [
    /self.signed certificate|unable to (verify|get)|certificate signature failure/,
    "Its certificate is not trusted. Name its authority in the setting neutrond.serverCa.",
  ],
  [/wrong version number/i, "It does not speak TLS. Leave out grpcs:// and the PEM files."],
];
/** A daemon that refuses the handshake's last step does not say so. */
const HUNG_UP = /Failed to connect|Connection dropped|ECONNRESET|EPIPE|alert/;

/** Undefined unless TLS may be why the server gave no answer. */
export function handshakeAdvice(details: string, tls?: Tls): string | undefined {
  const known = ADVICE.find(([words]) => words.test(details));
  if (known || !HUNG_UP.test(details)) return known?.[1];
  if (!tls) return "It hung up. If it has TLS, write grpcs://HOST:PORT.";
  return tls.clientCert
    ? "It hung up. It may not accept the client certificate; ask its operator."
    : "It hung up. It may want a client certificate; set neutrond.clientCert.";
}

interface Pem {
  path: string;
  text: string;
}

function parsed<T>({ path, text }: Pem, kind: string, parse: (text: string) => T): T {
  try {
    return parse(text);
  } catch (error) {
    throw new Error(`${path} holds no usable ${kind}: ${messageOf(error)}`);
  }
}

/** Throws unless the key is the certificate's, and that is valid now. */
export function checkIdentity(certificate: Pem, key: Pem): void {
  if (key.text.includes("ENCRYPTED"))
    throw new Error(`${key.path} is encrypted. "openssl pkey" removes its passphrase.`);
  const own = parsed(certificate, "certificate", (text) => new X509Certificate(text));
  if (!own.checkPrivateKey(parsed(key, "key", createPrivateKey)))
    throw new Error(`The key in ${key.path} does not match the certificate in ${certificate.path}.`);
  if (Date.now() >= Date.parse(own.validTo))
    throw new Error(`The certificate in ${certificate.path} expired on ${own.validTo}.`);
  if (Date.now() < Date.parse(own.validFrom))
    throw new Error(
      `The certificate in ${certificate.path} is not yet valid: it begins on ${own.validFrom}.`,
    );
}
