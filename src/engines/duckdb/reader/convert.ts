import { sum } from "../../../collections.ts";
import { PLAIN_NUMBER, PLAIN_TIME } from "../../../files/spellings.ts";
import { isNumeric, isTime, sqlTypeOf } from "../../../project/columns.ts";
import type { DeclaredColumn, FileReading } from "../../../project/step.ts";
import { quoteName, quoteText } from "../../../sql/text.ts";
import type { Duck } from "../duck.ts";
import { castNumber, defineNumberFunctions, type Marks, markEvidence, plainNumber, ROUNDED_CODE } from "./numbers.ts";
import { AMBIGUOUS, FAULT, FILE, inFiles, matches } from "./sql.ts";
import { castByFormats, castTime, type Orders, orderEvidence, plainTime, timeParts } from "./times.ts";

/** A table of text, with the columns FILE, LINE, FAULT, and c0, c1… for the declared ones. */
export interface RawRows {
  readonly table: string;
  /** Files that are separated by semicolons, as they are where the decimal mark is a comma. */
  readonly semicolonFiles: readonly number[];
  readonly parquetFiles: readonly number[];
  /** It also has n0, n1…, which hold a workbook's own numbers and dates in place of c0, c1…, plainly spelt. */
  readonly hasNatives: boolean;
}

/** Typed rows as SQL. `from` also has FILE and LINE. */
export interface Typed {
  readonly from: string;
  /** The typed columns, under their names. */
  readonly columns: readonly { readonly name: string; readonly type: string; readonly sql: string }[];
  /** `when … then '<reason>'` for each way in which a row can fail. */
  readonly problems: readonly string[];
  /** The row as it was in the file, as JSON. */
  readonly original: string;
  /** Integer columns in which a value has a leading zero, each with one such value. */
  readonly padded: readonly { readonly name: string; readonly value: string }[];
}

/** Starts the reason for a value that could be read two ways, which no `badRows` may pass over. */
export const AMBIGUOUS_REASON = "ambiguous: ";

const TRUE_WORDS = "true t yes y 1 on wahr ja vrai oui".split(" ");
const FALSE_WORDS = "false f no n 0 off falsch nein faux non".split(" ");

function isLooseTime(column: DeclaredColumn): boolean {
  return isTime(column) && column.formats.length === 0;
}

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

/** One look at every value. Only the `untidy` columns, which hold anything but plain spellings, pay for the rest. */
async function survey(
  duck: Duck,
  raw: RawRows,
  reading: FileReading,
): Promise<{ untidy: Set<number>; padded: Typed["padded"] }> {
  const columns = reading.columns ?? [];
  const tests = columns.flatMap((column, at) => {
    if (isLooseTime(column)) return `bool_and(${matches(`c${at}`, PLAIN_TIME)}) as c${at}`;
    if (!isNumeric(column)) return [];
    // Text that begins with "00" to "09" sorts between these two.
    const padded = `max(case when c${at} >= '00' and c${at} < '0:' then c${at} end) as z${at}`;
    return [`bool_and(${matches(`c${at}`, PLAIN_NUMBER)}) as c${at}`, ...(/int/.test(column.type) ? [padded] : [])];
  });
  const [found = {}] =
    tests.length === 0
      ? []
      : await duck.rows<Record<string, boolean | string | null>>(`select ${tests.join(", ")} from ${raw.table}`);
  const isUntidy = (at: number): boolean => found[`c${at}`] === false;
  const marksMatter =
    reading.decimal === "," ||
    raw.semicolonFiles.length > 0 ||
    columns.some((column, at) => isNumeric(column) && isUntidy(at));
  return {
    untidy: new Set(columns.flatMap((column, at) => ((isNumeric(column) ? marksMatter : isUntidy(at)) ? at : []))),
    padded: columns.flatMap(({ name }, at) =>
      /^\d+$/.test(String(found[`z${at}`])) ? { name, value: String(found[`z${at}`]) } : [],
    ),
  };
}

/** What each file's own values prove. No file's evidence counts for another, so grouping cannot change a result. */
async function conventions(
  duck: Duck,
  raw: RawRows,
  reading: FileReading,
  untidy: number[],
): Promise<{ marks: Marks; orders: (at: number) => Orders }> {
  const numeric = untidy.filter((at) => isNumeric(reading.columns?.[at] as DeclaredColumn));
  const tests = untidy.flatMap((at) =>
    Object.entries(numeric.includes(at) ? markEvidence(`c${at}`) : orderEvidence(`c${at}`)).map(
      ([name, sql]) => `${sql} as "${name}${at}"`,
    ),
  );
  type Evidence = { file: number } & Record<string, number | boolean | null>;
  const files =
    untidy.length === 0
      ? []
      : await duck.rows<Evidence>(`select ${FILE} as file, ${tests.join(", ")} from ${raw.table} group by 1`);
  const where = (holds: (file: Evidence) => unknown): number[] => files.filter(holds).map(({ file }) => file);
  const count = (file: Evidence, name: string): number => sum(numeric, (at) => Number(file[`${name}${at}`]));
  const isSemicolon = (file: Evidence): boolean => raw.semicolonFiles.includes(file.file);
  const points = (file: Evidence): number =>
    count(file, "point") + (isSemicolon(file) ? 0 : count(file, "likelyPoint"));
  const isMixed = (file: Evidence): boolean => points(file) > 0 && count(file, "comma") > 0;
  const marks: Marks =
    reading.decimal === undefined
      ? {
          comma: where((file) => count(file, "comma") > points(file)),
          unsureOfComma: where((file) => isMixed(file) || points(file) + count(file, "comma") === 0),
          unsureOfPoint: where(
            (file) => isMixed(file) || (isSemicolon(file) && points(file) + count(file, "comma") === 0),
          ),
        }
      : { comma: where(() => reading.decimal === ","), unsureOfComma: [], unsureOfPoint: [] };
  const orders = (at: number): Orders => ({
    dayFirst: where((file) => file[`dayFirst${at}`] && !file[`monthFirst${at}`]),
    monthFirst: where((file) => file[`monthFirst${at}`] && !file[`dayFirst${at}`]),
  });
  return { marks, orders };
}

function problemsOf(column: DeclaredColumn, at: number, given: string, isUntidy: boolean): string[] {
  if (column.type === "text") return [];
  const say = (prefix: string, rest: string): string =>
    `${quoteText(`${prefix}column "${column.name}" holds "`)} || left(${given}, 80) || ${quoteText(`", ${rest}`)}`;
  const twoWays = isNumeric(column)
    ? 'whose mark may be decimal or may group thousands. Set decimal: "." or decimal: "," on the step.'
    : 'which may be day first or month first. Give the column formats: ["%d/%m/%Y"] or ["%m/%d/%Y"], with the time if it has one.';
  const fixes: Record<string, string> = {
    date: " Give its pattern in the column's `formats`; a value with a time of day needs the type timestamp.",
    timestamp: " Give its pattern in the column's `formats`. A time that the clocks skipped needs another `timezone`.",
  };
  const fix = column.formats.some((format) => format.includes("%Z"))
    ? ' %Z takes UTC, GMT and names such as Europe/London. An abbreviation has many meanings: write it into `formats`, as in "%H:%M BST", and set `timezone`.'
    : fixes[column.type];
  const rounded =
    "which is how a spreadsheet shortens a long number, so its last digits are lost. Have that column saved as text.";
  const unfit = `which does not fit the type ${column.type}.${fix ?? ""}`;
  return [
    ...(isUntidy ? [`when p${at} = ${AMBIGUOUS} then ${say(AMBIGUOUS_REASON, twoWays)}`] : []),
    ...(["integer", "bigint"].includes(column.type)
      ? [`when v${at} is null and ${matches(given, ROUNDED_CODE)} then ${say("", rounded)}`]
      : []),
    `when v${at} is null and ${given} is not null then ${say("", unfit)}`,
  ];
}

/** Turns text into the declared types, so that no value is rounded, cut or shifted without a reason being given. */
export async function convert(duck: Duck, raw: RawRows, reading: FileReading, textZone: string): Promise<Typed> {
  const columns = reading.columns ?? [];
  const { untidy, padded } = await survey(duck, raw, reading);
  defineNumberFunctions(duck);
  const { marks, orders } = await conventions(duck, raw, reading, [...untidy]);
  const layer = (from: string, extra: string[]): string =>
    extra.length === 0 ? from : `(select *, ${extra.join(", ")} from ${from})`;
  const times = [...untidy].filter((at) => isLooseTime(columns[at] as DeclaredColumn));
  const cut = layer(
    raw.table,
    times.map((at) => `${timeParts(`c${at}`)} as t${at}`),
  );
  const plain = layer(
    cut,
    [...untidy].map(
      (at) =>
        `${times.includes(at) ? plainTime(`c${at}`, `t${at}`, orders(at)) : plainNumber(`c${at}`, marks)} as p${at}`,
    ),
  );
  const [zone, parquetZone] = [reading.timezone ?? textZone, reading.timezone ?? "UTC"];
  const hasNative = (column: DeclaredColumn): boolean => raw.hasNatives && (isNumeric(column) || isTime(column));
  const given = (column: DeclaredColumn, at: number): string =>
    hasNative(column) ? `coalesce(c${at}, n${at})` : `c${at}`;
  const typed = columns.map((column, at) => {
    const value = untidy.has(at) ? `p${at}` : `c${at}`;
    const differs = column.type === "timestamp" && zone !== parquetZone && raw.parquetFiles.length > 0;
    const own = cast(value, column, zone);
    const spelt = differs
      ? `case when ${inFiles(raw.parquetFiles)} then ${cast(value, column, parquetZone)} else ${own} end`
      : own;
    if (!hasNative(column)) return `${spelt} as v${at}`;
    return `case when n${at} is null then ${spelt} else ${cast(`n${at}`, { ...column, formats: [] }, zone)} end as v${at}`;
  });
  return {
    from: layer(plain, typed),
    padded,
    columns: columns.map((column, at) => ({ name: column.name, type: sqlTypeOf(column.type), sql: `v${at}` })),
    problems: [
      `when ${FAULT} is not null then ${FAULT}`,
      ...columns.flatMap((column, at) => problemsOf(column, at, given(column, at), untidy.has(at))),
    ],
    original: `to_json(struct_pack(${columns.map((column, at) => `${quoteName(column.name)} := ${given(column, at)}`).join(", ")}))`,
  };
}
