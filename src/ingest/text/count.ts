// Counts a text file's records from its bytes. It shares no code with the readers, which must each agree with it.

import { LIMITS } from "../limits.ts";
import { SEPARATORS, SPACES } from "../spellings.ts";

/** How many of a file's last records are kept. */
export const TAIL_RECORDS = 20;

/** Text of this size stays in the processor's cache, and is scanned twice as fast as a megabyte. */
const PIECE_BYTES = 64 * 1024;

/** Such a line may stand anywhere. */
export const SUBTOTAL: RegExp = /sub[- ]?total/i;

export interface RecordCount {
  /** Those that are not blank. Each line after a quote that is never closed is one. */
  readonly records: number;
  /** The one that it was counted by. Empty for JSON, whose records are its lines. */
  readonly separator: string;
  /**
   * It can be read in one way only. All lines end alike, each quote of a CSV file stands at a field's edge or within its
   * text, and each line of JSON is an object.
   */
  readonly isRegular: boolean;
  readonly endsInQuotes: boolean;
  readonly hasMultilineFields: boolean;
  /** Of the records whose last field is empty: how many have each number of fields. DuckDB takes an empty field too many. */
  readonly openWidths: ReadonlyMap<number, number>;
  /** Its first two records, its first subtotal and its last few, where totals and footnotes stand. */
  readonly edges: readonly string[];
}

/** Whether a reader found the records that the bytes hold. */
export function agrees(counted: number | undefined, read: number): boolean {
  return counted === read;
}

/** Text as the counter sees it, with one character for each byte. */
const asBytes = (text: string): string => Buffer.from(text).toString("latin1");

const literal = (text: string): string =>
  asBytes(text).replace(/./gs, (byte) => `\\x${byte.charCodeAt(0).toString(16).padStart(2, "0")}`);

const blankPatterns = new Map<string, RegExp>();

function blankRecord(separator: string, hasQuotes: boolean): RegExp {
  const spaces = (all: string): string => `(?:${[...all].map(literal).join("|")})*`;
  const round = spaces(SPACES.replace(separator, ""));
  const field = hasQuotes ? `${round}(?:"${spaces(SPACES)}"${round})?` : round;
  return new RegExp(`^${field}${separator === "" ? "" : `(?:${literal(separator)}${field})*`}$`);
}

/** The commonest separator in the first line that has any. A file whose header shows another is counted again. */
export function likelySeparator(head: string): string {
  const line = /^.*[,;\t|].*/m.exec(head.replace(/"[^"\n]*"/g, ""))?.[0] ?? "";
  return SEPARATORS.toSorted((a, b) => line.split(b).length - line.split(a).length)[0] as string;
}

export class RecordCounter {
  private readonly separator: string;
  private readonly mark: string;
  private readonly hasQuotes: boolean;
  private readonly blank: RegExp;
  private readonly quoted: RegExp;
  private readonly first: string[] = [];
  private readonly last: string[] = [];
  private readonly openWidths = new Map<number, number>();
  private kept = 0;
  private records = 0;
  private isRegular = true;
  private hasMultilineFields = false;
  private endsInReturn: boolean | undefined;
  /** The start of a record that goes on in the next chunk. Absent before the first. */
  private rest: string | undefined;
  private endsInQuotes = false;
  /** Where the next quote stands in the text at hand, or -1. */
  private quote = -1;

  constructor(separator: string, hasQuotes: boolean) {
    const key = `${hasQuotes} ${separator}`;
    if (!blankPatterns.has(key)) blankPatterns.set(key, blankRecord(separator, hasQuotes));
    this.separator = separator;
    this.mark = asBytes(separator);
    this.hasQuotes = hasQuotes;
    this.quoted = new RegExp(`(^|${literal(separator)})(?:"[^"]*")+`, "g");
    this.blank = blankPatterns.get(key) as RegExp;
  }

  see(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; ) {
      // A long record is scanned again with each piece, so the pieces grow with it.
      const bytes = chunk.toString("latin1", at, at + Math.max(PIECE_BYTES, this.rest?.length ?? 0));
      at += bytes.length;
      this.scan(this.rest === undefined ? bytes.replace(/^\xef\xbb\xbf/, "") : this.rest + bytes);
      if ((this.rest as string).length > LIMITS.rowBytes) this.giveUpRest();
    }
  }

  finish(): RecordCount {
    if (this.rest) this.scan(`${this.rest}${this.endsInReturn && !this.rest.endsWith("\r") ? "\r" : ""}\n`);
    if (this.rest) this.giveUpRest();
    const { records, separator, isRegular, endsInQuotes, hasMultilineFields, openWidths } = this;
    const oldest = this.kept % TAIL_RECORDS;
    const edges = [...this.first, ...this.last.slice(oldest), ...this.last.slice(0, oldest)].map((record) =>
      Buffer.from(record, "latin1").toString(),
    );
    return {
      records,
      separator,
      isRegular,
      endsInQuotes,
      hasMultilineFields,
      openWidths,
      edges: separator === "" ? [] : edges,
    };
  }

  /** What is left is no whole record, so its lines are all that can be counted. */
  private giveUpRest(): void {
    const lines = (this.rest as string).split("\n");
    this.rest = (lines.length > 1 && lines.pop()) || "";
    this.records += lines.filter((line) => line.trim() !== "").length;
    this.endsInQuotes ||= lines.length > 1 || lines[0]?.includes('"') === true;
    this.isRegular = false;
  }

  private scan(text: string): void {
    this.quote = this.hasQuotes ? text.indexOf('"') : -1;
    let start = 0;
    let nextReturn = text.indexOf("\r");
    const maySubtotal =
      this.first.length < 3 && (text.includes("otal") || text.includes("OTAL")) && SUBTOTAL.test(text);
    for (let end = this.endOfRecord(text, start); end >= 0; end = this.endOfRecord(text, start)) {
      const hasReturn = nextReturn >= 0 && nextReturn < end;
      const endsInReturn = hasReturn && text.charCodeAt(end - 1) === 13;
      this.endsInReturn ??= endsInReturn;
      if (this.endsInReturn !== endsInReturn) this.isRegular = false;
      if (hasReturn) {
        if (nextReturn < end - 1) this.checkReturns(text.slice(start, end - 1));
        nextReturn = text.indexOf("\r", end);
      }
      this.count(text.slice(start, end), maySubtotal);
      start = end + 1;
    }
    this.rest = text.slice(start);
  }

  /** A carriage return outside quotes ends a line for some readers, and not for others. */
  private checkReturns(record: string): void {
    const isQuoted = (field: string, at: number, all: string[]): boolean =>
      at % 2 === 1 && !field.startsWith(this.mark) && (all[at - 1] === "" || all[at - 1]?.endsWith(this.mark) === true);
    const parts = this.hasQuotes ? record.replaceAll('""', "").split('"') : [record];
    if (parts.some((part, at) => part.includes("\r") && !isQuoted(part, at, parts))) this.isRegular = false;
    else this.hasMultilineFields = true;
  }

  /** Where the line end that ends a record stands, or -1 if it is not in `text`. */
  private endOfRecord(text: string, start: number): number {
    let end = text.indexOf("\n", start);
    while (this.quote >= 0 && this.quote < end) {
      let at = this.quote;
      if (this.beginsField(text, start, at)) {
        at = text.indexOf('"', at + 1);
        while (at >= 0 && text.charCodeAt(at + 1) === 34) at = text.indexOf('"', at + 2);
        if (at < 0) return -1;
        if (at > end) {
          end = text.indexOf("\n", at);
          if (end < 0) return -1;
          this.hasMultilineFields = true;
        }
        const endsRecord = at + 1 === end || (at + 2 === end && text.charCodeAt(at + 1) === 13);
        if (!endsRecord && !text.startsWith(this.mark, at + 1)) this.isRegular = false;
      } else if (this.isPadded(text, start, at)) this.isRegular = false;
      this.quote = text.indexOf('"', at + 1);
    }
    return end;
  }

  private beginsField(text: string, start: number, at: number): boolean {
    return at === start || text.endsWith(this.mark, at);
  }

  /** Whether what stands before a quote in its field may all be spaces. Readers differ on whether it then opens the field. */
  private isPadded(text: string, start: number, quote: number): boolean {
    for (let at = quote; !this.beginsField(text, start, at); at--) {
      const byte = text.charCodeAt(at - 1);
      if (byte > 32 && byte < 127) return false;
    }
    return true;
  }

  private noteWidth(record: string): void {
    let end = record.length - Number(record.charCodeAt(record.length - 1) === 13);
    if (record.charCodeAt(end - 1) === 34 && record.charCodeAt(end - 2) === 34) end -= 2;
    if (record.charCodeAt(end - 1) !== this.mark.charCodeAt(this.mark.length - 1)) return;
    const bare = this.hasQuotes && record.includes('"') ? record.replace(this.quoted, "$1") : record;
    let width = 1;
    for (let at = bare.indexOf(this.mark); at >= 0; at = bare.indexOf(this.mark, at + 1)) width++;
    this.openWidths.set(width, (this.openWidths.get(width) ?? 0) + 1);
  }

  private count(record: string, maySubtotal: boolean): void {
    const byte = record.charCodeAt(0);
    const isSurelyFilled = byte > 47 && byte < 123 && byte !== this.mark.charCodeAt(0);
    if (!isSurelyFilled && this.blank.test(record)) return;
    if (this.mark === "" && !(byte === 123 && record.trimEnd().endsWith("}"))) this.isRegular = false;
    if (this.mark !== "") this.noteWidth(record);
    if (this.first.length < 2) this.first.push(record);
    else {
      if (maySubtotal && this.first.length < 3 && SUBTOTAL.test(record)) this.first.push(record);
      this.last[this.kept++ % TAIL_RECORDS] = record;
    }
    this.records++;
  }
}
