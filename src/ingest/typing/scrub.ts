// Takes erased people out of a file that Daybook has saved.

import { createReadStream, createWriteStream, rmSync, statSync } from "node:fs";
import { pipeline } from "node:stream/promises";
import { createGzip } from "node:zlib";
import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import { Duck } from "../../drivers/duckdb/duck.ts";
import { parquetAt } from "../../drivers/embedded.ts";
import { DaybookError, failure, present } from "../../errors.ts";
import type { ReadingStep } from "../../project/step.ts";
import type { Scratch } from "../../scratch.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { Interval } from "../../time/interval.ts";
import { ANSWERS } from "../answers.ts";
import { GrowthLimit, gunzip, hashFile } from "../bytes.ts";
import { blankedAmong, type Erasure } from "../erasure.ts";
import { type Prepared, prepare } from "../prepare.ts";
import { probe } from "../probe.ts";
import { statFile } from "../stores/local.ts";
import { keptAmong, type Scrubbing, scrubAnswers, scrubCsv, scrubJson } from "../text/scrub.ts";
import { ERASED } from "./erased.ts";
import { withStagedFiles } from "./stage.ts";

type Scrubbed = ReadingStep & { readonly erasure: Erasure };

interface Reading {
  readonly erased: Scrubbing["erased"];
  /** Of what it loads. */
  readonly checksum: string;
}

/** A row that does not fit is set aside, so that a file which fails to load can be scrubbed too. */
async function readErasing(
  duck: Duck,
  step: Scrubbed,
  interval: Interval,
  path: string,
  name: string,
  signal: AbortSignal | undefined,
): Promise<Reading> {
  const files = [{ ...present(statFile(path), "the file"), name }];
  const lenient = { ...step, reading: { ...present(step.reading, "the step's reading"), rejects: true as const } };
  return withStagedFiles(duck, lenient, [{ interval, files }], signal, async ({ rows, columns, loaded }) => {
    const { erased, rejected } = present(loaded.get(interval.startMs), "what it loaded");
    if (columns.length === 0) return { erased: new Map(), checksum: "" };
    const places = erased ? await duck.rows<{ place: number; isRemoved: boolean }>(`from ${ERASED}`) : [];
    const sums = await duck.rows(
      `select count(*), ${DUCKDB.sumOfFingerprints(DUCKDB.fingerprint(columns))} as total from (${rows})`,
    );
    return {
      erased: new Map(places.map(({ place, isRemoved }) => [place, isRemoved])),
      checksum: JSON.stringify([sums, rejected]),
    };
  });
}

async function scrubParquet(duck: Duck, path: string, to: string, erasure: Erasure, work: Scrubbing): Promise<void> {
  const from = await parquetAt(path);
  const columns = await duck.describe(`from ${from}`);
  const kept =
    work.reading.columns &&
    keptAmong(
      columns.map(({ name }) => name),
      work,
    );
  const list = columns.map((column, at) => {
    const stays = kept?.has(at) ?? !blankedAmong(erasure, columns).includes(column);
    return `${stays ? "" : 'case when e."isRemoved" is null then '}f.${quoteName(column.name)}${stays ? "" : " end"} as ${quoteName(column.name)}`;
  });
  await duck.run(
    `copy (select ${list.join(", ")} from (select *, row_number() over () - 1 as _daybook_place from ${from}) f
      left join ${ERASED} e on e.place = f._daybook_place where e."isRemoved" is not true order by f._daybook_place)
      to ${quoteText(to)} (format parquet, use_tmp_file false)`,
  );
}

function cannotErase(name: string, why: string): Error {
  return failure(
    "cannot_erase",
    `${name} has rows of an erased person, and ${why}.`,
    "If it is saved already, take those rows out of it by hand. Daybook can do that for CSV, JSON and Parquet.",
  );
}

/** Gives a path with the content of a local file, less the rows of erased people. Absent if it has none. */
export function scrubbedCopy(
  step: Scrubbed,
  interval: Interval,
  { path, name }: { readonly path: string; readonly name: string },
  scratch: Scratch,
  signal: AbortSignal | undefined,
): Promise<string | undefined> {
  return Duck.borrow(async (duck) => {
    const { erased, checksum } = await readErasing(
      duck,
      { ...step, erasure: { ...step.erasure, isThorough: true } },
      interval,
      path,
      name,
      signal,
    );
    if (erased.size === 0) return undefined;
    const reading = present(step.reading, "the step's reading");
    const work = {
      reading,
      scratch,
      signal,
      silence: step.options.silence,
      erased,
      blank: blankedAmong(step.erasure, reading.columns ?? []),
      gone: {},
    };
    const isPacked = (await probe({ name, path }, reading, signal)).kind === "gzip";
    const [plain, own, packed] = [isPacked ? scratch.path() : path, scratch.path(), scratch.path()];
    if (isPacked) await gunzip(path, plain, new GrowthLimit(statSync(path).size), signal);
    const { kind, head } = await probe({ name, path: plain }, reading, signal);
    if (kind === "zip") throw cannotErase(name, "is a workbook or an archive, which Daybook does not write");
    const [part] = (await prepare({ ...present(statFile(path), "the file"), name }, work)).parts as [Prepared];
    const copy = isPacked ? packed : own;
    const write = async (): Promise<Reading> => {
      rmSync(own, { force: true });
      if (head.startsWith(ANSWERS)) await scrubAnswers(plain, own, work);
      else if (part.kind === "parquet") await scrubParquet(duck, plain, own, step.erasure, work);
      else await (part.kind === "csv" ? scrubCsv : scrubJson)(part, own, work);
      if (isPacked) await pipeline(createReadStream(own), createGzip(), createWriteStream(packed));
      return readErasing(duck, step, interval, copy, name, signal);
    };
    // Where only their rows had a column's field, a second try gives that to another row, as NULL.
    const again = await write()
      .catch(write)
      .catch((error: unknown) => {
        throw error instanceof DaybookError
          ? cannotErase(name, `would not load without them (${error.message.replace(/\.$/, "")})`)
          : error;
      });
    if (again.erased.size > 0 || again.checksum !== checksum)
      throw cannotErase(name, "its other rows would be read otherwise without them");
    return (await hashFile(own)) === (await hashFile(plain)) ? undefined : copy;
  });
}
