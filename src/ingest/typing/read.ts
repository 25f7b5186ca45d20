// Chooses the quickest way of reading that the files allow.

import { groupBy } from "../../collections.ts";
import type { Duck } from "../../drivers/duckdb/duck.ts";
import { messageOf } from "../../errors.ts";
import { mixedColumns } from "../../sql/columns.ts";
import type { Preparation } from "../prepare.ts";
import type { Remark } from "../remarks.ts";
import { agrees } from "../text/count.ts";
import type { LeftOut } from "../text/sorter.ts";
import { convert, convertTidy, dropSlices, type Typed } from "./convert.ts";
import { groupParquet, type ParquetGroup, refuseNanoseconds, uniteParquet } from "./parquet.ts";
import { RawLoader } from "./raw.ts";
import { tidyRows } from "./tidy.ts";
import { type FileCount, fill, type Placed, type StagedStep } from "./typed-table.ts";

export interface Reads {
  readonly typed: Typed;
  readonly counts: readonly FileCount[];
  readonly undeclared: readonly string[];
  readonly remarks?: readonly Remark[];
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
  work: Preparation,
): Promise<Reads | undefined> {
  const rows = step.isInTransaction ? undefined : await tidyRows(files, work.reading);
  if (rows === undefined) return undefined;
  const typed = convertTidy(duck, rows.from, work, step.grid.zone.name);
  const counts = await fill(duck, step, typed, files).catch((error: unknown) => {
    if (!/^Invalid Input Error/.test(messageOf(error))) throw error;
  });
  if (counts === undefined || counts.some(({ bad }) => bad > 0)) return undefined;
  const found = new Map(counts.map((count) => [count.file, count.rows]));
  if (files.some(({ number }, at) => !agrees(rows.counted[at], found.get(number) ?? 0))) return undefined;
  return { typed, counts, undeclared: rows.undeclared };
}

export async function read(duck: Duck, step: StagedStep, files: readonly Placed[], work: Preparation): Promise<Reads> {
  const { reading, scratch } = work;
  if (reading.columns === undefined) {
    const groups = await groupParquet(duck, files, reading, scratch);
    refuseMixedLayouts(files, groups);
    const typed = uniteParquet(groups, reading, work.silence);
    await refuseNanoseconds(duck, groups, work.silence);
    return { typed, counts: await fill(duck, step, typed, files), undeclared: [] };
  }
  const tidy = await readTidy(duck, step, files, work);
  if (tidy !== undefined) return tidy;
  for (let numbered = new Set<number>(); ; ) {
    const loader = new RawLoader(duck, work);
    const typed = await convert(duck, await loader.load(files, numbered), work, step.grid.zone.name);
    const counts = await fill(duck, step, typed, files);
    const byFile = new Map(counts.map((count) => [count.file, count]));
    // DuckDB gives no line number for a bad row, and can pass over lines without a word.
    const doubtful = [...loader.counted].flatMap(([number, counted]) => {
      const { rows = 0, bad = 0 } = byFile.get(number) ?? {};
      return agrees(counted, rows) && bad === 0 ? [] : number;
    });
    if (doubtful.length === 0) {
      await RawLoader.drop(duck);
      await dropSlices(duck, reading);
      return { typed, counts, undeclared: [...loader.undeclared], leftOut: loader.leftOut, remarks: loader.remarks };
    }
    numbered = new Set([...numbered, ...doubtful]);
  }
}
