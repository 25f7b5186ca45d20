import { chunks } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { isNumeric, isTime, sqlTypeOf } from "../../project/columns.ts";
import type { Silence } from "../../project/doubts.ts";
import type { ColumnType } from "../../project/options.ts";
import type { DeclaredColumn, FileReading } from "../../project/step.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { Preparation } from "../prepare.ts";
import { castNumber, defineNumberFunctions, mayBeGrouped, plainNumber, ROUNDED_CODE } from "./numbers.ts";
import { AMBIGUOUS, AMBIGUOUS_REASON, FAULT, FILE, inFiles, isRepeatedTime, matches, SHOWN_TWICE } from "./sql.ts";
import { COLUMNS_AT_ONCE, conventions, isLooseTime, type Padded, type RawRows, survey } from "./survey.ts";
import { castByFormats, castTime, plainTime, timeParts } from "./times.ts";

/** Typed rows as SQL. `from` also has FILE and LINE. */
export interface Typed {
  readonly from: string;
  /** The typed columns, under their names. */
  readonly columns: readonly { readonly name: string; readonly type: string; readonly sql: string }[];
  /** `when … then '<reason>'` for each way in which a row can fail. */
  readonly problems: readonly string[];
  /** The row as it was in the file, as JSON. */
  readonly original: string;
  readonly padded: readonly Padded[];
}

const TRUE_WORDS = "true t yes y 1 on wahr ja vrai oui".split(" ");
const FALSE_WORDS = "false f no n 0 off falsch nein faux non".split(" ");

function cast(value: string, column: DeclaredColumn, zone: string): string {
  if (column.type === "text") return value;
  if (column.type === "json") return `case when json_valid(${value}) then ${value}::json end`;
  if (isNumeric(column)) return castNumber(value, column.type);
  if (column.type === "boolean") {
    const among = (words: string[]): string => `lower(${value}) in (${words.map(quoteText).join(", ")})`;
    return `case when ${among(TRUE_WORDS)} then true when ${among(FALSE_WORDS)} then false end`;
  }
  return column.formats.length > 0 ? castByFormats(value, column, zone) : castTime(value, column, zone);
}

/** SQL for plainly spelt text as a type, which is NULL unless that holds it exactly. It needs `defineNumberFunctions`. */
export function castExactly(value: string, type: ColumnType, zone: string = "UTC"): string {
  return cast(value, { name: "", type, from: [], formats: [], optional: false }, zone);
}

function mayRepeat({ type }: DeclaredColumn, zone: string, silence: Silence): boolean {
  return type === "timestamp" && zone !== "UTC" && !silence?.includes("repeated-hour");
}

/** No zone that moves its clocks has this one's offset, so a time that carries no zone is another instant in it. */
const FAR_ZONE = "Etc/GMT+12";

/** `isRepeated` is SQL for whether the value may be either of two instants. */
function problemsOf(
  column: DeclaredColumn,
  at: number,
  given: string,
  isUntidy: boolean,
  isRepeated: string | undefined,
): string[] {
  if (column.type === "text") return [];
  const say = (prefix: string, rest: string): string =>
    `${quoteText(`${prefix}column "${column.name}" holds "`)} || left(${given}, 80) || ${quoteText(`", ${rest}`)}`;
  const twoWays = isNumeric(column)
    ? 'whose mark may be decimal or may group thousands. Set decimal: "." or decimal: "," on the step.'
    : 'which may be day first or month first. Give the column formats: ["%d/%m/%Y"] or ["%m/%d/%Y"], with the time if it has one.';
  const fixes: Record<string, string> = {
    date: " Give its pattern in the column's `formats`; a value with a time of day needs the type timestamp.",
    timestamp: column.formats.includes("epoch_ms")
      ? ' If it counts seconds, put "epoch_s" in the column\'s `formats`.'
      : " Give its pattern in the column's `formats`. A time that the clocks skipped needs another `timezone`.",
  };
  const fix = column.formats.some((format) => format.includes("%Z"))
    ? ' %Z takes UTC, GMT and names such as Europe/London. An abbreviation has many meanings: write it into `formats`, as in "%H:%M BST", and set `timezone`.'
    : fixes[column.type];
  const rounded =
    "which is how a spreadsheet shortens a long number, so its last digits are lost. Have that column saved as text.";
  const unfit = `which does not fit the type ${column.type}.${fix ?? ""}`;
  return [
    ...(isUntidy ? [`when p${at} = ${AMBIGUOUS} then ${say(AMBIGUOUS_REASON, twoWays)}`] : []),
    ...(isRepeated ? [`when ${isRepeated} then ${say(AMBIGUOUS_REASON, SHOWN_TWICE)}`] : []),
    ...(isNumeric(column) ? [`when v${at} is null and ${matches(given, ROUNDED_CODE)} then ${say("", rounded)}`] : []),
    `when v${at} is null and ${given} is not null then ${say("", unfit)}`,
  ];
}

type Numbered = readonly [at: number, column: DeclaredColumn];

const sliceTable = (index: number): string => `_daybook_slice_${index}`;

/** Converts a wide table some columns at a time, each into a table with the same rows in the same order. */
async function inSlices(
  duck: Duck,
  raw: RawRows,
  all: readonly Numbered[],
  convertSome: (from: string, some: readonly Numbered[]) => Pick<Typed, "from" | "problems">,
): Promise<Pick<Typed, "from" | "problems">> {
  const slices = chunks(all, COLUMNS_AT_ONCE);
  for (const [index, some] of slices.entries()) {
    const texts = some.flatMap(([at]) => (raw.hasNatives ? [`c${at}`, `n${at}`] : `c${at}`));
    const { from, problems } = convertSome(
      `(select ${FILE}, rowid as place, ${texts.join(", ")} from ${raw.table})`,
      some,
    );
    const problem = problems.length === 0 ? "null::varchar" : `case ${problems.join(" ")} end`;
    await duck.run(
      `create or replace temp table ${sliceTable(index)} as select ${some.map(([at]) => `v${at}`).join(", ")}, ${problem} as problem${index} from ${from} order by place`,
    );
  }
  return {
    from: [raw.table, ...slices.map((_, index) => sliceTable(index))].join(" positional join "),
    problems: slices.map((_, index) => `when problem${index} is not null then problem${index}`),
  };
}

export async function dropSlices(duck: Duck, { columns = [] }: FileReading): Promise<void> {
  const slices = columns.length > COLUMNS_AT_ONCE ? chunks(columns, COLUMNS_AT_ONCE) : [];
  for (const index of slices.keys()) await duck.run(`drop table if exists ${sliceTable(index)}`);
}

/** The same for text in which every value is plainly spelt. Any other fails the statement with "Invalid Input". */
export function convertTidy(duck: Duck, from: string, { reading, silence }: Preparation, textZone: string): Typed {
  const zone = reading.timezone ?? textZone;
  const columns = reading.columns ?? [];
  defineNumberFunctions(duck);
  // The text of a plain integer is what the integer prints as, which is quicker to test than any pattern.
  const isInteger = ({ type }: DeclaredColumn): boolean => type === "integer" || type === "bigint";
  const values = columns.map(
    (column, at) =>
      `${isInteger(column) ? `try_cast(c${at} as ${column.type})` : cast(`c${at}`, column, zone)} as v${at}`,
  );
  const doubts = columns.flatMap((column, at) => {
    if (column.type === "text") return [];
    if (isInteger(column)) return `v${at}::varchar is distinct from c${at}`;
    const isGrouped = reading.decimal ? "false" : mayBeGrouped(`c${at}`, column.type);
    return `(v${at} is null and c${at} is not null or ${mayRepeat(column, zone, silence) ? isRepeatedTime(zone, `v${at}`) : isGrouped})`;
  });
  return {
    from: `(select *, ${values.join(", ")} from ${from})`,
    columns: columns.map((column, at) => ({ name: column.name, type: sqlTypeOf(column.type), sql: `v${at}` })),
    problems: doubts.length === 0 ? [] : [`when ${doubts.join(" or ")} then error('a value is in doubt')::varchar`],
    original: "null::json",
    padded: [],
  };
}

/** Turns text into the declared types, so that no value is rounded, cut or shifted without a reason being given. */
export async function convert(
  duck: Duck,
  raw: RawRows,
  { reading, silence }: Preparation,
  textZone: string,
): Promise<Typed> {
  const columns = reading.columns ?? [];
  const { untidy, padded } = await survey(duck, raw, reading);
  defineNumberFunctions(duck);
  const { marks, orders } = await conventions(duck, raw, reading, [...untidy]);
  const layer = (from: string, extra: string[]): string =>
    extra.length === 0 ? from : `(select *, ${extra.join(", ")} from ${from})`;
  const [zone, parquetZone] = [reading.timezone ?? textZone, reading.timezone ?? "UTC"];
  const hasNative = (column: DeclaredColumn): boolean => raw.hasNatives && (isNumeric(column) || isTime(column));
  const given = (column: DeclaredColumn, at: number): string =>
    hasNative(column) ? `coalesce(c${at}, n${at})` : `c${at}`;
  const typedSql = (column: DeclaredColumn, at: number, zone: string, parquetZone: string): string => {
    const value = untidy.has(at) ? `p${at}` : `c${at}`;
    const differs = column.type === "timestamp" && zone !== parquetZone && raw.parquetFiles.length > 0;
    const own = cast(value, column, zone);
    const spelt = differs
      ? `case when ${inFiles(raw.parquetFiles)} then ${cast(value, column, parquetZone)} else ${own} end`
      : own;
    if (!hasNative(column)) return spelt;
    return `case when n${at} is null then ${spelt} else ${cast(`n${at}`, { ...column, formats: [] }, zone)} end`;
  };
  const isRepeated = (column: DeclaredColumn, at: number): string | undefined =>
    mayRepeat(column, zone, silence)
      ? `case when ${isRepeatedTime(zone, `v${at}`)} then v${at} <> ${typedSql(column, at, FAR_ZONE, parquetZone === zone ? FAR_ZONE : parquetZone)} end`
      : undefined;
  /** Adds v0, v1… for some of the columns. */
  const converted = (from: string, some: readonly Numbered[]): Pick<Typed, "from" | "problems"> => {
    const loose = some.filter(([at]) => untidy.has(at));
    const cut = layer(
      from,
      loose.flatMap(([at, column]) => (isLooseTime(column) ? `${timeParts(`c${at}`)} as t${at}` : [])),
    );
    const plain = layer(
      cut,
      loose.map(
        ([at, column]) =>
          `${isLooseTime(column) ? plainTime(`c${at}`, `t${at}`, orders(at)) : plainNumber(`c${at}`, marks(at), column.type)} as p${at}`,
      ),
    );
    return {
      from: layer(
        plain,
        some.map(([at, column]) => `${typedSql(column, at, zone, parquetZone)} as v${at}`),
      ),
      problems: some.flatMap(([at, column]) =>
        problemsOf(column, at, given(column, at), untidy.has(at), isRepeated(column, at)),
      ),
    };
  };
  const all = [...columns.entries()];
  const { from, problems } =
    all.length > COLUMNS_AT_ONCE ? await inSlices(duck, raw, all, converted) : converted(raw.table, all);
  return {
    from,
    padded,
    columns: columns.map((column, at) => ({ name: column.name, type: sqlTypeOf(column.type), sql: `v${at}` })),
    problems: [`when ${FAULT} is not null then ${FAULT}`, ...problems],
    original: `to_json(struct_pack(${columns.map((column, at) => `${quoteName(column.name)} := ${given(column, at)}`).join(", ")}))`,
  };
}
