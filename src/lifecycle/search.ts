// Looks for identifiers in text, files and tables, after an erasure.

import { createWriteStream, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { cached } from "../collections.ts";
import { parquetAsText } from "../drivers/embedded.ts";
import { chunksOf, GrowthLimit, gunzip } from "../ingest/bytes.ts";
import { probe } from "../ingest/probe.ts";
import { markedEncoding } from "../ingest/text/encoding.ts";
import { withMembers } from "../ingest/zip.ts";
import { readingOf } from "../project/columns.ts";
import { Scratch } from "../scratch.ts";
import type { Column } from "../sql/column.ts";
import { quoteName } from "../sql/text.ts";
import type { Connection } from "../warehouses/warehouse.ts";

/** Shorter text, and a number, may stand anywhere by chance. */
const SHORTEST = 4;
const WORDS = /[\p{L}\p{N}]+/gu;
const [GOES_ON, CAME_BEFORE] = [/^([\p{L}\p{N}_@]|[.+-][\p{L}\p{N}])/u, /([\p{L}\p{N}_]|[\p{L}\p{N}][.+-])$/u];

function isSearchable(value: string): boolean {
  return value.length >= SHORTEST && !/^-?[\d.]+$/.test(value);
}

/** As it stands in CSV, in JSON, in JSON that is all ASCII, and in a URL. */
function spellingsOf(value: string): string[] {
  const json = JSON.stringify(value).slice(1, -1);
  const ascii = json.replace(/[^ -~]/g, (char) => `\\u${char.charCodeAt(0).toString(16).padStart(4, "0")}`);
  return [value, value.replaceAll('"', '""'), json, ascii, json.replaceAll("/", "\\/"), encodeURIComponent(value)];
}

/** Finds any of many identifiers in one pass, in any letter case, where it is not a part of a longer one. */
export class Search {
  private readonly spellings = new Set<string>();
  /** By a spelling's first word: how far into it that begins, and how long it is. */
  private readonly shapes = new Map<string, Map<string, readonly [offset: number, length: number]>>();
  private longest = 0;

  /** `isLoose` takes in those that may stand somewhere by chance. */
  constructor(values: readonly string[], isLoose: boolean = false) {
    for (const value of values.filter((each) => /[\p{L}\p{N}]/u.test(each) && (isLoose || isSearchable(each))))
      for (const spelling of spellingsOf(value).map((each) => each.toLowerCase())) {
        const [{ 0: word, index }] = [...spelling.matchAll(WORDS)] as [RegExpExecArray];
        cached(this.shapes, word, () => new Map()).set(`${index} ${spelling.length}`, [index, spelling.length]);
        this.spellings.add(spelling);
        this.longest = Math.max(this.longest, spelling.length);
      }
  }

  get isEmpty(): boolean {
    return this.spellings.size === 0;
  }

  /** It passes over any that begins outside `from` and `to`. */
  isIn(given: string, from: number = 0, to: number = Number.POSITIVE_INFINITY): boolean {
    const text = given.toLowerCase().replace(/\\[nrt]/g, "  ");
    for (const { 0: word, index } of text.matchAll(WORDS))
      for (const [offset, length] of this.shapes.get(word)?.values() ?? []) {
        const [start, end] = [index - offset, index - offset + length];
        if (start < from || start >= to || !this.spellings.has(text.slice(start, end))) continue;
        if (!CAME_BEFORE.test(text.slice(Math.max(0, start - 2), start)) && !GOES_ON.test(text.slice(end, end + 2)))
          return true;
      }
    return false;
  }

  /** It is unpacked first, if it is packed. */
  async isInFile(path: string, scratch: Scratch): Promise<boolean> {
    const { kind, start } = await probe({ name: "", path }, readingOf({}), undefined);
    const plain = scratch.path();
    if (kind === "gzip") await gunzip(path, plain, new GrowthLimit(statSync(path).size), undefined);
    else if (kind === "parquet") await parquetAsText(path, plain);
    else if (kind === "zip")
      await withMembers(path, async (members) => {
        for (const member of members) await pipeline(member.read(), createWriteStream(plain, { flags: "a" }));
      });
    else return this.isInText(path, markedEncoding(start) ?? "utf-8");
    return this.isInText(plain, "utf-8");
  }

  async isInTable(connection: Connection, table: string, columns: readonly Column[]): Promise<boolean> {
    return Scratch.during(async (scratch) => {
      const path = scratch.path(".csv");
      const list = columns.map(({ name }, at) => `cast(${quoteName(name)} as varchar) as c${at}`);
      await connection.files.write(`select ${list.join(", ")} from ${table}`, path, { format: "csv", zone: "UTC" });
      return this.isInText(path, "utf-8");
    });
  }

  private async isInText(path: string, encoding: string): Promise<boolean> {
    const decoder = new TextDecoder(encoding);
    const margin = this.longest + 2;
    let [text, from] = ["", 0];
    for await (const chunk of chunksOf(path)) {
      text += decoder.decode(chunk, { stream: true });
      if (text.length <= 2 * margin) continue;
      if (this.isIn(text, from, text.length - margin)) return true;
      [text, from] = [text.slice(-margin - 2), 2];
    }
    return this.isIn(text, from);
  }
}

export interface Traces {
  /** The places that have one of the identifiers. */
  readonly left: string[];
  /** Those that could not be redone, and may have other values of the people. */
  readonly unsure: string[];
}
