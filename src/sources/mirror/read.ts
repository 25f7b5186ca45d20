import { randomBytes } from "node:crypto";
import { statSync } from "node:fs";
import { inParallel, sum } from "../../collections.ts";
import { codeOf, failure, messageOf, present } from "../../errors.ts";
import { hashFile } from "../../ingest/bytes.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import type { Entry } from "../../ledger/records.ts";
import type { Mirrored, MirrorRead } from "../../origins/mirror-copy.ts";
import { sqlTypeOf, typeNamed } from "../../project/columns.ts";
import type { Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed, uniteColumns } from "../../sql/columns.ts";
import { hasExactEquality } from "../../sql/types.ts";
import { formatCount, plural } from "../../text.ts";
import { formatInstant, type Interval, isOpening, OPENING_MS } from "../../time/interval.ts";
import { LOSS_ALWAYS_ALLOWED } from "../loss.ts";
import { accessOf } from "../owners/access.ts";
import type { Question } from "../owners/requests.ts";
import { requestOf } from "../owners/requests.ts";
import type { Actor } from "../source.ts";
import { tryLoading } from "../trial.ts";
import { type ChainFile, explainBrokenChain, MirrorChain, type MirrorLink } from "./chain.ts";

/** A summary is written once the copies since the last cost this share of it to read. To open a file costs about as much as `rowsAFile` rows. */
const SUMMARY = { share: 0.2, leastRows: 100_000, rowsAFile: 2000 };
const DOWNLOADS_AT_ONCE = 8;

export interface MirrorFetch extends Actor {
  readonly step: Step;
  readonly question: Question;
  readonly interval: Interval;
  /** The chain must have all that these have loaded. */
  readonly entries: readonly Entry[];
  readonly nowMs: number;
  /** The interval has had its read, and another is asked for. */
  readonly isAgain: boolean;
  readonly allowLoss: boolean;
  readonly signal: AbortSignal;
  readonly log: (line: string) => void;
  /** Reads the origin, and gives `use` how it differs from the chain. */
  readonly compare: (
    read: Pick<MirrorRead, "earlier" | "number" | "fitKey">,
    use: (found: Mirrored) => Promise<boolean>,
  ) => Promise<boolean>;
}

/** The newest summary that is still there, or else the first copy, which is one. Then the links after it. */
function sinceSummary(chain: MirrorChain): { base: ChainFile | undefined; later: readonly MirrorLink[] } {
  const at = chain.links.findLastIndex(({ summary }) => summary !== undefined && chain.statOf(summary) !== undefined);
  return {
    base: at < 0 ? chain.links[0]?.copy : chain.links[at]?.summary,
    later: chain.links.slice(Math.max(0, at) + 1),
  };
}

/** As `MirrorRead.fitKey`. */
function fitKey(
  { name, reading }: Step,
  links: readonly MirrorLink[],
  key: readonly string[],
  columns: readonly Column[],
): Column[] {
  const anew = `To begin a new chain, which loses the past, give it a new \`saveAs\`, and run with --rebuild ${name} --allow-loss.`;
  const [was, is] = [links.at(-1)?.key ?? key, key].map((names) =>
    names
      .map((each) => each.toLowerCase())
      .sort()
      .join(", "),
  );
  if (was !== is)
    throw failure(
      "key_changed",
      `Its key is (${is}), and that of its copies is (${was}), so nothing was saved.`,
      `Name the old one in \`key\`. ${anew}`,
    );
  const retyped = (column: Column): Column => {
    const type = typeNamed(reading?.types, column.name);
    return type === undefined ? column : { ...column, type: sqlTypeOf(type) };
  };
  const united = uniteColumns([columns, ...links.map((link) => link.columns.map(retyped))], ([now, ...before]) =>
    failure(
      "type_conflict",
      `At the origin the column "${now?.name}" changed from ${before.find(({ type }) => type !== now?.type)?.type} to ${now?.type}, so nothing was saved.`,
      `Give it a type that holds both in \`columns\`, or a new name in \`sql\`. ${anew}`,
    ),
  );
  return key.map((each) => {
    const column = present(columnNamed(united, each), "the key's column");
    if (hasExactEquality(column.type)) return column;
    throw failure(
      "bad_key",
      `The key cannot be "${each}": values of ${column.type} can be equal and yet not the same.`,
      "Cast it to text in `sql`.",
    );
  });
}

function refuseMassDelete({ allowLoss }: MirrorFetch, last: MirrorLink | undefined, found: Mirrored): void {
  if (last !== undefined && !allowLoss && found.deleted > LOSS_ALWAYS_ALLOWED && found.deleted * 2 > last.rows)
    throw failure(
      "would_lose_rows",
      `This read would delete ${formatCount(found.deleted)} of its ${plural(last.rows, "key")}, so nothing was saved.`,
      "Check the origin. If they really are gone, pass --allow-loss.",
    );
}

async function save(chain: MirrorChain, kind: string, write: (path: string) => Promise<void>): Promise<ChainFile> {
  const name = `${String(chain.links.length + 1).padStart(6, "0")}-${kind}-${randomBytes(6).toString("hex")}.parquet`;
  const location = chain.locate({ name });
  return (await storeOf(location)).publish(location, async (path) => {
    await write(path);
    return { name, size: statSync(path).size, hash: await hashFile(path) };
  });
}

/** A copy is never rewritten, so one that could not load would stop every later run. */
async function vet(fetch: MirrorFetch, path: string): Promise<void> {
  await tryLoading(fetch, path, "What differs").catch((error: unknown) => {
    // PostgreSQL's codes for a value that it cannot take begin with 22.
    throw /^(bad_rows$|22)/.test(codeOf(error) ?? "")
      ? failure(
          "bad_rows",
          messageOf(error),
          "Nothing was saved. Mend it at the origin, or leave its column out with `exclude`.",
        )
      : error;
  });
}

/** The link is written last, and only if no other writer has added one since. Until then the files are part of nothing. */
async function addLink(fetch: MirrorFetch, chain: MirrorChain, found: Mirrored): Promise<boolean> {
  const { links } = chain;
  refuseMassDelete(fetch, links.at(-1), found);
  if ((await chain.record.read()).length !== links.length) return false;
  const { key, columns, rows, differing, deleted } = found;
  const cost = sum([...sinceSummary(chain).later, found], (each) => each.differing + SUMMARY.rowsAFile);
  const isSummaryDue = links.length > 0 && cost > Math.max(SUMMARY.leastRows, SUMMARY.share * rows);
  const startMs = isOpening(fetch.interval)
    ? chain.newestMs(Math.min(fetch.nowMs, Date.now()))
    : fetch.interval.startMs;
  const isAdded = await chain.record.append(links.length, {
    interval: startMs === OPENING_MS ? null : formatInstant(startMs),
    isOpening: isOpening(fetch.interval),
    previous: links.at(-1)?.copy.name ?? null,
    copy: await save(chain, "copy", (path) => found.writeCopy(path).then(() => vet(fetch, path))),
    summary: isSummaryDue ? await save(chain, "summary", found.writeSummary) : undefined,
    request: {
      ...requestOf(fetch.step, fetch.question),
      access: chain.record.isFork ? accessOf(fetch.step) : undefined,
    },
    key,
    columns,
    rows,
    differing,
  });
  if (isAdded)
    fetch.log(
      `The origin has ${plural(rows, "row")}: ${formatCount(differing - deleted)} new or changed, and ${formatCount(deleted)} deleted.`,
    );
  return isAdded;
}

async function readOnce(fetch: MirrorFetch, scratch: Scratch): Promise<boolean> {
  const { step, interval, entries, nowMs, isAgain, signal } = fetch;
  // The chain is read before the origin, so the link that follows it is of a later moment.
  const chain = await (await MirrorChain.of(step, fetch.warehouse)).look(entries, fetch.question);
  const reading = chain.readingOf(interval.startMs, nowMs);
  if (reading === undefined || (reading === "again" && !isAgain)) return true;
  await chain.record.readyToGrow(chain.links, fetch);
  const { base, later } = sinceSummary(chain);
  const earlier: string[] = [];
  await inParallel(
    base === undefined ? [] : [base, ...later.map(({ copy }) => copy)],
    DOWNLOADS_AT_ONCE,
    async (file) => {
      const location = chain.locate(file);
      const path = await (await storeOf(location)).localCopy(location, () => scratch.path(".parquet"), signal);
      if ((await hashFile(path)) !== file.hash) throw failure("broken_record", `${chain.show(file)} is damaged`);
      earlier.push(path);
    },
  );
  return fetch.compare(
    { earlier, number: chain.links.length + 1, fitKey: (key, columns) => fitKey(step, chain.links, key, columns) },
    (found) => addLink(fetch, chain, found),
  );
}

/** Reads a mirror's origin for an interval, and adds what differs to its chain. A writer that is overtaken begins again. */
export async function extendChain(fetch: MirrorFetch): Promise<void> {
  try {
    while (!(await Scratch.during((scratch) => readOnce(fetch, scratch))));
  } catch (error) {
    if (codeOf(error) !== "broken_record") throw error;
    throw failure("broken_record", `Nothing was saved, as ${explainBrokenChain(fetch.step, error)}.`);
  }
}
