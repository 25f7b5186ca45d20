import { existsSync, statfsSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname } from "node:path";
import { codeOf, explain, FatalError, messageOf } from "./errors.ts";
import { redact } from "./secrets.ts";
import { clip } from "./text.ts";

/** A failed write to an open file does not say which, so its writer's `folder` stands in, or else the temporary one if that is full. */
function fullFolder(error: unknown, folder: string | undefined): string {
  const path = (error as { path?: string }).path ?? /"(\/[^"]+)"/.exec(messageOf(error))?.[1];
  const isTemporaryFull = existsSync(tmpdir()) && statfsSync(tmpdir()).bavail === 0;
  const full = path === undefined ? (isTemporaryFull ? tmpdir() : folder) : dirname(path);
  return full === undefined ? "" : ` at ${full}`;
}

/** A full disk is the fault of no interval, and every later write would fail too. */
export function asFatal(error: unknown, folder?: string): unknown {
  const text = messageOf(error);
  const isFull =
    ["ENOSPC", "EFBIG", "EDQUOT"].includes(codeOf(error) ?? "") ||
    // An API may say the same of its own limits.
    (/No space left on device|File too large|Disk quota exceeded/i.test(text) &&
      !/^(http_|api_)/.test(codeOf(error) ?? ""));
  if (error instanceof FatalError || !(isFull || /^FATAL Error|Corrupt database file/.test(text))) return error;
  return new FatalError({
    code: isFull ? "disk_full" : "warehouse_fault",
    message: isFull
      ? `The disk is full${fullFolder(error, folder)}: ${text.split("\n")[0]}.`
      : `The warehouse failed: ${text.split("\n")[0]}.`,
    hint: isFull
      ? "What was committed is safe. Free some space, and run again."
      : "Run again. If the file is damaged, restore it from a backup.",
  });
}

const MAX_ERROR_LENGTH = 4000;
const MAX_CAUSES = 3;

const contexts = new WeakMap<object, string>();

/** Has `describeFault` say what was being done. The error is left as it is, since its kind and text tell an outage from bad SQL. */
export function inContext(error: unknown, context: string): unknown {
  if (error instanceof Error) contexts.set(error, context);
  return error;
}

/** `fetch` says only "fetch failed", and keeps the reason as its cause. */
function causesOf(error: unknown, depth: number = 0): string {
  const cause = error instanceof AggregateError ? error.errors[0] : (error as Error | null)?.cause;
  if (cause === undefined || cause === null || depth === MAX_CAUSES) return "";
  const text = messageOf(cause);
  return (messageOf(error).includes(text) ? "" : `: ${text}`) + causesOf(cause, depth + 1);
}

/** A fault as the ledger and reports give it. */
export function describeFault(error: unknown): string {
  // An SQL engine quotes the statement, most of which is Daybook's wrapping.
  return clip(
    redact((contexts.get(Object(error)) ?? "") + explain(error) + causesOf(error))
      .replace(/\n+LINE \d+:[\s\S]*$/, "")
      .replaceAll("\0", ""),
    MAX_ERROR_LENGTH,
  );
}
