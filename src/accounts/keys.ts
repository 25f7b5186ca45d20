import { sum } from "../collections.ts";
import type { Ledger } from "../ledger/ledger.ts";
import { holdsWork } from "../ledger/records.ts";
import type { Snapshot } from "../plan/planner.ts";
import { stepNamed, withAncestors } from "../project/graph.ts";
import { isWhole, type Pipeline, type Step } from "../project/step.ts";
import { byColumnOf } from "../reads/by-column.ts";
import { inIntervals, nameList, sameKey, spansOf, valueInWindow } from "../sql/clauses.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { rowsByInterval } from "../tables/checksums.ts";
import { deliveriesOf } from "../tables/names.ts";
import { hasNullKeys } from "../tables/queries.ts";
import { storedOf } from "../tables/stored.ts";
import { ALL_TIME, type Interval, OPENING_MS } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { type Count, lossesOf } from "./counts.ts";
import { revivedKeys } from "./revived.ts";
import { keyFromSource, keyOf, readByValue } from "./source-keys.ts";

const KEYS = "_daybook_keys";
const ABSENT = "_daybook_absent";

/** For `snapshot`: the start of the model's latest dump. A key that its source has from then on is not deleted by being absent. */
export function latestDumpMs(ledger: Ledger, model: Step): number | undefined {
  if (!model.keying?.isSnapshot) return undefined;
  const dumps = ledger
    .entriesOf(model.id)
    .values()
    .filter(({ built }) => built?.rows || built?.isEmptyDump);
  return dumps.length === 0 ? undefined : dumps.reduce((latest, { startMs }) => Math.max(latest, startMs), OPENING_MS);
}

/** The steps that a source's rows go through on their way to the model that accounts for them. */
export function stepsBetween(pipeline: Pipeline, source: Step, model: Step): Step[] {
  return [...withAncestors(pipeline, [model])].filter(
    (step) => step !== model && step !== source && withAncestors(pipeline, [step]).has(source),
  );
}

export function explainUncountable(fault: string): string {
  return `Its keys cannot be counted: ${fault} If the key is derived, give accountsFor: { step, key }.`;
}

function overlapping(step: Step, intervals: readonly Interval[]): Interval[] {
  const found = new Map<number, Interval>();
  for (const span of spansOf(intervals)) {
    const [first, last] = step.grid.overlapping(span);
    for (let index = first; index <= last; index++) found.set(index, step.grid.at(index));
  }
  return [...found.values()];
}

/** The keys that landed in the touched intervals, against those in the model. Only intervals that it has run are counted. */
export async function countKeys(
  connection: Connection,
  snapshot: Snapshot,
  model: Step,
  touched: readonly Interval[],
): Promise<Count | undefined> {
  const { pipeline, ledger } = snapshot;
  const { dialect } = connection;
  const source = stepNamed(pipeline, model.accountsFor?.step ?? "");
  const [landed, stored] = [source, model].map(({ id }) => storedOf(connection, ledger, id));
  if (landed === undefined || stored === undefined) return undefined;
  const isSettled = ({ startMs }: Interval): boolean =>
    ledger.entry(model.id, startMs)?.state === "done" &&
    !ledger.entry(model.id, startMs)?.causes &&
    !ledger.entry(model.id, startMs)?.built?.seal;
  const read = readByValue(model);
  const between = stepsBetween(pipeline, source, model);
  // Keys that wait in a stale step on the way are not lost. They are counted when that step has run.
  const isUnderWay = (interval: Interval): boolean =>
    between.some((step) =>
      (isWhole(step) ? [ALL_TIME] : overlapping(step, [interval])).some(({ startMs }) => {
        const entry = ledger.entry(step.id, startMs);
        return entry?.causes !== undefined || entry?.state === "failed";
      }),
    );
  const intervals = overlapping(source, touched).filter(
    (interval) =>
      holdsWork(ledger.entry(source.id, interval.startMs)) &&
      !isUnderWay(interval) &&
      (read !== undefined || overlapping(model, [interval]).every(isSettled)),
  );
  if (intervals.length === 0) return undefined;
  const settled = read && spansOf(ledger.entriesOf(model.id).values().filter(isSettled));
  const isOwed =
    read &&
    settled
      ?.map((span) => `(${valueInWindow(dialect, byColumnOf(landed, read), model.grid.zone.name, span)})`)
      .join(" or ");

  const key = keyOf(model, stored);
  const names = key.map(({ name }) => name);
  await connection.setZone(model.grid.zone.name);
  const latestMs = latestDumpMs(ledger, model);
  const isCounted = `${inIntervals(dialect, intervals)} and (${isOwed === undefined ? "true" : isOwed || "false"})`;
  const arrived = await connection.createTemp(
    KEYS,
    `select ${nameList(key)}, ${latestMs === undefined ? "min" : "max"}(${INTERVAL_COLUMN}) as ${INTERVAL_COLUMN} from (
       select ${keyFromSource(connection, model, key)}, ${INTERVAL_COLUMN} from ${landed.tables.main}
       where ${isCounted}) s group by ${nameList(key)}`,
  );
  const isAbsentFrom = async (keys: string, select: string, also: string = ""): Promise<string> =>
    `from ${keys} k where not exists (select 1 from (${select}) t where ${sameKey(names, "t", "k", await hasNullKeys(connection, keys, names))}${also})`;
  // Nearly every key is among the model's own deliveries for those intervals, which spares a scan of the whole table.
  const nearby = deliveriesOf(stored.tables, key, inIntervals(dialect, overlapping(model, intervals)));
  const { main, marksDeletes } = stored.tables;
  // A deleted key is in the side table alone.
  const revived = await revivedKeys(connection, model, stored, landed, isCounted);
  const delivered = deliveriesOf(stored.tables, key, "true");
  const anywhere = !marksDeletes
    ? `select * from ${main}`
    : revived === undefined
      ? delivered
      : `select ${nameList(key)} from (${delivered}) d except ${revived}`;
  const suspects = await connection.createTemp(
    ABSENT,
    `select * ${await isAbsentFrom(KEYS, marksDeletes ? `select * from ${main}` : nearby)}`,
  );
  const latest = latestMs === undefined ? undefined : dialect.instant(latestMs);
  const isDeleted = latest && ` and (k.${INTERVAL_COLUMN} < ${latest} or t.${INTERVAL_COLUMN} = ${latest})`;
  const lostAt =
    suspects === 0
      ? []
      : await connection.rows<{ at: number; lost: number }>(
          `select ${dialect.epochMs(INTERVAL_COLUMN)} as at, count(*) as lost ${await isAbsentFrom(ABSENT, anywhere, isDeleted)} group by ${INTERVAL_COLUMN}`,
        );
  const lost = sum(lostAt, (each) => each.lost);
  return {
    pipeline: pipeline.name,
    step: model.name,
    counts: "keys",
    arrived,
    loaded: arrived - (marksDeletes ? suspects : lost),
    rejected: 0,
    ...(marksDeletes && { deleted: suspects - lost }),
    lost,
    losses: lossesOf(source, lostAt),
  };
}

/** The source's intervals that hold a key which the model lacks, wherever they are. It reads both key columns whole. */
export async function intervalsWithAbsentKeys(
  connection: Connection,
  { pipeline, ledger }: Pick<Snapshot, "pipeline" | "ledger">,
  model: Step,
): Promise<Interval[]> {
  const source = stepNamed(pipeline, model.accountsFor?.step ?? "");
  const [landed, stored] = [source, model].map(({ id }) => storedOf(connection, ledger, id));
  if (landed === undefined || stored === undefined) return [];
  const key = keyOf(model, stored);
  await connection.setZone(model.grid.zone.name);
  // One grouping of both sides, in which NULL equals NULL as it does in a key.
  const absent = `(select min(${INTERVAL_COLUMN}) as ${INTERVAL_COLUMN} from (
      select ${keyFromSource(connection, model, key)}, ${INTERVAL_COLUMN} from ${landed.tables.main}
      union all select ${nameList(key)}, null from ${stored.tables.marksDeletes ? `(${deliveriesOf(stored.tables, key, "true")}) d` : stored.tables.main}) b
    group by ${nameList(key)} having count(*) = count(${INTERVAL_COLUMN}))`;
  return [...(await rowsByInterval(connection, absent, "true")).keys()].map((startMs) => source.grid.holding(startMs));
}
