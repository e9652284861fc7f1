// Whether a call is tried again, and when. docs/connecting.md states the rules, which all clients follow.
import { status as codes, type ServiceError } from "@grpc/grpc-js";

const RETRY_MS = 60_000;
/** A server that has never answered is more often a mistake. */
const FIRST_CONTACT_MS = 4_000;
const LONGEST_STEP_MS = 2_000;
/** A model that kills daemons must not be offered to the whole fleet. */
const MAX_LOST_CONNECTIONS = 8;

/** And not from gRPC, or from a proxy, whose reset may follow the daemon's trailers and replace their status. */
export function isFromDaemon({ code, metadata }: ServiceError): boolean {
  return metadata.get("x-request-id").length > 0 && code !== codes.CANCELLED;
}

function hintOf({ metadata }: ServiceError): number | undefined {
  const pushback = Number(metadata.get("grpc-retry-pushback-ms")[0]);
  return pushback >= 0 ? pushback : undefined;
}

export function kindOf(error: ServiceError): "busy" | "gone" | "final" {
  switch (error.code) {
    case codes.UNAVAILABLE:
      return "gone";
    // A proxy whose replica dies resets the stream, which gRPC reports as one of these.
    case codes.CANCELLED:
    case codes.INTERNAL:
    case codes.UNKNOWN:
      return isFromDaemon(error) ? "final" : "gone";
    case codes.RESOURCE_EXHAUSTED:
      return hintOf(error) !== undefined || !isFromDaemon(error) ? "busy" : "final";
    default:
      return "final";
  }
}

/** Of one call. */
export class Backoff {
  private waited = 0;
  private step = 40;
  private lostConnections = 0;

  constructor(private readonly seconds?: number) {}

  /** A daemon's work is no part of the time to retry, or a long conversion would leave no second chance. */
  note(error: ServiceError, heard: boolean, milliseconds: number): void {
    if (!heard) this.waited += milliseconds;
    else if (kindOf(error) === "gone" && !isFromDaemon(error)) this.lostConnections++;
    // It ends within its own time limit, and its successor may start only then.
    else if (error.metadata.get("x-draining").length > 0) this.waited = 0;
  }

  nextPause(error: ServiceError, hasAnswered: boolean): number | undefined {
    const usual = hasAnswered ? RETRY_MS : FIRST_CONTACT_MS;
    const left = (this.seconds === undefined ? usual : 1000 * this.seconds) - this.waited;
    if (left <= 0 || this.lostConnections >= MAX_LOST_CONNECTIONS) return undefined;
    // With jitter, so that clients that were refused together do not return together.
    const pause = Math.min((hintOf(error) ?? 0) + this.step * (0.25 + Math.random()), left);
    this.step = Math.min(2 * this.step, LONGEST_STEP_MS);
    this.waited += pause;
    return pause;
  }
}
