// The temporary table of typed rows, in which each row that does not fit has its reason.

import { sum } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { failure } from "../../errors.ts";
import type { FoundFile } from "../../project/source.ts";
import { demandTimeColumn } from "../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../../sql/text.ts";
import { shapeOfType } from "../../sql/types.ts";
import { plural } from "../../text.ts";
import { type Interval, OPENING_MS } from "../../time/interval.ts";
import type { ErasingStep, FileReader, StagedFiles } from "../staged-files.ts";
import type { Typed } from "./convert.ts";
import type { Numbered } from "./parquet.ts";
import { AMBIGUOUS_REASON, FILE, LINE, PROBLEM, perFile } from "./sql.ts";

export const TABLE = "_daybook_read";

export type StagedStep = ErasingStep & Omit<FileReader, "duck" | "dialect">;

export interface Placed extends Numbered {
  readonly interval: Interval;
  /** The file that it is, or is a member of. */
  readonly source: FoundFile;
}

export interface FileCount {
  readonly file: number;
  readonly rows: number;
  readonly bad: number;
  readonly ambiguous: number;
}

function boundOf(files: readonly Placed[], bound: keyof Interval): string {
  return `make_timestamptz(1000 * (${perFile(files.map((file) => String(file.interval[bound])))})::bigint)`;
}

function outsideInterval(step: StagedStep, typed: Typed, files: readonly Placed[]): string[] {
  if (step.time === undefined) return [];
  const complaint = `${files[0]?.name}: It has no date or timestamp "${step.time}", which \`time\` names.`;
  const column = demandTimeColumn(typed.columns, step.time, "bad_file", complaint);
  const instant =
    column.type === "DATE" ? `timezone(${quoteText(step.grid.zone.name)}, ${column.sql}::timestamp)` : column.sql;
  const isInside = `${instant} >= ${boundOf(files, "startMs")} and ${instant} < ${boundOf(files, "endMs")}`;
  const say = `${quoteText(`column "${column.name}" holds `)} || coalesce(${column.sql}::varchar, 'no value')`;
  const where = files.every((file) => file.interval.startMs === OPENING_MS)
    ? "not before `start`"
    : "outside the interval";
  return [
    `when (${isInside}) is not true then ${say} || ${quoteText(`, which is ${where}. Check \`timezone\`, or that \`time\` is the column that the files are cut by.`)}`,
  ];
}

/** A NUL as JSON spells it. Backslashes before it come in pairs, or it is only text that looks like one. */
const ESCAPED_NUL = String.raw`'((?:^|[^\\])(?:\\\\)*)\\u0000'`;

function holdingNul({ columns }: Typed): string[] {
  return columns.flatMap(({ name, type, sql }) => {
    const isJson = type === "JSON" || shapeOfType(type).is !== "scalar";
    if (!isJson && type !== "VARCHAR") return [];
    const test = isJson ? `regexp_matches(to_json(${sql})::varchar, ${ESCAPED_NUL})` : `contains(${sql}, chr(0))`;
    return `when ${test} then ${quoteText(`column "${name}" holds a NUL character, which PostgreSQL cannot store.`)}`;
  });
}

export async function fill(duck: Duck, step: StagedStep, typed: Typed, files: readonly Placed[]): Promise<FileCount[]> {
  const problems = [
    ...typed.problems,
    ...(step.refusesNul ? holdingNul(typed) : []),
    ...outsideInterval(step, typed, files),
  ];
  const original = step.refusesNul ? `replace(${typed.original}, '\\u0000', '\\ufffd')::json` : typed.original;
  const problem = problems.length === 0 ? "null::varchar" : `case ${problems.join(" ")} end`;
  await duck.run(
    `create or replace temp table ${TABLE} as
     select ${typed.columns.map((column) => `${column.sql} as ${quoteName(column.name)}`).join(", ")}, ${FILE}, ${PROBLEM},
       case when ${PROBLEM} is not null then ${LINE} end as ${LINE}
       ${step.reading?.rejects ? `, case when ${PROBLEM} is not null then ${original} end as _daybook_row` : ""}
     from (select *, ${problem} as ${PROBLEM} from ${typed.from})`,
  );
  return countByFile(duck);
}

export function countByFile(duck: Duck): Promise<FileCount[]> {
  return duck.rows<FileCount>(
    `select ${FILE} as file, count(*) as rows, count(${PROBLEM}) as bad,
       count(*) filter (starts_with(${PROBLEM}, ${quoteText(AMBIGUOUS_REASON)})) as ambiguous
     from ${TABLE} group by 1`,
  );
}

export async function badRowsFault(
  duck: Duck,
  files: readonly Placed[],
  counts: readonly FileCount[],
  onlyAmbiguous: boolean,
): Promise<Error> {
  const samples = await duck.rows<{ file: number; line: number | null; problem: string }>(
    `select ${FILE} as file, ${LINE} as line, ${PROBLEM} as problem from ${TABLE}
     where ${onlyAmbiguous ? `starts_with(${PROBLEM}, ${quoteText(AMBIGUOUS_REASON)})` : `${PROBLEM} is not null`} order by 1, 2 limit 1`,
  );
  const { file: number = 0, line, problem = "" } = samples[0] ?? {};
  const file = files[number];
  const others = sum(counts, (count) => count.bad) - 1;
  const isAmbiguous = problem.startsWith(AMBIGUOUS_REASON);
  return failure(
    isAmbiguous ? "ambiguous_value" : "bad_rows",
    `${file?.name}, ${file?.kind === "parquet" ? "row" : "line"} ${line}: ${problem.replace(AMBIGUOUS_REASON, "")}` +
      (others > 0 ? ` ${plural(others, "more row fails", "more rows fail")} too.` : ""),
    isAmbiguous
      ? undefined
      : 'Fix the file or the column, list words for "no value" in `nulls`, or set badRows: "reject" to set such rows aside.',
  );
}

export function selectsOf(
  typed: Typed,
  files: readonly Placed[],
): Pick<StagedFiles, "columns" | "rows" | "rowsWithFile" | "rejects"> {
  const interval = `${boundOf(files, "startMs")} as ${INTERVAL_COLUMN}`;
  const name = perFile(files.map((file) => quoteText(file.name)));
  const good = (extra: string): string =>
    `select ${typed.columns.map((column) => quoteName(column.name)).join(", ")}, ${interval}${extra} from ${TABLE} where ${PROBLEM} is null`;
  return {
    columns: typed.columns.map(({ name: column, type }) => ({ name: column, type })),
    rows: good(""),
    rowsWithFile: good(`, ${name} as _daybook_name`),
    rejects: `select ${name} as file, ${LINE} as line, ${PROBLEM} as reason, _daybook_row as "row", ${interval} from ${TABLE} where ${PROBLEM} is not null`,
  };
}
