import { groupBy } from "../../../collections.ts";
import { messageOf } from "../../../errors.ts";
import { inFile } from "../../../files/prepare.ts";
import type { Scratch } from "../../../files/scratch.ts";
import { readCsvRows } from "../../../files/text/csv.ts";
import { matchHeader } from "../../../files/text/header.ts";
import { isNumeric, readJsonRows } from "../../../files/text/json.ts";
import { type Layout, LayoutFinder } from "../../../files/text/layout.ts";
import type { DeclaredColumn, FileReading } from "../../../project/step.ts";
import { quoteName, quoteText } from "../../../sql/text.ts";
import { type Duck, pathList } from "../duck.ts";
import type { RawRows } from "./convert.ts";
import { groupParquet, type Numbered, numberOf, type ParquetGroup } from "./parquet.ts";
import { FILE, LINE } from "./sql.ts";

const TABLE = "_daybook_raw";
const SPACES = " \t\u00a0\r\n";
const EDGE_SPACES = new RegExp(`^[${SPACES}]+|(?<![${SPACES}])[${SPACES}]+$`, "g");

/** Gathers the declared columns of a batch of files, as text, in one table. */
export class RawLoader {
  readonly undeclared: Set<string> = new Set();
  private readonly semicolonFiles: number[] = [];
  private readonly columns: readonly DeclaredColumn[];
  parquetGroups: readonly ParquetGroup[] = [];
  private readonly duck: Duck;
  private readonly reading: FileReading;
  private readonly signal: AbortSignal | undefined;

  constructor(duck: Duck, reading: FileReading, signal: AbortSignal | undefined) {
    this.duck = duck;
    this.reading = reading;
    this.columns = reading.columns ?? [];
    this.signal = signal;
  }

  /** The files in `numbered` get line numbers, at the cost of a slower reader. */
  async load(files: readonly Numbered[], numbered: ReadonlySet<number>, scratch: Scratch): Promise<RawRows> {
    const list = this.columns.map((_, at) => `c${at} varchar`).join(", ");
    await this.duck.run(`create or replace temp table ${TABLE} (${FILE} bigint, ${LINE} bigint, ${list})`);
    const finder = new LayoutFinder(this.reading);
    const layouts = new Map<Numbered, Layout>();
    for (const file of files) {
      if (file.kind === "csv") layouts.set(file, await inFile(file, () => finder.find(file)));
      if (layouts.get(file)?.separator === ";") this.semicolonFiles.push(file.number);
    }
    const quick = [...layouts.keys()].filter(
      (file) =>
        layouts.get(file)?.isPlain &&
        this.reading.footer === undefined &&
        !file.hasPaddedQuote &&
        !numbered.has(file.number),
    );
    const loaded = new Set<Numbered>();
    for (const [layout, group] of groupBy(quick, (file) => layouts.get(file) as Layout)) {
      if (await this.loadQuickly(group, layout)) for (const file of group) loaded.add(file);
    }
    const parquet = files.filter((file) => file.kind === "parquet");
    this.parquetGroups = await groupParquet(this.duck, parquet, this.reading, scratch);
    for (const group of this.parquetGroups) await this.loadParquet(group);
    const rest = files.filter((file) => file.kind !== "parquet" && !loaded.has(file));
    if (rest.length > 0) await this.loadByRow(rest, layouts);
    return { table: TABLE, semicolonFiles: this.semicolonFiles, parquetFiles: parquet.map((file) => file.number) };
  }

  static async drop(duck: Duck): Promise<void> {
    await duck.run(`drop table if exists ${TABLE}`);
  }

  private async positionsIn(file: Numbered, names: readonly string[]): Promise<readonly number[]> {
    const match = await inFile(file, async () => matchHeader(this.columns, names));
    for (const name of match.undeclared) this.undeclared.add(name);
    return match.positions;
  }

  // The next two must agree: a file gives the same rows whichever reader takes it.
  private cleanSql(value: string, column: DeclaredColumn, isCsv: boolean): string {
    const trims = column.type !== "text" || (isCsv && !this.reading.keepsSpaces);
    const nulls = [...(column.type !== "text" || isCsv ? [""] : []), ...(this.reading.nulls ?? [])];
    const mayNeedTrim = `${value}[1] <= ' ' or ${value}[-1] <= ' ' or contains(${value}, chr(160))`;
    const trimmed = trims
      ? `case when ${mayNeedTrim} then trim(${value}, ${quoteText(SPACES)}) else ${value} end`
      : value;
    return nulls.length === 1
      ? `nullif(${trimmed}, ${quoteText(nulls[0] as string)})`
      : nulls.length === 0
        ? trimmed
        : `case when ${trimmed} not in (${nulls.map(quoteText).join(", ")}) then ${trimmed} end`;
  }

  private clean(value: string | null | undefined, column: DeclaredColumn, isCsv: boolean): string | null {
    if (value === null || value === undefined) return null;
    const trims = column.type !== "text" || (isCsv && !this.reading.keepsSpaces);
    const text = trims ? value.replace(EDGE_SPACES, "") : value;
    return (text === "" && (isCsv || column.type !== "text")) || this.reading.nulls?.includes(text) ? null : text;
  }

  /** Has DuckDB read well-formed files, as text and with nothing guessed. Says whether it could. */
  private async loadQuickly(files: readonly Numbered[], layout: Layout): Promise<boolean> {
    const positions = await this.positionsIn(files[0] as Numbered, layout.names);
    const fields = layout.names.map((_, at) => `f${at}`);
    const values = this.columns.map((column, at) =>
      positions[at] === -1 ? "null" : this.cleanSql(`f${positions[at]}`, column, true),
    );
    try {
      await this.duck.run(
        `insert into ${TABLE} select ${numberOf(files)}, null, ${values.join(", ")}
         from read_csv(${pathList(files.map((file) => file.path))}, auto_detect = false, header = ${layout.line > 0}, strict_mode = true,
           delim = ${quoteText(layout.separator)}, quote = '"', escape = '"', compression = 'none', hive_partitioning = false,
           columns = {${fields.map((field) => `${field}: 'varchar'`).join(", ")}})
         where case when f0[1] between '!' and '~' then true else trim(concat(${fields.join(", ")}), ${quoteText(SPACES)}) <> '' end`,
      );
      return true;
    } catch (error) {
      if (/^Invalid Input Error/.test(messageOf(error))) return false;
      throw error;
    }
  }

  private async loadParquet(group: ParquetGroup): Promise<void> {
    const positions = await this.positionsIn(
      group.files[0] as Numbered,
      group.columns.map(({ name }) => name),
    );
    const values = this.columns.map((column, at) => {
      const own = group.columns[positions[at] as number];
      if (own === undefined) return "null";
      const isText = own.type === "VARCHAR";
      const text = `${column.type === "json" && !isText ? `to_json(${quoteName(own.name)})` : quoteName(own.name)}::varchar`;
      return this.cleanSql(
        !isText && isNumeric(column) && this.reading.decimal === "," ? `replace(${text}, '.', ',')` : `(${text})`,
        column,
        false,
      );
    });
    await this.duck.run(`insert into ${TABLE} select ${FILE}, ${LINE}, ${values.join(", ")} from ${group.from}`);
  }

  private async loadByRow(files: readonly Numbered[], layouts: ReadonlyMap<Numbered, Layout>): Promise<void> {
    const { columns, reading, signal } = this;
    await this.duck.append(["temp", "main", TABLE], async (add) => {
      for (const file of files) {
        const layout = layouts.get(file);
        const put = (values: readonly (string | null | undefined)[], line: number): void =>
          add([
            file.number,
            line,
            ...columns.map((column, at) => this.clean(values[at], column, layout !== undefined)),
          ]);
        if (layout === undefined) {
          for (const name of await inFile(file, () => readJsonRows(file, reading, signal, put)))
            this.undeclared.add(name);
          continue;
        }
        const positions = await this.positionsIn(file, layout.names);
        const take = (fields: readonly string[], line: number): void =>
          put(
            positions.map((at) => fields[at]),
            line,
          );
        await inFile(file, () =>
          readCsvRows(file, layout, { trim: !reading.keepsSpaces, footer: reading.footer, signal }, take),
        );
      }
    });
  }
}
