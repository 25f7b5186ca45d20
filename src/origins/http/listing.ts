// Reads a listing's pages, and reads them again until nothing shows that it shifted meanwhile.

import { stringify } from "lossless-json";
import { codeOf, failure, messageOf, present } from "../../errors.ts";
import { digestOf, newHash } from "../../ingest/bytes.ts";
import { LIMITS } from "../../ingest/limits.ts";
import { answerReadingOf } from "../../ingest/locations.ts";
import { valueAt } from "../../ingest/text/json-values.ts";
import { RowsFile } from "../../ingest/text/rows-file.ts";
import { Doubt, raiseDoubt } from "../../project/doubts.ts";
import { redact } from "../../secrets.ts";
import { clip } from "../../text.ts";
import type { ListingDoubts } from "../origin.ts";
import { examine, loadedPartOf, type Page, type TakeRow } from "./answer.ts";
import type { Paging } from "./options.ts";
import { Pager, Shifted } from "./paging.ts";
import { fetchTo, type HttpRequest, type HttpTask, StatusFault } from "./request.ts";

/** How many rows are remembered, to notice one that comes again. It bounds the memory that a long listing takes. */
const REMEMBERED_ROWS = 1_000_000;

const hashOf = (text: string): bigint => BigInt(`0x${digestOf(newHash().update(text))}`);

const idOf = (row: unknown): unknown => valueAt(row, "id") ?? valueAt(row, "_id") ?? valueAt(row, "uuid");

/** One walk from a listing's first page to its last. */
class Reading {
  /** The same for rows that load the same, in any order. A field that no column takes may differ from request to request. */
  digest = 0n;
  /** A row that stands on two pages. */
  repeated: string | undefined;
  /** An id stands on two pages, as when its row was edited between them. */
  hasRepeatedId = false;
  /** A value of `paging.lastRow` that two rows have. */
  tie: string | undefined;
  /** Another reading agrees with it. */
  isConfirmed = false;
  readonly pager: Pager;
  private lastValue: string | undefined;
  private readonly task: HttpTask;
  private readonly pagePath: string;
  private readonly loadedPart: (row: unknown) => unknown;
  private readonly pageOfRow = new Map<bigint, number>();
  private readonly pageOfId = new Map<string, number>();
  /** Each page, by the text of its rows and by what they load. */
  private readonly pages = { texts: new Set<bigint>(), digests: new Set<bigint>() };
  private bytesLeft: number;

  constructor(task: HttpTask, base: HttpRequest, pagePath: string) {
    this.task = task;
    this.pager = new Pager(task, base);
    this.pagePath = pagePath;
    this.loadedPart = loadedPartOf(present(task.step.reading, "the step's reading"));
    this.bytesLeft = task.options.maxBytes ?? LIMITS.responseBytes;
  }

  async readInto(path: string): Promise<void> {
    const { pager, pageOfRow, pages } = this;
    const file = new RowsFile(answerReadingOf(this.task.step), path);
    while (pager.request !== undefined) {
      let [text, digest] = [0n, 0n];
      const page = await this.ask(pager.request, (row, value) => {
        const own = this.identityOf(row, value);
        this.noteTie(value);
        this.noteId(value);
        if ((pageOfRow.get(own) ?? pager.pages) !== pager.pages) this.repeated ??= row;
        if (pageOfRow.size >= REMEMBERED_ROWS) pageOfRow.clear();
        pageOfRow.set(own, pager.pages);
        text += own;
        digest += this.digestOf(value);
        file.add(row);
      }).catch((error: unknown) => {
        if (!(error instanceof StatusFault && [400, 404, 416].includes(error.status) && pager.isPastEnd)) throw error;
      });
      if (page === undefined) break;
      if (page.rows > 0 && pages.texts.has(text))
        throw new Shifted(
          `Page ${pager.pages + 1} repeats an earlier one`,
          "Check the parameter in `paging`. If the API gives its last page again, set `more` or `total` there.",
        );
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
        isKnown ||= this.pageOfRow.has(this.identityOf(row, value));
        digest += this.digestOf(value);
      });
      return rows > 0 && !isKnown && !this.pages.digests.has(digest);
    } catch (error) {
      if (error instanceof StatusFault || ["api_error", "bad_file"].includes(codeOf(error) ?? "")) return false;
      throw error;
    }
  }

  async leadsOn(request: HttpRequest): Promise<boolean> {
    return this.pager.leadsOn(await this.ask(request, () => undefined));
  }

  /** A row with an id is the same row, whatever its fields that no column takes. */
  private identityOf(text: string, row: unknown): bigint {
    const id = idOf(row);
    return hashOf(id === undefined ? text : (stringify([id, this.loadedPart(row)]) ?? ""));
  }

  private noteId(row: unknown): void {
    const { pageOfId, pager } = this;
    // A first field such as `order_id` may be the row's own or another's, which costs no more than a second reading.
    const [first = ""] = Object.keys(row ?? {});
    const id = stringify(idOf(row) ?? (/(_id|Id)$/.test(first) ? valueAt(row, first) : undefined));
    if (id === undefined) return;
    this.hasRepeatedId ||= (pageOfId.get(id) ?? pager.pages) !== pager.pages;
    if (pageOfId.size >= REMEMBERED_ROWS) pageOfId.clear();
    pageOfId.set(id, pager.pages);
  }

  private noteTie(row: unknown): void {
    const { lastRow } = this.task.options.paging || {};
    const value = lastRow === undefined ? undefined : stringify(valueAt(row, lastRow));
    if (value === this.lastValue) this.tie ??= value;
    this.lastValue = value;
  }

  private digestOf(row: unknown): bigint {
    return hashOf(stringify(this.loadedPart(row)) ?? "");
  }

  private async ask(request: HttpRequest, take: TakeRow): Promise<Page> {
    const answer = await fetchTo(this.task, request, this.pagePath, this.bytesLeft, this.pager.pages === 0);
    this.bytesLeft -= answer.bytes;
    return examine(this.task, this.pagePath, answer, take);
  }
}

/** Pages that go by position pass over a row when an earlier one leaves, and only a second reading shows that. */
async function settled({ step }: HttpTask, paging: Paging, begin: () => Reading, path: string): Promise<Reading> {
  const digests = new Set<bigint>();
  let lastFault = "";
  for (let count = 0; count < LIMITS.readings; count++) {
    const reading = begin();
    const fault = await reading.readInto(path).catch((error: unknown) => error ?? "");
    const confirms = paging.confirm ?? (reading.pager.goesByPosition || reading.hasRepeatedId);
    if (fault !== undefined) {
      if (!(fault instanceof Shifted) || !confirms || fault.message === lastFault) throw fault;
      lastFault = fault.message;
      continue;
    }
    const { digest, repeated, pager } = reading;
    if (repeated === undefined || step.options.silence?.includes("repeated-rows")) {
      reading.isConfirmed = digests.has(digest);
      if (reading.isConfirmed || !confirms || (pager.pages === 1 && !paging.confirm)) return reading;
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
  task: HttpTask,
  base: HttpRequest,
  paging: Paging,
  path: string,
  pagePath: string,
): Promise<ListingDoubts> {
  const reading = await settled(task, paging, () => new Reading(task, base, pagePath), path);
  // A tie that lies across a page's end, and so loses a row, cannot be seen.
  const mayTie =
    /(_at|date|\bts)$|(time|(^|[._])date|created|modified|updated)(?!.*id$)/i.test(
      paging.lastRow?.replace(/At$/, "_at") ?? "",
    ) && reading.pager.pages > 1;
  if ((reading.tie !== undefined || mayTie) && reading.repeated === undefined)
    raiseDoubt(
      task.step.options.silence,
      "tied-rows",
      `Two rows ${reading.tie === undefined ? "may have" : "have"} the same "${paging.lastRow}", so the page after such a row may pass over another.`,
      "Nothing was saved. Give `paging.lastRow` a field that is unique. If it is, or the API keeps such rows on one page",
    );
  const { pageZero, shorter } = reading.pager;
  if (shorter !== undefined && !task.step.options.silence?.includes("next-page") && !(await reading.leadsOn(shorter)))
    throw new Doubt(
      "next-page",
      "The answer has just as many rows as its limit allows, and leads to no other page even when that is lowered.",
      "Nothing was saved. Check `paging` against a longer answer. If it is right",
    );
  const hint = "Nothing was saved. Set `paging.firstPage` to the number of the API's first page.";
  const isSkipped = await (pageZero && reading.hasOtherRows(pageZero))?.catch((error: unknown) => {
    task.signal.throwIfAborted();
    throw failure("paging", `It cannot be told whether the API counts its pages from 0: ${messageOf(error)}`, hint);
  });
  if (isSkipped) throw failure("paging", "Page 0 has rows that no other page has, so the API counts from 0.", hint);
  return { mayHaveShifted: reading.pager.pages > 1 && !reading.isConfirmed, mayBeCut: reading.pager.endsBare };
}
