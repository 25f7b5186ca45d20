import { DaybookError, failure, present } from "../../errors.ts";
import { LIMITS } from "../../ingest/limits.ts";
import { valueAt } from "../../ingest/text/json-values.ts";
import { raiseDoubt } from "../../project/doubts.ts";
import { formatCount, plural } from "../../text.ts";
import type { Page } from "./answer.ts";
import { countsIn, limitReachedBy, type StatedCount, withSmallerLimit } from "./counts.ts";
import { isFalse, isTrue, quoteField } from "./envelope.ts";
import type { Paging } from "./options.ts";
import { withParameter } from "./parameters.ts";
import { type HttpRequest, type HttpTask, showUrl, urlFrom } from "./request.ts";
import { nextLink, Signs } from "./signs.ts";

/** Every way in which a listing can end, as the log gives it. */
const ENDINGS = {
  flag: "its flag says that there is no more",
  noPointer: "the page leads to no other",
  samePointer: "an empty page leads to itself",
  zero: "its cursor of 0 leads back to the start",
  empty: "the page is empty",
  total: "the stated total is reached",
  onePage: "no way to page is set",
} as const;
type Ending = keyof typeof ENDINGS;

/** The pages do not add up to one listing, as when rows come and go while it is read. */
export class Shifted extends DaybookError {
  constructor(reason: string, fix: string = "") {
    super({
      code: "paging",
      message: `${reason}, so the interval is not whole.`,
      hint: `Nothing was saved. ${fix}`.trim(),
    });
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
  /** Its pages go by position, and so pass over a row when an earlier one leaves. */
  goesByPosition: boolean;
  /** For one full page with no pointer: the same request for a row less, which has one if `paging` is right. */
  shorter: HttpRequest | undefined;
  /** A pointer led to a last page with no list of rows, which may be how the API ends or how it fails. */
  endsBare = false;
  private total: number | undefined;
  /** The total is only the least that there are, as Elasticsearch states a large one. */
  private isTotalOpen = false;
  private hasSeenPointer = false;
  private saidNoMore = false;
  /** The flag by which the last page said that there is more. */
  private promise: string | undefined;
  /** The most that each field stated. APIs state a count on every page, or on the first alone. */
  private readonly counts = new Map<string, StatedCount>();
  private readonly sums = new Map<string, number>();
  private readonly asked = new Set<string>();
  private readonly task: HttpTask;
  private readonly base: HttpRequest;
  private readonly paging: Paging;

  constructor(task: HttpTask, base: HttpRequest) {
    this.task = task;
    this.base = base;
    this.paging = task.options.paging || {};
    this.request = this.numbered() ?? base;
    this.goesByPosition = this.request !== base;
  }

  /** The request for page 0, unless something shows that pages count from 1. */
  get pageZero(): HttpRequest | undefined {
    const { base, paging } = this;
    const isProven = paging.firstPage !== undefined || this.total !== undefined || this.hasAllStated;
    return paging.page === undefined || isProven ? undefined : withParameter(base, paging, paging.page, 0);
  }

  /** Whether all the rows or pages that were stated have come, so that a refusal is only how the API ends. */
  get isPastEnd(): boolean {
    const stated = [...this.counts.values()];
    const hasCome = ({ of, count }: StatedCount): boolean => count === (of === "rows" ? this.rows : this.pages);
    const isEnd = stated.length > 0 ? stated.every(hasCome) : this.saidNoMore;
    return (this.paging.page ?? this.paging.offset) !== undefined && isEnd;
  }

  /** The request that a page's cursor of 0 leads to. Many APIs end with that, and take it for their first page. */
  atCursorZero({ envelope }: Page): HttpRequest | undefined {
    const { cursor, param = "cursor" } = this.paging;
    const value = cursor === undefined ? undefined : valueAt(envelope, cursor);
    return String(value) === "0" && this.saysMore(envelope) === undefined
      ? withParameter(this.base, this.paging, param, value)
      : undefined;
  }

  leadsOn(page: Page): boolean {
    return typeof this.pointedTo(page) !== "string";
  }

  /** Takes in the answer to `request`. `leadsToStart` says that its cursor of 0 gives nothing new. */
  advance(page: Page, leadsToStart: boolean = false): void {
    const request = present(this.request, "the page's request");
    this.asked.add(idOf(request));
    this.pages++;
    this.rows += page.rows;
    this.noteTotal(page);
    const signs = new Signs(page, this.task.step.reading?.rowsPath);
    for (const count of countsIn(page, this.task.step.reading?.rowsPath))
      if (count.count > (this.counts.get(count.path)?.count ?? 0)) this.counts.set(count.path, count);
    for (const [field, sum] of page.sums) this.sums.set(field, (this.sums.get(field) ?? 0) + sum);
    const next = leadsToStart ? "zero" : this.after(request, page);
    if (typeof next !== "string" && this.paging.lastRow === undefined)
      this.goesByPosition ||= this.isByPosition(request, next);
    if (typeof next === "string") this.end(next, page, signs);
    else if (this.asked.has(idOf(next)))
      throw notWhole(`The API leads back to a page that it already gave (${showUrl(next)})`);
    else if (this.pages >= (this.paging.maxPages ?? LIMITS.pages))
      throw notWhole(`There are more than ${formatCount(this.pages)} pages, which is \`paging.maxPages\``);
    this.request = typeof next === "string" ? undefined : next;
    this.saidNoMore = signs.saysNoMore;
    this.promise = this.flagPath === undefined ? signs.ofMore.find(({ is }) => is === "flag")?.text : undefined;
  }

  private get flagPath(): string | undefined {
    return this.paging.more ?? this.paging.last;
  }

  /** By the flag that `paging` names. */
  private saysMore(envelope: unknown): boolean | undefined {
    const flag = this.flagPath === undefined ? undefined : valueAt(envelope, this.flagPath);
    return isTrue(flag) || isFalse(flag) ? isTrue(flag) === (this.paging.last === undefined) : undefined;
  }

  /** Whether a request differs from the last by a number that is that of the rows or the pages so far. */
  private isByPosition(last: HttpRequest, next: HttpRequest): boolean {
    const numbersIn = ({ url, body }: HttpRequest): string[] =>
      `${url.pathname}${url.search} ${body ?? ""} `.match(/[\w$"\]]+[=:/]"?\d{1,8}(?![\w.:-])/g) ?? [];
    const places = [this.rows, this.rows + 1, this.pages, this.pages + 1];
    return numbersIn(next).some(
      (each) => !numbersIn(last).includes(each) && places.includes(Number(/\d+$/.exec(each))),
    );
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
    if (isAbsent(pointer) || String(pointer) === "-1") return "noPointer";
    return cursor === undefined
      ? { ...base, url: urlFrom(String(pointer), page.answer.url), isServers: true }
      : { ...withParameter(base, paging, param, pointer), isServers: String(pointer).includes("?") };
  }

  private after(request: HttpRequest, page: Page): HttpRequest | Ending {
    const [path = "", saysMore] = [this.flagPath, this.saysMore(page.envelope)];
    // An absent flag shows nothing: some APIs leave it off the last page, and a misspelt one is on none.
    if (saysMore === false) return "flag";
    const numbered = this.numbered();
    let next = numbered ?? this.pointedTo(page);
    if (typeof next !== "string" && page.rows === 0 && idOf(next) === idOf(request))
      next = numbered === undefined ? "samePointer" : "empty";
    if (saysMore) {
      if (typeof next !== "string") return next;
      throw notWhole(
        `Page ${this.pages} has ${quoteField(path, valueAt(page.envelope, path))}, but ${ENDINGS[next]}`,
        "Check `paging`.",
      );
    }
    if (numbered === undefined) return next;
    // A short page is no sign of the end: an API may cap a page below what was asked for.
    if (page.rows > 0)
      return this.rows === this.total || (this.hasAllStated && this.pages === this.statedPages) ? "total" : next;
    // A filter may leave nothing of one page.
    return this.paging.page !== undefined && this.pages < this.statedPages ? next : "empty";
  }

  /** APIs state the total on every page, on the first alone or on the last alone. Past the end, some state 0. */
  private noteTotal(page: Page): void {
    const { total: path, totalHeader } = this.paging;
    const stated = String(path ? valueAt(page.envelope, path) : totalHeader && page.answer.headers.get(totalHeader));
    this.isTotalOpen ||= Boolean(path) && valueAt(page.envelope, String(path).replace(/[^.]*$/, "relation")) === "gte";
    if (this.isTotalOpen || !/^\d+$/.test(stated) || (page.rows === 0 && this.total !== undefined)) return;
    if (this.total !== undefined && this.total !== Number(stated))
      throw new Shifted(`The stated total changed from ${this.total} to ${stated} between pages`);
    this.total = Number(stated);
  }

  private get statedPages(): number {
    return Math.max(0, ...[...this.counts.values()].filter(({ of }) => of === "pages").map(({ count }) => count));
  }

  private get hasAllStated(): boolean {
    return [...this.counts.values()].some(({ of, isOfAll, count }) => of === "rows" && isOfAll && count === this.rows);
  }

  private end(ending: Ending, page: Page, signs: Signs): void {
    const { options, output } = this.task;
    const where = this.paging.total || this.paging.totalHeader;
    // An API that leaves out an empty list leaves out a count of 0 too.
    if (where !== undefined && this.total === undefined && !this.isTotalOpen && !(page.isBare && this.rows === 0))
      throw failure(
        "paging",
        `The answer states no number of rows at "${where}".`,
        "Check `paging.total`. Nothing was saved.",
      );
    if (this.total !== undefined && this.total !== this.rows)
      throw new Shifted(`The API states ${plural(this.total, "row")}, and its pages held ${formatCount(this.rows)}`);
    if (options.paging !== false) {
      this.refuseSignsOfMore(ending, page, signs);
      // `paging.total` may name a page's own count.
      const isBorneOut = this.total !== undefined && !signs.ofMore.some(({ is }) => is === "pointer");
      if (isBorneOut) this.refuseOwnCount();
      else if (this.paging.total !== false) this.refuseLargerCount(ending);
      if (ending === "onePage") this.refuseFullPage(page, signs);
      if (ending === "noPointer" && this.pages === 1 && !isBorneOut && !this.hasAllStated && !signs.saysNoMore)
        this.shorter = withSmallerLimit(this.base, page.rows);
      if (page.isBare && this.promise !== undefined && this.total === undefined && options.failOn === undefined)
        raiseDoubt(
          this.task.step.options.silence,
          "next-page",
          `Page ${this.pages - 1} has ${this.promise}, and page ${this.pages} has no list of rows, so the interval may not be whole.`,
          "Nothing was saved. If that is how the API ends",
        );
    }
    this.endsBare =
      page.isBare &&
      this.pages > 1 &&
      ending !== "flag" &&
      this.total === undefined &&
      !this.hasAllStated &&
      this.numbered() === undefined;
    const more = this.flagPath;
    if (
      page.isBare &&
      this.pages > 1 &&
      more !== undefined &&
      ending !== "flag" &&
      (this.total ?? options.failOn) === undefined
    )
      throw notWhole(
        `Page ${this.pages} has neither a list of rows nor a ${this.paging.last !== undefined} "${more}", which may be how the API fails`,
        "If that is how it ends, list the fields that report its errors in `failOn`.",
      );
    if (options.paging)
      output.log(`${plural(this.rows, "row")} on ${plural(this.pages, "page")}. Paging ended as ${ENDINGS[ending]}.`);
  }

  /** An answer that is just as long as its limit was most likely cut there. */
  private refuseFullPage(page: Page, signs: Signs): void {
    if (this.hasAllStated || this.statedPages === 1 || signs.tellsOfEnd) return;
    const { url, body = "" } = this.base;
    const query = [...url.searchParams].map(([name, value]) => `${name}=${value}`).join(" ");
    const limit = limitReachedBy(page, `${query} ${body}`, this.task.step.reading?.rowsPath);
    if (limit !== undefined)
      throw notWhole(
        `The answer has just as many rows as ${limit} allows`,
        "Set `paging`, or `paging: false` if one page is all that is wanted.",
      );
  }

  /** A first page's own count is always reached, so another figure has the last word. */
  private refuseOwnCount(): void {
    const { total } = this.paging;
    if (this.pages > 1 || !total || this.counts.get(total)?.isOfAll || /filter/i.test(total)) return;
    const larger = [...this.counts.values()].find(({ count, of, isOfAll, mayBeSum }) =>
      of === "pages" ? count > 1 : isOfAll && count > this.rows && !(mayBeSum && this.rows % 5 !== 0),
    );
    if (larger !== undefined)
      raiseDoubt(
        this.task.step.options.silence,
        "next-page",
        `The answer has ${larger.text}, so "${total}" may count only its first page.`,
        "Nothing was saved. Check `paging.total`. If it does count all the rows",
      );
  }

  private refuseLargerCount(ending: Ending): void {
    const isSum = (count: number): boolean =>
      [...this.sums].some(([field, sum]) =>
        [sum, ...(/cents/i.test(field) ? [sum / 100] : [])].some((each) => Math.abs(each - count) < 0.005),
      );
    const pages = ending === "empty" ? Math.max(1, this.pages - 1) : this.pages;
    const larger = [...this.counts.values()].find(({ count, of, mayBeSum }) =>
      of === "pages" ? count > pages : count > this.rows && !(mayBeSum && isSum(count)),
    );
    if (larger === undefined) return;
    const came = larger.of === "pages" ? plural(pages, "page") : plural(this.rows, "row");
    throw new Shifted(
      `The answer has ${larger.text}, and ${came} came`,
      `${ending === "onePage" ? "Set" : "Check"} \`paging\`. If that is no count of the ${larger.of}, set \`total: false\` in \`paging\`.`,
    );
  }

  private refuseSignsOfMore(ending: Ending, page: Page, signs: Signs): void {
    const { paging, base } = this;
    const path = paging.next ?? paging.cursor;
    // After these endings, a pointer has been followed, or is known to lead to nothing.
    const isFollowed = ending === "samePointer" || ending === "flag" || ending === "zero" || ending === "total";
    // An empty page may point to the very offset that it was asked for by.
    const offset =
      paging.offset !== undefined && ending === "empty" ? String((paging.firstOffset ?? 0) + this.rows) : undefined;
    const isUnpaged = ending === "onePage" || (ending === "noPointer" && !this.hasSeenPointer);
    const isEcho = (value: unknown): boolean =>
      [...base.url.searchParams.values()].includes(String(value)) ||
      base.body?.includes(JSON.stringify(String(value))) === true;
    const found = signs.ofMore
      .filter(({ is, value }) => {
        if (is === "token") return isUnpaged && page.rows > 0 && !this.hasAllStated && !isEcho(value);
        return is === "flag" || !(isFollowed || String(value) === offset);
      })
      .map(({ text }) => text)
      .join(" and ");
    if (found === "") return;
    if (ending === "onePage") {
      const hint = "Nothing was saved. Set `paging`, or `paging: false` if one page is all that is wanted.";
      throw failure("paging", `The answer has ${found}, so it is only the first page.`, hint);
    }
    raiseDoubt(
      this.task.step.options.silence,
      "next-page",
      `Paging ended at page ${this.pages}, as ${ENDINGS[ending]}, but that page has ${found}, so the interval is not whole.`,
      `Nothing was saved. ${path !== undefined && !this.hasSeenPointer ? `No answer has "${path}". Check \`paging\`.` : "Have `paging` go by that."} If it is no sign of a next page`,
    );
  }
}
