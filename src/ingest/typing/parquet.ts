import { groupBy } from "../../collections.ts";
import { asValueFault, INTERVAL_FIELD, refuseValue } from "../../drivers/duckdb/codecs.ts";
import { type Duck, pathList } from "../../drivers/duckdb/duck.ts";
import { DaybookError, failure, messageOf } from "../../errors.ts";
import { refuseReservedName, sqlTypeOf, typeNamed } from "../../project/columns.ts";
import { raiseDoubt, type Silence } from "../../project/doubts.ts";
import type { FileReading } from "../../project/step.ts";
import type { Scratch } from "../../scratch.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed, INSTANT_TYPE, uniteColumns } from "../../sql/columns.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import { widen } from "../../sql/types.ts";
import type { Prepared } from "../prepare.ts";
import { castExactly, type Typed } from "./convert.ts";
import { defineNumberFunctions } from "./numbers.ts";
import { AMBIGUOUS_REASON, FILE, instantIn, isRepeatedTime, LINE, SHOWN_TWICE } from "./sql.ts";
import { copyAsBytes, decimalText, type WideDecimal } from "./wide-decimals.ts";

export interface Numbered extends Prepared {
  /** Its place among the files of a batch. */
  readonly number: number;
}

/** Files with the same columns, read together. */
export interface ParquetGroup {
  readonly files: readonly Numbered[];
  readonly columns: readonly Column[];
  /** SQL for their rows, with FILE and LINE. */
  readonly from: string;
}

/** SQL that turns a reader's `file_index` into the file's number. */
export function numberOf(files: readonly Numbered[]): string {
  const numbers = files.map((file) => file.number).join(", ");
  return files.length === 1 ? `${numbers}::bigint` : `([${numbers}]::bigint[])[file_index::bigint + 1]`;
}

function scan(files: readonly Numbered[]): string {
  // A folder named like received_date=… must not add a column that `history` would lack.
  return `read_parquet(${pathList(files.map((file) => file.path))}, hive_partitioning = false)`;
}

/** DuckDB names the path that it was given, which may be a temporary copy. */
export function parquetFault(error: unknown, files: readonly Numbered[]): unknown {
  const text = messageOf(error).split("\n")[0] ?? "";
  if (asValueFault(error) instanceof DaybookError) return asValueFault(error);
  const file = files.find(({ path }) => text.includes(path)) ?? files[0];
  if (/only supported|unsupported|not implemented/i.test(text))
    return failure(
      "bad_file",
      `${file?.name}: It is written in a way that DuckDB cannot read (${text}).`,
      "Have it written with its writer's default encodings.",
    );
  if (!/parquet|thrift|magic bytes|TProtocol|snappy|zstd|decompress/i.test(text)) return error;
  return failure(
    "bad_file",
    `${file?.name}: It is a cut or corrupt Parquet file (${text.replaceAll(file?.path ?? "", "it")}).`,
    "Replace it with a whole copy.",
  );
}

async function wideDecimalsIn(duck: Duck, file: Numbered, columns: readonly Column[]): Promise<WideDecimal[]> {
  if (!columns.some(({ type }) => type.includes("DOUBLE"))) return [];
  return duck.rows<WideDecimal>(
    `select name, precision, scale from parquet_schema(${pathList([file.path])}) where precision > 38`,
  );
}

/** A group's files with each wide decimal as bytes, and the SQL that reads those as text. Only a declared type can hold one. */
async function exposeDecimals(
  duck: Duck,
  group: readonly Numbered[],
  wide: readonly WideDecimal[],
  isDeclared: boolean,
  scratch: Scratch,
): Promise<[Numbered[], [string, string][]]> {
  const [first] = wide;
  if (first === undefined) return [[...group], []];
  if (!isDeclared) {
    const message = `${group[0]?.name}: The column "${first.name}" is decimal(${first.precision},${first.scale}), and a warehouse's decimal has at most 38 digits.`;
    throw failure(
      "inexact_value",
      message,
      "Declare it in `columns`, as a decimal that holds its values, or as text or double.",
    );
  }
  duck.defineFunction("_daybook_decimal", decimalText);
  const copies = group.map((file) => ({ ...file, path: scratch.path(".parquet") }));
  for (const [at, { path }] of copies.entries()) await copyAsBytes(group[at]?.path ?? "", path, wide);
  return [copies, wide.map(({ name, scale }) => [name, `_daybook_decimal('${scale} ' || hex(${quoteName(name)}))`])];
}

/** A mirror's older copies have the types that it had then. */
function retyped(
  duck: Duck,
  stored: readonly Column[],
  { types, timezone }: FileReading,
  decoded: [string, string][],
): [string, string][] {
  return stored.flatMap(({ name, type }): [string, string][] => {
    const asked = typeNamed(types, name);
    if (asked === undefined || sqlTypeOf(asked) === type) return [];
    defineNumberFunctions(duck);
    const at = decoded.findIndex(([each]) => each === name);
    const text = `(${at < 0 ? quoteName(name) : decoded.splice(at, 1)[0]?.[1]})::varchar`;
    const unfit = refuseValue(name, text, `which does not fit the type ${asked}. Give it another in \`columns\`.`);
    return [[name, `case when ${text} is not null then coalesce(${castExactly(text, asked, timezone)}, ${unfit}) end`]];
  });
}

export async function groupParquet(
  duck: Duck,
  files: readonly Numbered[],
  reading: FileReading,
  scratch: Scratch,
): Promise<ParquetGroup[]> {
  const schemas =
    files.length < 2
      ? []
      : await duck.rows<{ path: string; schema: string }>(
          `select file_name as path, list([name, type, converted_type, logical_type, duckdb_type, num_children::varchar] order by column_id)::varchar as schema
           from parquet_schema(${pathList(files.map((file) => file.path))}) group by 1`,
        );
  const schemaOf = new Map(schemas.map(({ path, schema }) => [path, schema]));
  const groups: ParquetGroup[] = [];
  for (const same of groupBy(files, (file) => schemaOf.get(file.path) ?? file.path).values()) {
    const stored = await duck.describe(`select * from ${scan(same.slice(0, 1))}`);
    const wide = await wideDecimalsIn(duck, same[0] as Numbered, stored);
    const isDeclared =
      reading.columns !== undefined && wide.every(({ name }) => columnNamed(stored, name)?.type === "DOUBLE");
    const [group, decoded] = await exposeDecimals(duck, same, wide, isDeclared, scratch);
    for (const { name } of stored.filter(({ type }) => type === `STRUCT(${INTERVAL_FIELD} VARCHAR)`))
      decoded.push([name, `${quoteName(name)}.${INTERVAL_FIELD}::interval`]);
    decoded.push(...retyped(duck, stored, reading, decoded));
    const all =
      decoded.length === 0
        ? "*"
        : `* replace (${decoded.map(([name, sql]) => `${sql} as ${quoteName(name)}`).join(", ")})`;
    const columns =
      decoded.length === 0 ? stored : await duck.describe(`select ${all} from ${scan(group.slice(0, 1))}`);
    const hasOwnIndex = columnNamed(columns, "file_index") !== undefined;
    const line = columnNamed(columns, "file_row_number") === undefined ? "file_row_number + 1" : "null::bigint";
    for (const some of hasOwnIndex ? group.map((file) => [file]) : [group]) {
      groups.push({
        files: some,
        columns,
        from: `(select ${all}, ${numberOf(some)} as ${FILE}, ${line} as ${LINE} from ${scan(some)})`,
      });
    }
  }
  return groups;
}

function storedAs(column: Column, zone: string): { type: string; sql: string } {
  const value = quoteName(column.name);
  if (!/^TIMESTAMP[A-Z_]*( WITH TIME ZONE)?$/.test(column.type) || column.type === INSTANT_TYPE)
    return { type: column.type, sql: value };
  const wall = column.type.includes("_NS") ? `make_timestamp(epoch_ns(${value}) // 1000)` : `${value}::timestamp`;
  return { type: INSTANT_TYPE, sql: instantIn(/TZ|ZONE/.test(column.type) ? "UTC" : zone, wall) };
}

/** Parquet files with no declared columns: their own columns, united by name. */
export function uniteParquet(
  groups: readonly ParquetGroup[],
  { timezone: zone = "UTC", rejects }: FileReading,
  silence: Silence,
): Typed {
  // A column of nothing but NULL has no type to give.
  const typedOf = (group: ParquetGroup): Column[] => group.columns.filter((column) => column.type !== '"NULL"');
  const stored = groups.map((group) =>
    typedOf(group).map((column) => ({
      name: column.name,
      type: storedAs(column, zone).type,
      file: group.files[0]?.name,
    })),
  );
  const united = uniteColumns(stored, (same) => {
    const all = stored.flat().filter((column) => same.includes(column));
    const [first] = all;
    const other = all.find(({ type }) => widen([type, first?.type ?? ""]) === undefined) ?? all.at(-1);
    return failure(
      "type_conflict",
      `The column "${first?.name}" is ${first?.type} in ${first?.file}, and ${other?.type} in ${other?.file}.`,
      "Declare its type in `columns`.",
    );
  });
  const firstOf = (whens: readonly string[]): string =>
    whens.length === 0 ? "null::varchar" : `case ${whens.join(" ")} end`;
  const selects = groups.map((group) => {
    const columns = typedOf(group);
    const lost: string[] = [];
    const repeated: string[] = [];
    const list = columns.map((column) => {
      refuseReservedName(column.name);
      const { type, sql } = storedAs(column, zone);
      const wide = columnNamed(united, column.name)?.type;
      if (sql !== quoteName(column.name) && zone !== "UTC")
        lost.push(`when ${quoteName(column.name)} is not null and ${sql} is null then ${quoteText(column.name)}`);
      if (/^TIMESTAMP(_\w?S)?$/.test(column.type) && zone !== "UTC" && !silence?.includes("repeated-hour"))
        repeated.push(`when ${isRepeatedTime(zone, `(${sql})`)} then ${quoteText(column.name)}`);
      return `${wide === type ? sql : `cast(${sql} as ${wide})`} as ${quoteName(column.name)}`;
    });
    const original = `to_json(struct_pack(${columns.map(({ name }) => quoteName(name)).join(", ")})) as _daybook_original`;
    return `select ${[...list, FILE, LINE, ...(rejects ? [original] : [])].join(", ")}, ${firstOf(lost)} as _daybook_skipped, ${firstOf(repeated)} as _daybook_repeated from ${group.from}`;
  });
  return {
    from: `(${selects.join(" union all by name ")})`,
    columns: united.map(({ name, type }) => ({ name, type, sql: quoteName(name) })),
    problems:
      zone === "UTC"
        ? []
        : [
            `when _daybook_skipped is not null then 'column "' || _daybook_skipped || '" has a time that the clocks skipped. Check the step''s \`timezone\`.'`,
            `when _daybook_repeated is not null then ${quoteText(`${AMBIGUOUS_REASON}column "`)} || _daybook_repeated || ${quoteText(`" has a time ${SHOWN_TWICE}`)}`,
          ],
    original: "_daybook_original",
    padded: [],
  };
}

/** A warehouse's timestamps hold microseconds, and nobody has declared that these may be cut to fit. */
export async function refuseNanoseconds(duck: Duck, groups: readonly ParquetGroup[], silence: Silence): Promise<void> {
  for (const { columns, from, files } of groups) {
    for (const { name } of columns.filter(({ type }) => /^TIMESTAMP\w*_NS$/.test(type))) {
      const [found] = await duck.rows<{ file: number }>(
        `select ${FILE} as file from ${from} where epoch_ns(${quoteName(name)}) % 1000 <> 0 limit 1`,
      );
      if (found === undefined) continue;
      raiseDoubt(
        silence,
        "nanoseconds",
        `${files.find(({ number }) => number === found.file)?.name}: The column "${name}" has nanoseconds, and a warehouse keeps microseconds.`,
        "To keep them, declare it as text in `columns`. To cut them",
      );
    }
  }
}
