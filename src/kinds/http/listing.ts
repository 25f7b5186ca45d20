// Reads a listing's pages, and reads them again until nothing shows that it shifted meanwhile.

import { stringify } from "lossless-json";
import { codeOf, failure, messageOf, present } from "../../errors.ts";
import { digestOf, newHash } from "../../files/bytes.ts";
import { LIMITS } from "../../files/limits.ts";
import { Doubt } from "../../project/doubts.ts";
import { redact } from "../../secrets.ts";
import { clip } from "../../text.ts";
import { declaredPartOf, examine, type Page, type TakeRow } from "./answer.ts";
import type { Paging } from "./options.ts";
import { Pager, Shifted } from "./paging.ts";
import { fetchTo, type HttpExecution, type HttpRequest, StatusFault } from "./request.ts";
import { RowsFile } from "./rows-file.ts";

/** How many rows are remembered, to notice one that comes again. It bounds the memory that a long listing takes. */
const REMEMBERED_ROWS = 1_000_000;

const hashOf = (text: string): bigint => BigInt(`0x${digestOf(newHash().update(text))}`);

/** One walk from a listing's first page to its last. */
class Reading {
  /** The same for rows that load the same, in any order. A field that no column takes may differ from request to request. */
  digest = 0n;
  /** A row that stands on two pages. */
  repeated: string | undefined;
  readonly pager: Pager;
  private readonly execution: HttpExecution;
  private readonly pagePath: string;
  private readonly declaredPart: (row: unknown) => unknown;
  private readonly pageOfRow = new Map<bigint, number>();
  /** Each page, by the text of its rows and by what they load. */
  private readonly pages = { texts: new Set<bigint>(), digests: new Set<bigint>() };
  private bytesLeft: number;

  constructor(execution: HttpExecution, base: HttpRequest, pagePath: string) {
    this.execution = execution;
    this.pager = new Pager(execution, base);
    this.pagePath = pagePath;
    this.declaredPart = declaredPartOf(present(execution.step.reading, "the step's reading"));
    this.bytesLeft = execution.options.maxBytes ?? LIMITS.responseBytes;
  }

  async readInto(path: string): Promise<void> {
    const { pager, pageOfRow, pages } = this;
    const file = new RowsFile(this.execution, path);
    while (pager.request !== undefined) {
      let [text, digest] = [0n, 0n];
      const page = await this.ask(pager.request, (row, value) => {
        const own = hashOf(row);
        if ((pageOfRow.get(own) ?? pager.pages) !== pager.pages) this.repeated ??= row;
        if (pageOfRow.size >= REMEMBERED_ROWS) pageOfRow.clear();
        pageOfRow.set(own, pager.pages);
        text += own;
        digest += this.digestOf(value);
        file.add(row);
      });
      if (page.rows > 0 && pages.texts.has(text)) throw new Shifted(`Page ${pager.pages + 1} repeats an earlier one`);
      pages.texts.add(text);
      pages.digests.add(digest);
      this.digest += digest;
      const atZero = pager.atCursorZero(page);
      pager.advance(page, atZero !== undefined && !(await this.hasOtherRows(atZero)));
    }
    file.close();
  }

  /** Whether a page that may not exist has rows, and none that have come. */
  async hasOtherRows(request: HttpRequest): Promise<boolean> {
    let [isKnown, digest] = [false, 0n];
    try {
      const { rows } = await this.ask(request, (row, value) => {
        isKnown ||= this.pageOfRow.has(hashOf(row));
        digest += this.digestOf(value);
      });
      return rows > 0 && !isKnown && !this.pages.digests.has(digest);
    } catch (error) {
      if (error instanceof StatusFault || ["api_error", "bad_file"].includes(codeOf(error) ?? "")) return false;
      throw error;
    }
  }

  private digestOf(row: unknown): bigint {
    return hashOf(stringify(this.declaredPart(row)) ?? "");
  }

  private async ask(request: HttpRequest, take: TakeRow): Promise<Page> {
    const answer = await fetchTo(this.execution, request, this.pagePath, this.bytesLeft);
    this.bytesLeft -= answer.bytes;
    return examine(this.execution, this.pagePath, answer, take);
  }
}

/** Pages that go by position pass over a row when an earlier one leaves, and only a second reading shows that. */
async function settled({ step }: HttpExecution, paging: Paging, read: () => Promise<Reading>): Promise<Reading> {
  const confirms = paging.confirm ?? (paging.offset ?? paging.page) !== undefined;
  const digests = new Set<bigint>();
  let lastFault = "";
  for (let count = 0; count < LIMITS.readings; count++) {
    const reading = await read().catch((error: unknown) => {
      if (!(error instanceof Shifted) || !confirms || error.message === lastFault) throw error;
      lastFault = error.message;
    });
    if (reading === undefined) continue;
    const { digest, repeated, pager } = reading;
    if (repeated === undefined || step.options.silence?.includes("repeated-rows")) {
      if (digests.has(digest) || !confirms || (pager.pages === 1 && !paging.confirm)) return reading;
    } else if (digests.has(digest)) {
      throw new Doubt(
        "repeated-rows",
        `A row stands on two pages, so another may be on none: ${clip(redact(repeated).replace(/\s+/g, " "), 120)}.`,
        "Nothing was saved. Have the API sort by a unique field, and check where `paging` counts from. If it does have that row twice",
      );
    }
    digests.add(digest);
  }
  throw failure(
    "paging",
    `The listing keeps shifting: no two of ${LIMITS.readings} readings agree. ${lastFault}`.trim(),
    "Nothing was saved. Have the API sort by something that does not change, page by a cursor, or set a `delay`. To take one reading as it is, set `paging.confirm: false`.",
  );
}

/** Writes all of a listing's rows to `path`. */
export async function readListing(
  execution: HttpExecution,
  base: HttpRequest,
  paging: Paging,
  path: string,
  pagePath: string,
): Promise<void> {
  const reading = await settled(execution, paging, async () => {
    const each = new Reading(execution, base, pagePath);
    await each.readInto(path);
    return each;
  });
  const { pageZero } = reading.pager;
  const hint = "Nothing was saved. Set `paging.firstPage` to the number of the API's first page.";
  const isSkipped = await (pageZero && reading.hasOtherRows(pageZero))?.catch((error: unknown) => {
    execution.signal.throwIfAborted();
    throw failure("paging", `It cannot be told whether the API counts its pages from 0: ${messageOf(error)}`, hint);
  });
  if (isSkipped) throw failure("paging", "Page 0 has rows that no other page has, so the API counts from 0.", hint);
}
