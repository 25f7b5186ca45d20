import { setTimeout as sleep } from "node:timers/promises";
import { DaybookError, failure, messageOf, TransientError } from "../../errors.ts";
import { clip } from "../../text.ts";
import { backoffMs } from "../../time/duration.ts";

const TRIES = 3;
const FIRST_WAIT_MS = 200;
/** A 400 that a new connection may not get. */
const PASSING_NAMES = ["RequestTimeout", "IncompleteBody"];

const HINTS: Readonly<Record<string, string>> = {
  InvalidObjectState: "The object is archived. Restore it, and run again.",
  SlowDown: "Run again, with a lower --concurrency if it goes on.",
};

export function statusOf(error: unknown): number | undefined {
  return (error as { $metadata?: { httpStatusCode?: number } }).$metadata?.httpStatusCode;
}

export function brokenListing(location: string, reason: string): TransientError {
  const hint = "No file was taken from it. Run again, and check the store if it goes on.";
  return new TransientError({ code: "s3", message: `${location}: S3's listing is ${reason}.`, hint });
}

function faultOf(location: string, error: unknown): DaybookError {
  if (error instanceof DaybookError) return error;
  const { name } = error as Error;
  const status = statusOf(error);
  if (status === undefined) {
    const hint = "Check the credentials, and AWS_ENDPOINT_URL if it is set.";
    return new TransientError({ code: "s3", message: `${location}: ${messageOf(error) || name}.`, hint });
  }
  const said = ["UnknownError", name, ""].includes(messageOf(error))
    ? ""
    : `: ${clip(messageOf(error).replace(/\.$/, ""), 200)}`;
  const message = `${location}: S3 answered ${status} (${name})${said}.`;
  if (status >= 500 || status === 408 || status === 429 || PASSING_NAMES.includes(name))
    return new TransientError({ code: "s3", message, hint: HINTS[name] ?? "The fault is the store's. Run again." });
  return failure("s3", message, HINTS[name] ?? "Check the bucket's name, the credentials and AWS_REGION.");
}

/** No answer but "no such key" may pass for a missing file. */
export async function asking<T>(location: string, ask: () => Promise<T>): Promise<T> {
  try {
    return await ask();
  } catch (error) {
    throw faultOf(location, error);
  }
}

/** For what the SDK does not try again itself: an upload from a stream, and a listing that came broken. */
export async function insisting<T>(location: string, ask: () => Promise<T>): Promise<T> {
  for (let tries = 1; ; tries++) {
    try {
      return await ask();
    } catch (error) {
      const fault = faultOf(location, error);
      const wasRetried = ((error as { $metadata?: { attempts?: number } }).$metadata?.attempts ?? 1) > 1;
      if (!(fault instanceof TransientError) || wasRetried || tries === TRIES) throw fault;
      await sleep(backoffMs(FIRST_WAIT_MS, tries + 1) * Math.random());
    }
  }
}
