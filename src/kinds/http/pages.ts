// Saves an interval's answer: one page as it came, or the rows of many as one document.

import { appendFileSync, copyFileSync, writeFileSync } from "node:fs";
import { stringify } from "lossless-json";
import { failure } from "../../errors.ts";
import { digestOf, newHash } from "../../files/bytes.ts";
import { LIMITS } from "../../files/limits.ts";
import { copyFormatOf } from "../../files/locations.ts";
import { NO_CONTENT } from "../../files/prepare.ts";
import { Scratch } from "../../files/scratch.ts";
import { templateContext } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import { clip } from "../../text.ts";
import type { Interval } from "../../time/interval.ts";
import { examine } from "./answer.ts";
import { credentialsFor } from "./auth.ts";
import { composeRequest } from "./compose.ts";
import type { Paging } from "./options.ts";
import { idleOptionsOf } from "./options.ts";
import { Pager, Shifted } from "./paging.ts";
import type { HttpExecution, HttpRequest } from "./request.ts";
import { fetchTo } from "./request.ts";

const FLUSH_LENGTH = 1_000_000;
/** How many rows are remembered, to notice one that comes again. It bounds the memory that a long listing takes. */
const REMEMBERED_ROWS = 1_000_000;

/** Writes rows so that `rowsPath` finds them as it would in one page. */
class RowsFile {
  private readonly path: string;
  private readonly between: string;
  private readonly closing: string;
  private pending: string;
  private isFirst = true;

  constructor({ step }: HttpExecution, path: string) {
    const keys = step.reading?.rowsPath?.split(".") ?? [];
    [this.pending, this.between, this.closing] =
      keys.length === 0 && copyFormatOf(step) === "jsonl"
        ? ["", "\n", "\n"]
        : [`${keys.map((key) => `{${JSON.stringify(key)}:`).join("")}[`, ",\n", `]${"}".repeat(keys.length)}\n`];
    this.path = path;
    writeFileSync(path, "");
  }

  readonly add = (row: string): void => {
    this.pending += this.isFirst ? row : this.between + row;
    this.isFirst = false;
    if (this.pending.length < FLUSH_LENGTH) return;
    appendFileSync(this.path, this.pending);
    this.pending = "";
  };

  close(): void {
    appendFileSync(this.path, this.pending + this.closing);
  }
}

async function saveOnePage(
  execution: HttpExecution,
  request: HttpRequest,
  path: string,
  scratch: Scratch,
): Promise<void> {
  const answer = await fetchTo(execution, request, path, execution.options.maxBytes ?? LIMITS.responseBytes);
  const page = await examine(execution, path, answer, () => undefined);
  new Pager(execution, request).advance(page);
  const envelope = stringify(page.envelope) ?? "";
  if (!copyFormatOf(execution.step).startsWith("json")) {
    if (page.isBare) writeFileSync(path, NO_CONTENT);
  } else if (page.isBare || redact(envelope) !== envelope) {
    // An envelope may echo the request with its secrets, and then only the rows are kept.
    const whole = scratch.path();
    copyFileSync(path, whole);
    const rows = new RowsFile(execution, path);
    await examine(execution, whole, answer, rows.add);
    rows.close();
  }
}

interface Reading {
  /** The same for the same rows, in any order. */
  readonly digest: bigint;
  /** A row that stands on two pages. */
  readonly repeated: string | undefined;
}

/** Reads a listing from its first page to its last, into `path`. */
async function readListing(
  execution: HttpExecution,
  base: HttpRequest,
  path: string,
  pagePath: string,
): Promise<Reading> {
  const file = new RowsFile(execution, path);
  const pager = new Pager(execution, base);
  const pageOfRow = new Map<bigint, number>();
  const pageDigests = new Set<bigint>();
  let bytesLeft = execution.options.maxBytes ?? LIMITS.responseBytes;
  let digest = 0n;
  let repeated: string | undefined;
  const take = (row: string): void => {
    const own = BigInt(`0x${digestOf(newHash().update(row))}`);
    if ((pageOfRow.get(own) ?? pager.pages) !== pager.pages) repeated ??= row;
    if (pageOfRow.size >= REMEMBERED_ROWS) pageOfRow.clear();
    pageOfRow.set(own, pager.pages);
    digest += own;
    file.add(row);
  };
  while (pager.request !== undefined) {
    const before = digest;
    const answer = await fetchTo(execution, pager.request, pagePath, bytesLeft);
    const page = await examine(execution, pagePath, answer, take);
    bytesLeft -= answer.bytes;
    if (page.rows > 0 && pageDigests.has(digest - before))
      throw new Shifted(`Page ${pager.pages + 1} repeats an earlier one`);
    pageDigests.add(digest - before);
    pager.advance(page);
  }
  file.close();
  return { digest, repeated };
}

/** Reads until two readings have the same rows. */
async function confirmed(read: () => Promise<Reading>): Promise<Reading> {
  const digests = new Set<bigint>();
  let lastFault = "";
  for (let count = 0; count < LIMITS.readings; count++) {
    try {
      const reading = await read();
      if (digests.has(reading.digest)) return reading;
      digests.add(reading.digest);
    } catch (error) {
      if (!(error instanceof Shifted)) throw error;
      lastFault = ` ${error.message}`;
    }
  }
  throw failure(
    "paging",
    `The listing keeps shifting: no two of ${LIMITS.readings} readings agree.${lastFault}`,
    "Nothing was saved. Have the API sort by something that does not change, page by a cursor, or set a `delay`.",
  );
}

async function saveAllPages(
  execution: HttpExecution,
  request: HttpRequest,
  paging: Paging,
  path: string,
  scratch: Scratch,
): Promise<void> {
  const { step, note } = execution;
  if (!copyFormatOf(step).startsWith("json"))
    throw failure("paging", "Only JSON answers can be paged.", "For other formats, write a source({ read }).");
  for (const warning of idleOptionsOf(paging)) note(`"${step.name}": ${warning}`);
  const pagePath = scratch.path();
  const read = (): Promise<Reading> => readListing(execution, request, path, pagePath);
  const { repeated } = await (paging.confirm ? confirmed(read) : read());
  if (repeated === undefined) return;
  const fix = paging.confirm
    ? "Have the API sort by a unique field."
    : "If the listing shifts while it is read, set `paging.confirm: true`.";
  note(
    `"${step.name}": a row stands on two pages, so another may be on none: ${clip(redact(repeated).replace(/\s+/g, " "), 120)}. ${fix}`,
  );
}

export function savePages(execution: HttpExecution, interval: Interval, path: string): Promise<void> {
  const { step, options } = execution;
  const { auth, paging } = options;
  const context = templateContext(step, interval);
  const request = {
    ...composeRequest(options, context),
    credentials: auth && credentialsFor(execution, auth, context),
  };
  return Scratch.during((scratch) =>
    paging ? saveAllPages(execution, request, paging, path, scratch) : saveOnePage(execution, request, path, scratch),
  );
}
