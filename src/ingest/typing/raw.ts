import { chunks, groupBy } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { failure, messageOf } from "../../errors.ts";
import type { PlainValue } from "../../ledger/connection.ts";
import { isNumeric } from "../../project/columns.ts";
import { type DeclaredColumn, type FileReading, holdsFileName } from "../../project/step.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { listSome } from "../../text.ts";
import { inFile, type Preparation } from "../prepare.ts";
import type { Remark } from "../remarks.ts";
import { SPACES } from "../spellings.ts";
import { type JsonSink, readJsonRows } from "../text/json.ts";
import { type Layout, LayoutFinder } from "../text/layout.ts";
import { checkNames } from "../text/renames.ts";
import type { TextRow } from "../text/row.ts";
import { readRows } from "../text/rows.ts";
import type { LeftOut } from "../text/sorter.ts";
import { faultOfCell, nativeOf } from "../workbook/cells.ts";
import { mergeCheck } from "../workbook/merges.ts";
import { clean, cleanSql } from "./clean.ts";
import { groupParquet, type Numbered, numberOf, type ParquetGroup } from "./parquet.ts";
import { plainRowCount, plainRows } from "./plain-csv.ts";
import { FAULT, FILE, LINE, perFile } from "./sql.ts";
import type { RawRows } from "./survey.ts";
import { FILES_AT_ONCE } from "./tidy.ts";

const TABLE = "_daybook_raw";

/** SQL for a column that `from` finds inside a Parquet struct. */
function nestedField(column: DeclaredColumn, { columns }: ParquetGroup, reading: FileReading): string {
  const isRoot = (name: string | undefined): boolean =>
    columns.some((each) => each.name === name && each.type.startsWith("STRUCT"));
  const [root = "", ...keys] = column.from.map((path) => path.split(".")).find(([name]) => isRoot(name)) ?? [];
  if (keys.length === 0) return "null";
  const path = quoteText(`/${keys.join("/")}`);
  return cleanSql(
    `${column.type === "json" ? "json_extract" : "json_extract_string"}(to_json(${quoteName(root)}), ${path})::varchar`,
    column,
    reading,
    false,
  );
}

/** Gathers the declared columns of a batch of files, as text, in one table. */
export class RawLoader {
  readonly undeclared: Set<string> = new Set();
  /** By the file's number, for those that were read row by row. */
  readonly leftOut: Map<number, LeftOut> = new Map();
  /** By the file's number, for those that DuckDB read: how many rows their bytes hold. */
  readonly counted: Map<number, number> = new Map();
  readonly remarks: Remark[] = [];
  private readonly duck: Duck;
  private readonly work: Preparation;
  private readonly finder: LayoutFinder;
  private readonly columns: readonly DeclaredColumn[];
  private hasNatives = false;

  constructor(duck: Duck, work: Preparation) {
    this.duck = duck;
    this.work = work;
    this.finder = new LayoutFinder(work.reading);
    this.columns = work.reading.columns ?? [];
  }

  /** The files in `numbered` get line numbers, at the cost of a slower reader. */
  async load(files: readonly Numbered[], numbered: ReadonlySet<number>): Promise<RawRows> {
    const { reading, scratch } = this.work;
    this.hasNatives = files.some(
      ({ kind }) => kind === "sheet" || (kind.startsWith("json") && this.columns.some(isNumeric)),
    );
    const list = (this.hasNatives ? ["c", "n"] : ["c"]).flatMap((prefix) =>
      this.columns.map((_, at) => `${prefix}${at} varchar`),
    );
    await this.duck.run(
      `create or replace temp table ${TABLE} (${FILE} bigint, ${LINE} bigint, ${FAULT} varchar, ${list.join(", ")})`,
    );
    const layouts = new Map<Numbered, Layout>();
    for (const file of files)
      if (file.kind === "csv" || file.kind === "sheet")
        layouts.set(file, await inFile(file, () => this.finder.find(file)));
    const plain = [...layouts].flatMap(([file, layout]) => {
      const rows = numbered.has(file.number) ? undefined : plainRowCount(file, layout, reading);
      return rows === undefined ? [] : { ...file, layout, rows };
    });
    for (const [layout, group] of groupBy(plain, (file) => file.layout))
      for (const own of chunks(group, FILES_AT_ONCE))
        if (await this.loadQuickly(own, layout)) for (const { number, rows } of own) this.counted.set(number, rows);
    const parquet = files.filter((file) => file.kind === "parquet");
    for (const group of await groupParquet(this.duck, parquet, reading, scratch)) await this.loadParquet(group);
    const rest = files.filter((file) => file.kind !== "parquet" && !this.counted.has(file.number));
    if (rest.length > 0) await this.loadByRow(rest, layouts);

    const name = perFile(files.map((file) => quoteText(file.name)));
    const named = this.columns.flatMap((column, at) => (holdsFileName(column) ? `c${at} = ${name}` : []));
    if (named.length > 0) await this.duck.run(`update ${TABLE} set ${named.join(", ")}`);
    return {
      table: TABLE,
      semicolonFiles: [...layouts].filter(([, { separator }]) => separator === ";").map(([file]) => file.number),
      parquetFiles: parquet.map((file) => file.number),
      hasNatives: this.hasNatives,
    };
  }

  static async drop(duck: Duck): Promise<void> {
    await duck.run(`drop table if exists ${TABLE}`);
  }

  private async positionsIn(file: Numbered, names: readonly string[]): Promise<readonly number[]> {
    const match = await inFile(file, async () => {
      const found = this.finder.matcher.match(names);
      checkNames(this.finder.matcher, names, this.work.silence);
      return found;
    });
    for (const name of match.undeclared) this.undeclared.add(name);
    return match.positions;
  }

  private noteUnnamed(at: number): void {
    this.undeclared.add(`column ${at + 1}, which has values and no name`);
  }

  private insert(place: string, values: readonly string[], from: string): Promise<number> {
    const natives = this.hasNatives ? this.columns.map(() => "null") : [];
    return this.duck.run(
      `insert into ${TABLE} select ${place}, null, ${[...values, ...natives].join(", ")} from ${from}`,
    );
  }

  /** Has DuckDB read well-formed files. Says whether it could. */
  private async loadQuickly(files: readonly Numbered[], layout: Layout): Promise<boolean> {
    const { reading } = this.work;
    const { names } = layout.header;
    const positions = await this.positionsIn(files[0] as Numbered, names);
    const values = this.columns.map((column, at) =>
      positions[at] === -1 ? "null" : cleanSql(`f${positions[at]}`, column, reading, true),
    );
    const rows = plainRows(files, layout, reading);
    try {
      await this.insert(`${numberOf(files)}, null`, values, rows);
    } catch (error) {
      if (/^Invalid Input Error/.test(messageOf(error))) return false;
      throw error;
    }
    const unnamed = [...names.keys()].filter((at) => names[at] === "");
    if (unnamed.length === 0) return true;
    const filled = `trim(concat(${unnamed.map((at) => `f${at}`).join(", ")}), ${quoteText(SPACES)}) <> ''`;
    const sample = await this.duck.rows<Record<string, string | null>>(
      `select ${unnamed.map((at) => `f${at}`).join(", ")} from ${rows} and ${filled} limit 100`,
    );
    for (const at of unnamed) if (sample.some((row) => row[`f${at}`]?.trim())) this.noteUnnamed(at);
    return true;
  }

  private async loadParquet(group: ParquetGroup): Promise<void> {
    const { reading } = this.work;
    const positions = await this.positionsIn(
      group.files[0] as Numbered,
      group.columns.map(({ name }) => name),
    );
    const values = this.columns.map((column, at) => {
      const own = group.columns[positions[at] as number];
      if (own === undefined) return nestedField(column, group, reading);
      const isText = own.type === "VARCHAR";
      const name = quoteName(own.name);
      // Older writers leave text unmarked, as bytes.
      const text =
        own.type === "BLOB"
          ? `coalesce(try(decode(${name})), ${name}::varchar)`
          : `${column.type === "json" && !isText ? `to_json(${name})` : name}::varchar`;
      const spelt =
        !isText && isNumeric(column) && reading.decimal === "," ? `replace(${text}, '.', ',')` : `(${text})`;
      return cleanSql(spelt, column, reading, false);
    });
    await this.insert(`${FILE}, ${LINE}`, values, group.from);
  }

  private async loadByRow(files: readonly Numbered[], layouts: ReadonlyMap<Numbered, Layout>): Promise<void> {
    await this.duck.append(["temp", "main", TABLE], async (add) => {
      for (const file of files) {
        const layout = layouts.get(file);
        await (layout === undefined ? this.loadJson(file, add) : this.loadLines(file, layout, add));
      }
    });
  }

  private async loadJson(file: Numbered, add: (row: readonly PlainValue[]) => void): Promise<void> {
    const { columns, work } = this;
    const take: JsonSink = (values, areNative, line, fault) => {
      const texts = columns.map((column, at) => clean(values[at], column, work.reading, false));
      const natives = this.hasNatives ? texts.map((text, at) => (areNative[at] ? text : null)) : [];
      add([file.number, line, fault ?? null, ...texts.map((text, at) => (areNative[at] ? null : text)), ...natives]);
    };
    for (const name of await inFile(file, () => readJsonRows(file, this.finder.matcher, work, take)))
      this.undeclared.add(name);
  }

  private async loadLines(file: Numbered, layout: Layout, add: (row: readonly PlainValue[]) => void): Promise<void> {
    const { columns, work } = this;
    const { names } = layout.header;
    const positions = await this.positionsIn(file, names);
    await inFile(file, () => this.checkOtherSheets(file, layout));
    const checkMerges = mergeCheck(file.merges ?? [], positions, work.silence);
    const take = (row: TextRow): void => {
      const { line, fields, cells } = row;
      checkMerges(row);
      for (let at = 0; at < fields.length; at++) if (!names[at] && fields[at]?.trim()) this.noteUnnamed(at);
      const texts = columns.map((column, at) => clean(fields[positions[at] as number], column, work.reading, true));
      const own = this.hasNatives ? positions.map((at) => cells?.[at]) : [];
      const columnAt = (at: number): DeclaredColumn => columns[at] as DeclaredColumn;
      const fault = own.map((cell, at) => texts[at] && faultOfCell(cell, columnAt(at))).find(Boolean) ?? null;
      const natives = own.map((cell, at) => (texts[at] && nativeOf(cell, columnAt(at))) ?? null);
      add([file.number, line, fault, ...texts.map((text, at) => (natives[at] ? null : text)), ...natives]);
    };
    this.leftOut.set(file.number, await inFile(file, () => readRows(file, layout, work, take)));
  }

  private async checkOtherSheets({ name, sheet, otherSheets = [] }: Numbered, layout: Layout): Promise<void> {
    for (const other of otherSheets)
      if (await this.finder.mayGoOnIn(other, layout))
        throw failure(
          "bad_file",
          `Its sheet "${other.sheet}" may have rows of the same table as its first, "${sheet}".`,
          "Name the one to load in `sheet`, or give a glob that matches them all.",
        );
    const names = listSome(otherSheets.map((other) => `"${other.sheet}"`));
    if (otherSheets.length > 0 && this.remarks.length === 0)
      this.remarks.push({
        topic: "sheets",
        text: `${name}: Only its sheet "${sheet}" has the declared columns, and not ${names}.`,
      });
  }
}
