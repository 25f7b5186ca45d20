import { groupBy, sum } from "../../../collections.ts";
import { failure, messageOf, present } from "../../../errors.ts";
import { columnsNeeded } from "../../../files/infer.ts";
import type { Preparation } from "../../../files/prepare.ts";
import { confirmUnchanged, prepare } from "../../../files/prepare.ts";
import type { Remark } from "../../../files/remarks.ts";
import { Remarks } from "../../../files/remarks.ts";
import { Scratch } from "../../../files/scratch.ts";
import type { LeftOut } from "../../../files/text/sorter.ts";
import type { FileRecord } from "../../../ledger/records.ts";
import type { FoundFile } from "../../../plan/inputs.ts";
import type { FileReading, Step } from "../../../project/step.ts";
import { columnNamed, demandTimeColumn, INSTANT_TYPE, mixedColumns } from "../../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../../../sql/text.ts";
import { shapeOfType } from "../../../sql/types.ts";
import { clip, plural } from "../../../text.ts";
import { type Interval, OPENING_MS } from "../../../time/interval.ts";
import type { IntervalFiles, LoadedFiles, StagedFiles } from "../../staged-files.ts";
import type { Duck } from "../duck.ts";
import { AMBIGUOUS_REASON, convert, convertTidy, dropSlices, type Typed } from "./convert.ts";
import { asDeliveries } from "./copies.ts";
import {
  columnsWithNanoseconds,
  groupParquet,
  type Numbered,
  type ParquetGroup,
  parquetFault,
  uniteParquet,
} from "./parquet.ts";
import { RawLoader } from "./raw.ts";
import { FILE, LINE, PROBLEM, perFile } from "./sql.ts";
import { COLUMNS_AT_ONCE } from "./survey.ts";
import { tidyRows } from "./tidy.ts";

const TABLE = "_daybook_read";
/** Past this much input, DuckDB is told to spill to disk early, rather than take most of the machine's memory. */
const LARGE_BYTES = 128 * 1024 * 1024;
const LARGE_MEMORY_BYTES = 400e6;

type StagedStep = Step & {
  /** Its rows are for PostgreSQL, whose text cannot hold that character. */
  readonly refusesNul?: boolean;
  /** A statement that fails would then end the transaction, so none is run on the chance that it works. */
  readonly isInTransaction?: boolean;
};

interface Placed extends Numbered {
  readonly interval: Interval;
  /** The file that it is, or is a member of. */
  readonly source: FoundFile;
}

interface FileCount {
  readonly file: number;
  readonly rows: number;
  readonly bad: number;
  readonly ambiguous: number;
  readonly lines: number;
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

async function fill(duck: Duck, step: StagedStep, typed: Typed, files: readonly Placed[]): Promise<FileCount[]> {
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
  return duck.rows<FileCount>(
    `select ${FILE} as file, count(*) as rows, count(${PROBLEM}) as bad, count(${LINE}) as lines,
       count(*) filter (starts_with(${PROBLEM}, ${quoteText(AMBIGUOUS_REASON)})) as ambiguous
     from ${TABLE} group by 1`,
  );
}

async function badRowsFault(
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
      : 'Mend the file or the column, list words for "no value" in `nulls`, or set badRows: "reject" to set such rows aside.',
  );
}

interface Reads {
  readonly typed: Typed;
  readonly counts: readonly FileCount[];
  readonly undeclared: readonly string[];
  readonly truncated: readonly string[];
  readonly leftOut?: ReadonlyMap<number, LeftOut>;
}

/** An interval's columns must be those of its own files, whichever others share its commit. */
function refuseMixedLayouts(files: readonly Placed[], groups: readonly ParquetGroup[]): void {
  const layoutOfFile = new Map(
    groups.flatMap((group) => group.files.map(({ number }) => [number, JSON.stringify(group.columns)])),
  );
  const intervals = [...groupBy(files, (file) => file.interval.startMs).values()];
  const layouts = intervals.map((own) => [...new Set(own.map(({ number }) => layoutOfFile.get(number)))].join());
  if (new Set(layouts).size > 1) throw mixedColumns();
}

/** Most files are written by a program, and are typed in one pass. This gives up at the first line or value that needs a closer look. */
async function readTidy(
  duck: Duck,
  step: StagedStep,
  files: readonly Placed[],
  { reading }: Preparation,
): Promise<Reads | undefined> {
  const rows = step.isInTransaction ? undefined : await tidyRows(files, reading);
  if (rows === undefined) return undefined;
  const typed = convertTidy(duck, rows.from, reading, step.grid.zone.name);
  const counts = await fill(duck, step, typed, files).catch((error: unknown) => {
    if (!/^Invalid Input Error/.test(messageOf(error))) throw error;
  });
  // DuckDB can give no rows at all for a file that has some.
  if (counts?.length !== files.length || counts.some(({ bad }) => bad > 0)) return undefined;
  return { typed, counts, undeclared: rows.undeclared, truncated: [] };
}

async function read(duck: Duck, step: StagedStep, files: readonly Placed[], work: Preparation): Promise<Reads> {
  const { reading, scratch } = work;
  if (reading.columns === undefined) {
    const groups = await groupParquet(duck, files, reading, scratch);
    refuseMixedLayouts(files, groups);
    const typed = uniteParquet(groups, reading);
    return {
      typed,
      counts: await fill(duck, step, typed, files),
      undeclared: [],
      truncated: await columnsWithNanoseconds(duck, groups),
    };
  }
  const tidy = await readTidy(duck, step, files, work);
  if (tidy !== undefined) return tidy;
  for (let numbered = new Set<number>(); ; ) {
    const loader = new RawLoader(duck, work);
    const typed = await convert(duck, await loader.load(files, numbered), reading, step.grid.zone.name);
    const counts = await fill(duck, step, typed, files);
    // DuckDB gives no line numbers, and can give no rows at all for a file that has some.
    const sound = new Set(counts.filter((count) => count.lines === count.bad).map((count) => count.file));
    const doubtful = files.filter(
      (file) => file.kind === "csv" && !sound.has(file.number) && !numbered.has(file.number),
    );
    if (doubtful.length === 0) {
      await RawLoader.drop(duck);
      await dropSlices(duck, reading);
      return {
        typed,
        counts,
        undeclared: [...loader.undeclared],
        leftOut: loader.leftOut,
        truncated: (await columnsWithNanoseconds(duck, loader.parquetGroups)).filter(
          (name) => columnNamed(typed.columns, name)?.type === INSTANT_TYPE,
        ),
      };
    }
    numbered = new Set([...numbered, ...doubtful.map((file) => file.number)]);
  }
}

/** What each interval's files came to. `hashes` has those of the files that were read. */
function loadedOf(
  inputs: readonly IntervalFiles[],
  hashes: ReadonlyMap<FoundFile, string>,
  files: readonly Placed[],
  { counts, leftOut }: Pick<Reads, "counts" | "leftOut">,
): Map<number, LoadedFiles> {
  const byNumber = new Map(counts.map((count) => [count.file, count]));
  const partsOf = groupBy(files, (file) => file.source);
  const total = (parts: readonly Placed[], figure: "rows" | "bad"): number =>
    sum(parts, ({ number }) => byNumber.get(number)?.[figure] ?? 0);
  const logOf = ({ name, number }: Placed): string[] => {
    const kinds = Object.entries(leftOut?.get(number) ?? {}).flatMap(([kind, count]) =>
      count > 0 ? plural(count, kind) : [],
    );
    return kinds.length === 0 ? [] : [`${name}: left out ${kinds.join(", ")}.\n`];
  };
  const recordOf = (file: FoundFile): FileRecord => ({
    name: file.name,
    stamp: file.stamp,
    hash: hashes.get(file) ?? present(file.hash, "a copy's hash"),
    isCopy: file.isCopy,
    isEmpty: (!file.isCopy && total(partsOf.get(file) ?? [], "rows") === 0) || undefined,
  });
  return new Map(
    inputs.map(({ interval, files: found }) => {
      const parts = found.flatMap((file) => partsOf.get(file) ?? []);
      const rejected = total(parts, "bad");
      const log = parts.flatMap(logOf).slice(0, 100).join("") || undefined;
      return [
        interval.startMs,
        {
          rows: total(parts, "rows") - rejected,
          rejected,
          files: found.map(recordOf),
          log,
          isBare: parts.length === 0,
        },
      ];
    }),
  );
}

function remarksOnColumns({ truncated, typed }: Reads): Remark[] {
  return [
    ...truncated.map((name) => ({
      topic: `nanoseconds ${name}`,
      text: `It drops the nanoseconds of "${name}", as a warehouse keeps microseconds.`,
    })),
    ...typed.padded.map(({ name, value }) => ({
      topic: `leading zero ${name}`,
      text: `The column "${name}" is a number, so the leading zero of ${clip(value, 40)} is dropped. If it holds codes, declare it as text.`,
      isOnce: true,
    })),
  ];
}

function selectsOf(
  { typed }: Reads,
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

const NOTHING = { columns: [], rows: "", rowsWithFile: "", rejects: "", undeclared: [], remarks: [] };

async function stage(
  duck: Duck,
  step: StagedStep,
  reading: FileReading,
  inputs: readonly IntervalFiles[],
  signal: AbortSignal | undefined,
): Promise<StagedFiles> {
  return Scratch.during(async (scratch) => {
    const files: Placed[] = [];
    const hashes = new Map<FoundFile, string>();
    const work = { reading, scratch, signal, remarks: new Remarks() };
    for (const { interval, files: found } of inputs) {
      for (const source of found.filter(({ isCopy }) => !isCopy)) {
        const { hash, parts } = await prepare(source, work);
        hashes.set(source, hash);
        for (const part of parts) files.push({ ...part, interval, source, number: files.length });
      }
    }
    if (files.length === 0) return { ...NOTHING, loaded: loadedOf(inputs, hashes, files, { counts: [] }) };

    if (reading.columns === undefined && files.some((file) => file.kind !== "parquet"))
      throw await columnsNeeded(step, files);
    await duck.setZone("UTC");
    const reads = await read(duck, step, files, work).catch((error: unknown) => {
      throw files.some((file) => file.kind === "parquet") ? parquetFault(error, files) : error;
    });
    const isFatal = (count: FileCount): boolean => (reading.rejects ? count.ambiguous : count.bad) > 0;
    if (reads.counts.some(isFatal)) throw await badRowsFault(duck, files, reads.counts, reading.rejects === true);
    return {
      ...selectsOf(reads, files),
      loaded: loadedOf(inputs, hashes, files, reads),
      undeclared: reads.undeclared,
      remarks: [...work.remarks.all, ...remarksOnColumns(reads)],
    };
  });
}

/** Reads the files of some intervals, each of which has at least one, and gives `use` their rows. */
export async function withStagedFiles<T>(
  duck: Duck,
  step: StagedStep,
  inputs: readonly IntervalFiles[],
  signal: AbortSignal | undefined,
  use: (staged: StagedFiles) => Promise<T>,
): Promise<T> {
  const found = inputs.flatMap((delivery) => delivery.files);
  const isLarge = sum(found, (file) => (/\.(gz|zip|xlsx)$/i.test(file.name) ? file.size * 8 : file.size)) > LARGE_BYTES;

  // The cost of these two optimizers grows with the square of the columns.
  const isWide = (step.reading?.columns?.length ?? 0) > COLUMNS_AT_ONCE;
  const load = async (): Promise<T> => {
    try {
      if (isWide) await duck.run("set disabled_optimizers = 'common_subexpressions,in_clause'");
      // Checked after a fault too: a file in mid-write looks corrupt, and that would be the wrong thing to say.
      const staged = await stage(duck, step, step.reading as FileReading, inputs, signal).finally(async () => {
        if (isWide) await duck.runRegardless("reset disabled_optimizers");
        await confirmUnchanged(found);
      });
      return await use(await asDeliveries(duck, inputs, staged));
    } finally {
      await duck.runRegardless(`drop table if exists ${TABLE}`);
    }
  };
  return isLarge ? duck.spillingPast(LARGE_MEMORY_BYTES, load) : load();
}
