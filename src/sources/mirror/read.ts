import { inParallel, listOf, sum } from "../../collections.ts";
import { codeOf, failure, messageOf, present } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import type { Erasure } from "../../ingest/erasure.ts";
import type { Entry } from "../../ledger/records.ts";
import { erasureOf } from "../../lifecycle/erased-list.ts";
import type { Baseline, Compare, Mirrored, MirrorOrigin, MirrorRequest } from "../../origins/mirror/origin.ts";
import { sqlTypeOf, typeNamed } from "../../project/columns.ts";
import type { Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed, uniteColumns } from "../../sql/columns.ts";
import { hasExactEquality } from "../../sql/types.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { formatCount, plural } from "../../text.ts";
import { ALL_TIME, formatInstant, type Interval, isOpening, OPENING_MS } from "../../time/interval.ts";
import { basisOfDependencies } from "../basis.ts";
import { LOSS_ALWAYS_ALLOWED } from "../loss.ts";
import { askerOf, ownAccessOf } from "../owners/access.ts";
import type { Question, RequestRecord } from "../owners/requests.ts";
import { requestOf } from "../owners/requests.ts";
import { tryLoading } from "../trial.ts";
import { type ChainFile, explainBrokenChain, type Mark, MirrorChain, type MirrorLink } from "./chain.ts";
import { localCopyOf, saveChainFile } from "./files.ts";
import { planRead, type SinceRules } from "./since.ts";

/** A summary is written once the copies since the last cost this share of it to read. To open a file costs about as much as `rowsAFile` rows. */
const SUMMARY = { share: 0.2, leastRows: 100_000, rowsAFile: 2000 };
const DOWNLOADS_AT_ONCE = 8;

/** What one mirror reads. */
export interface Mirroring {
  readonly origin: MirrorOrigin;
  readonly question: Question;
  /** Present if its origin may be asked for only what changed. */
  readonly since?: SinceRules;
}

export interface MirrorFetch extends TaskContext, Mirroring {
  readonly interval: Interval;
  /** The chain must have all that these have loaded. */
  readonly entries: readonly Entry[];
  /** If the interval has had its read, another is asked for. */
  readonly isAgain: boolean;
}

/** A read that is to be made, with the chain as it was before that began. */
interface PlannedRead extends MirrorRequest {
  readonly task: MirrorFetch;
  readonly chain: MirrorChain;
  readonly request: RequestRecord;
  readonly mark: Omit<Mark, "isPartial"> | undefined;
  readonly isAhead: boolean;
  readonly erasure: Erasure | undefined;
}

/** The newest summary that is still there, or else the first copy, which is one. Then the links after it. */
function sinceSummary(chain: MirrorChain): { base: ChainFile | undefined; later: readonly MirrorLink[] } {
  const at = chain.links.findLastIndex(({ summary }) => summary !== undefined && chain.statOf(summary) !== undefined);
  return {
    base: at < 0 ? chain.links[0]?.copy : chain.links[at]?.summary,
    later: chain.links.slice(Math.max(0, at) + 1),
  };
}

/** As `Baseline.fitKey`. */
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

/** A copy stays in the chain, so one that could not load would stop every later run. */
async function vet(fetch: MirrorFetch, path: string): Promise<void> {
  await tryLoading(fetch, path, "What differs").catch((error: unknown) => {
    // PostgreSQL's codes for a value that it cannot take begin with 22.
    throw /^(bad_rows$|22)/.test(codeOf(error) ?? "")
      ? failure(
          "bad_rows",
          messageOf(error),
          "Nothing was saved. Fix it at the origin, or leave its column out with `exclude`.",
        )
      : error;
  });
}

/** The link is written last, and only if no other writer has added one since. Until then the files are part of nothing. */
async function addLink(
  { task: fetch, chain, request, mark, isAhead, erasure }: PlannedRead,
  found: Mirrored,
): Promise<boolean> {
  const { links } = chain;
  refuseMassDelete(fetch, links.at(-1), found);
  const { number } = chain.record.revision;
  if ((await chain.record.read()).length !== links.length || chain.record.revision.number !== number) return false;
  if ((await erasureOf(fetch.step))?.number !== erasure?.number) return false;
  const { key, columns, differing, added } = found;
  const isPartial = added !== undefined;
  const rows = isPartial ? (links.at(-1)?.rows ?? 0) + added : found.rows;
  const cost = sum([...sinceSummary(chain).later, found], (each) => each.differing + SUMMARY.rowsAFile);
  const isSummaryDue = !isPartial && links.length > 0 && cost > Math.max(SUMMARY.leastRows, SUMMARY.share * rows);
  const startMs = isOpening(fetch.interval)
    ? chain.newestMs(Math.min(fetch.nowMs, Date.now()))
    : fetch.interval.startMs;
  const isAdded = await chain.record.append(links.length, {
    interval: startMs === OPENING_MS ? null : formatInstant(startMs),
    isOpening: isOpening(fetch.interval),
    previous: links.at(-1)?.copy.name ?? null,
    copy: await saveChainFile(chain, "copy", (path) => found.writeCopy(path).then(() => vet(fetch, path))),
    summary: isSummaryDue ? await saveChainFile(chain, "summary", found.writeSummary) : undefined,
    request: { ...request, access: chain.record.isFork ? ownAccessOf(fetch.step) : undefined },
    mark: mark && { ...mark, isPartial },
    isAhead: isAhead || undefined,
    key,
    columns,
    rows,
    differing,
  });
  if (isAdded) report(fetch, found);
  return isAdded;
}

function report({ step, output, note }: MirrorFetch, { rows, differing, deleted, added, missed }: Mirrored): void {
  const changed = `${formatCount(differing - deleted)} new or changed`;
  output.log(
    added === undefined
      ? `The origin has ${plural(rows, "row")}: ${changed}, and ${formatCount(deleted)} deleted.`
      : `The origin gave ${plural(rows, "row")} for \`since\`: ${changed}.`,
  );
  if (missed === undefined) return;
  const text = `"${step.name}" was read whole. Its reads with \`since\` had missed ${plural(missed, "change")} and ${plural(deleted, "delete")}.`;
  output.log(text);
  if (missed + deleted > 0) note(text);
}

/** Whether the last read was made ahead of the mirror's turn, and that turn has not come yet. */
function isUntried(chain: MirrorChain, entries: readonly Entry[]): boolean {
  const last = chain.links.at(-1);
  if (last?.isAhead !== true || chain.isSkipped(last)) return false;
  const entry = entries.find(({ startMs }) => startMs === chain.homeOf(last));
  return entry?.state !== "failed" && !entry?.built?.files?.some(({ hash }) => hash === last.copy.hash);
}

/** Absent if its origin is owed no read. The chain is read before the origin, so the link that follows it is of a later moment. */
async function plan(task: MirrorFetch, isAhead: boolean): Promise<PlannedRead | undefined> {
  const { step, interval, entries, nowMs, question, since } = task;
  const chain = await (await MirrorChain.of(step, task.warehouse)).look(entries, question);
  const isWaiting = isUntried(chain, entries);
  // Such a read is this mirror's turn, unless the one whose snapshot it shared has to begin again.
  const isAgain = isWaiting ? isAhead : task.isAgain;
  const reading = chain.readingOf(interval.startMs, nowMs);
  if (reading === undefined || (reading === "again" && !isAgain)) return undefined;
  await chain.record.readyToGrow(chain.links, task);
  const request = requestOf(step, question, step.runsFunction ? Object.keys(step.pipeline.vars) : []);
  const planned = { task, interval, chain, request, isAhead, erasure: await erasureOf(step) };
  if (since === undefined) return { ...planned, mark: undefined, sinceMs: undefined, isWhole: true };
  const rests =
    step.options.dependsOn &&
    (await task.warehouse.use({ write: false, signal: task.signal }, async (connection) =>
      basisOfDependencies(task, connection, await task.store.refresh(connection), ALL_TIME),
    ));
  const basis = shortHash(JSON.stringify([request, askerOf(step), since.options, rests]));
  const { sinceMs, isWhole } = planRead(chain, since, basis, interval, step.grid.zone);
  return { ...planned, mark: { atMs: Math.min(nowMs, Date.now()), basis }, sinceMs, isWhole: isWhole || task.isAgain };
}

async function baselineOf({ task, chain, erasure }: PlannedRead, scratch: Scratch): Promise<Baseline> {
  const { base, later } = sinceSummary(chain);
  const earlier: string[] = [];
  await inParallel(
    base === undefined ? [] : [base, ...later.map(({ copy }) => copy)],
    DOWNLOADS_AT_ONCE,
    async (file) => {
      earlier.push(await localCopyOf(chain, file, scratch, task.signal));
    },
  );
  const number = chain.record.numberAfter(chain.links.length);
  return { earlier, number, erasure, fitKey: (key, columns) => fitKey(task.step, chain.links, key, columns) };
}

/** Why a mirror could not be read in another's snapshot. Its turn fails with that, since a read of its own would be of another moment. */
const faultsAhead = new WeakMap<Step, { readonly startMs: number; readonly error: unknown }>();

async function readOnce(fetch: MirrorFetch, others: readonly MirrorFetch[], scratch: Scratch): Promise<boolean> {
  const fault = faultsAhead.get(fetch.step);
  faultsAhead.delete(fetch.step);
  if (fault?.startMs === fetch.interval.startMs) throw fault.error;
  const own = await plan(fetch, false);
  if (own === undefined) return true;
  const ahead: PlannedRead[] = [];
  // A chain that is broken, or another's, is for its own turn to tell of.
  for (const other of others) ahead.push(...listOf(await plan(other, true).catch(() => undefined)));
  const [first, ...rest] = await fetch.origin.read([own, ...ahead], scratch);
  // Its retry would read alone, at another moment. So this one's attempt fails, and they are tried again together.
  const retried = rest.find((each, at) => each instanceof Error && ahead[at]?.task.step.options.retries);
  if (retried !== undefined) throw retried;
  const extend = async (read: PlannedRead, compare: Compare | Error | undefined): Promise<boolean> => {
    if (typeof compare !== "function") throw compare;
    return compare(await baselineOf(read, scratch), (found) => addLink(read, found));
  };
  // Its own link is last, so that after a crash they are all read again.
  for (const [at, read] of ahead.entries()) {
    faultsAhead.delete(read.task.step);
    await extend(read, rest[at]).catch((error: unknown) => {
      fetch.signal.throwIfAborted();
      faultsAhead.set(read.task.step, { startMs: read.interval.startMs, error });
    });
  }
  return extend(own, first);
}

/**
 * Reads a mirror's origin for an interval, and adds what differs to its chain. A writer that is overtaken begins again.
 * `others` are mirrors of the same place, which are read in the same snapshot.
 */
export async function extendChain(fetch: MirrorFetch, others: readonly MirrorFetch[]): Promise<void> {
  try {
    while (!(await Scratch.during((scratch) => readOnce(fetch, others, scratch))));
  } catch (error) {
    if (codeOf(error) !== "broken_record") throw error;
    throw failure("broken_record", `Nothing was saved, as ${explainBrokenChain(fetch.step, error)}.`);
  }
}
