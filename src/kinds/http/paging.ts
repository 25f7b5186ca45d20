import { DaybookError, failure, present } from "../../errors.ts";
import { LIMITS } from "../../files/limits.ts";
import { valueAt } from "../../files/text/json-values.ts";
import { formatCount, plural } from "../../text.ts";
import type { Page } from "./answer.ts";
import { isFalse, isTrue, largerTotalIn, nextLink, quoteField, signsOfMore } from "./envelope.ts";
import type { Paging } from "./options.ts";
import { withParameter } from "./parameters.ts";
import type { HttpExecution, HttpRequest } from "./request.ts";
import { urlFrom } from "./request.ts";

/** Every way in which a listing can end, as the log gives it. */
const ENDINGS = {
  flag: "`more` is false",
  noPointer: "the page leads to no other",
  samePointer: "an empty page leads to itself",
  empty: "the page is empty",
  total: "the stated total is reached",
  onePage: "no way to page is set",
} as const;
type Ending = keyof typeof ENDINGS;

/** The pages do not add up to one listing, as when rows come and go while it is read. */
export class Shifted extends DaybookError {
  constructor(reason: string) {
    super({ code: "paging", message: `${reason}, so the interval is not whole.`, hint: "Nothing was saved." });
  }
}

function notWhole(reason: string, fix: string = ""): Error {
  return failure("paging", `${reason}, so the interval is not whole.`, `Nothing was saved. ${fix}`.trim());
}

function isAbsent(value: unknown): boolean {
  return value === undefined || value === null || value === false || String(value) === "";
}

const idOf = ({ url, body }: HttpRequest): string => `${url} ${body}`;

/** One walk through a listing. Each page leads to another request or to an ending, which must then be borne out. */
export class Pager {
  /** What to ask for now. Absent once the listing has ended whole. */
  request: HttpRequest | undefined;
  pages = 0;
  rows = 0;
  private total: number | undefined;
  private hasSeenPointer = false;
  private readonly asked = new Set<string>();
  private readonly execution: HttpExecution;
  private readonly base: HttpRequest;
  private readonly paging: Paging;

  constructor(execution: HttpExecution, base: HttpRequest) {
    this.execution = execution;
    this.base = base;
    this.paging = execution.options.paging || {};
    this.request = this.numbered() ?? base;
  }

  /** Takes in the answer to `request`. */
  advance(page: Page): void {
    const request = present(this.request, "the page's request");
    this.asked.add(idOf(request));
    this.pages++;
    this.rows += page.rows;
    this.noteTotal(page);
    const next = this.after(request, page);
    if (typeof next === "string") this.end(next, page);
    else if (this.asked.has(idOf(next)))
      throw notWhole(`The API leads back to a page that it already gave (${next.url})`);
    else if (this.pages >= (this.paging.maxPages ?? LIMITS.pages))
      throw notWhole(`There are more than ${formatCount(this.pages)} pages, which is \`paging.maxPages\``);
    this.request = typeof next === "string" ? undefined : next;
  }

  /** The request by page number or by offset, if paging goes by either. */
  private numbered(): HttpRequest | undefined {
    const { base, paging } = this;
    if (paging.page !== undefined)
      return withParameter(base, paging, paging.page, (paging.firstPage ?? 1) + this.pages);
    if (paging.offset === undefined) return undefined;
    return withParameter(base, paging, paging.offset, (paging.firstOffset ?? 0) + this.rows);
  }

  /** The request that a page's link, cursor or last row leads to. */
  private pointedTo(page: Page): HttpRequest | Ending {
    const { base, paging } = this;
    const { link, next, cursor, lastRow, param = "cursor" } = paging;
    if (lastRow !== undefined) {
      if (page.rows === 0) return "empty";
      const value = valueAt(page.lastRow, lastRow);
      if (isAbsent(value))
        throw notWhole(`The last row of page ${this.pages} has no "${lastRow}"`, "Check `paging.lastRow`.");
      return withParameter(base, paging, param, value);
    }
    const path = next ?? cursor;
    if (link === undefined && path === undefined) return "onePage";
    const pointer = path === undefined ? nextLink(page.answer.headers) : valueAt(page.envelope, path);
    this.hasSeenPointer ||= pointer !== undefined;
    if (isAbsent(pointer)) return "noPointer";
    return cursor === undefined
      ? { ...base, url: urlFrom(String(pointer), page.answer.url) }
      : withParameter(base, paging, param, pointer);
  }

  private after(request: HttpRequest, page: Page): HttpRequest | Ending {
    const { more } = this.paging;
    const flag = more === undefined ? undefined : valueAt(page.envelope, more);
    // An absent flag shows nothing: some APIs leave it off the last page, and a misspelt one is on none.
    if (isFalse(flag)) return "flag";
    const numbered = this.numbered();
    let next = numbered ?? this.pointedTo(page);
    if (typeof next !== "string" && page.rows === 0 && idOf(next) === idOf(request))
      next = numbered === undefined ? "samePointer" : "empty";
    if (isTrue(flag)) {
      if (typeof next !== "string") return next;
      throw notWhole(`Page ${this.pages} has ${quoteField(more ?? "", flag)}, but ${ENDINGS[next]}`, "Check `paging`.");
    }
    if (numbered === undefined) return next;
    // A short page is no sign of the end: an API may cap a page below what was asked for.
    return page.rows === 0 ? "empty" : this.rows === this.total ? "total" : next;
  }

  /** APIs state the total on every page, on the first alone or on the last alone. Past the end, some state 0. */
  private noteTotal(page: Page): void {
    const { total: path, totalHeader } = this.paging;
    const stated = String(
      path === undefined ? totalHeader && page.answer.headers.get(totalHeader) : valueAt(page.envelope, path),
    );
    if (!/^\d+$/.test(stated) || (page.rows === 0 && this.total !== undefined)) return;
    if (this.total !== undefined && this.total !== Number(stated))
      throw new Shifted(`The stated total changed from ${this.total} to ${stated} between pages`);
    this.total = Number(stated);
  }

  private end(ending: Ending, page: Page): void {
    const { options, output, step, note } = this.execution;
    const where = this.paging.total ?? this.paging.totalHeader;
    // An API that leaves out an empty list leaves out a count of 0 too.
    if (where !== undefined && this.total === undefined && !(page.isBare && this.rows === 0))
      throw failure(
        "paging",
        `The answer states no number of rows at "${where}".`,
        "Check `paging.total`. Nothing was saved.",
      );
    if (this.total !== undefined && this.total !== this.rows)
      throw new Shifted(`The API states ${plural(this.total, "row")}, and its pages held ${formatCount(this.rows)}`);
    if (options.paging !== false) this.refuseSignsOfMore(ending, page);
    const { more } = this.paging;
    const message = valueAt(page.envelope, "message");
    const isAbrupt = message ? true : more !== undefined && ending !== "flag";
    if (page.isBare && this.pages > 1 && isAbrupt)
      note(
        `"${step.name}": paging ended at page ${this.pages}, which has no list of rows, ${message ? `and has ${quoteField("message", message)}` : `nor a false "${more}"`}. If that is how the API fails, name a field in \`failOn\`.`,
      );
    if (options.paging)
      output.log(`${plural(this.rows, "row")} on ${plural(this.pages, "page")}. Paging ended as ${ENDINGS[ending]}.`);
  }

  private refuseSignsOfMore(ending: Ending, { envelope, answer }: Page): void {
    const { step, note } = this.execution;
    const rowsPath = step.reading?.rowsPath ?? "";
    // After these endings, a pointer has been followed, or is known to lead to nothing.
    const onlyFlags = ending === "samePointer" || ending === "flag";
    // An empty page may point to the very offset that it was asked for by.
    const offset =
      this.paging.offset === undefined || ending !== "empty"
        ? undefined
        : String((this.paging.firstOffset ?? 0) + this.rows);
    const signs = signsOfMore(envelope, answer.headers, rowsPath).filter(
      ({ is, value }) => is === "flag" || !(onlyFlags || String(value) === offset),
    );
    const path = this.paging.next ?? this.paging.cursor;
    const isMisspelt = path !== undefined && !this.hasSeenPointer;
    const sure = signs.filter(({ is }) => is !== "guess" || isMisspelt).map(({ text }) => text);
    if (sure.length > 0 && ending === "onePage") {
      const hint = "Nothing was saved. Set `paging`, or `paging: false` if one page is all that is wanted.";
      throw failure("paging", `The answer has ${sure.join(" and ")}, so it is only the first page.`, hint);
    }
    if (sure.length > 0) {
      throw notWhole(
        `Paging ended at page ${this.pages}, as ${ENDINGS[ending]}, but that page has ${sure.join(" and ")}`,
        isMisspelt ? `No answer has "${path}". Check \`paging\`.` : "Have `paging` go by that.",
      );
    }
    const doubt =
      signs[0]?.text ??
      (this.total === undefined ? largerTotalIn(envelope, rowsPath, this.rows, this.pages) : undefined);
    if (doubt !== undefined)
      note(
        `"${step.name}" took ${plural(this.rows, "row")} for a whole answer, though it has ${doubt}. If there are more pages, set \`paging\`; if one is all that is wanted, \`paging: false\`.`,
      );
  }
}
