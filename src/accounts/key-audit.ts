import { sum } from "../collections.ts";
import type { Step } from "../project/step.ts";
import { byColumnOf } from "../reads/by-column.ts";
import { inIntervals, instantOf, inWindow, nameList, sameKey } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { INTERVAL_COLUMN, quoteName } from "../sql/text.ts";
import { deliveriesOf, setAsideOf } from "../tables/names.ts";
import { countOf, hasNullKeys } from "../tables/queries.ts";
import type { StagedRows } from "../tables/staged.ts";
import type { StoredTable } from "../tables/stored.ts";
import { type Interval, OPENING_MS } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { type AuditedStep, type LostKey, lossesOf } from "./counts.ts";
import { revivedKeys } from "./revived.ts";
import { keyFromSource, keyOf, readByValue } from "./source-keys.ts";

const JOINED = "_daybook_joined";
const SAMPLE_SIZE = 5;

export interface Accounted {
  readonly model: Step;
  readonly stored: StoredTable | undefined;
  /** The start of the model's first interval that is not due. What falls there is not owed yet. */
  readonly dueUntilMs: number;
  readonly latestDumpMs: number | undefined;
  /** The spans of the model's intervals that have expired or are sealed. What falls there is no longer owed. */
  readonly closed: readonly Interval[];
}

/** Compares a keyed model with the keys in its source's files. */
export class KeyAudit {
  private readonly connection: Connection;
  private readonly accounted: Accounted;
  private readonly key: readonly Column[];
  private readonly table: string;

  constructor(connection: Connection, accounted: Accounted, number: number) {
    this.connection = connection;
    this.accounted = accounted;
    this.key = keyOf(accounted.model, accounted.stored);
    this.table = `_daybook_arrivals_${number}`;
  }

  async begin(): Promise<void> {
    const { typeSql, instant } = this.connection.dialect;
    const key = this.key.map(({ name, type }) => `cast(null as ${typeSql(type)}) as ${quoteName(name)}`);
    await this.connection.createTemp(
      this.table,
      `select ${key.join(", ")}, ${instant(0)} as ${INTERVAL_COLUMN}, cast(null as varchar) as _daybook_name, true as _daybook_due where false`,
    );
  }

  /** Takes in rows read from files, each with its file's name. */
  add(rows: StagedRows): Promise<void> {
    return this.insert(rows, "_daybook_name", "true");
  }

  /** Where files are gone, the landed rows are the only word on what arrived. */
  async addUnverifiable(landed: StoredTable, intervals: readonly Interval[]): Promise<void> {
    await this.insert(
      { relation: landed.tables.main, columns: landed.columns },
      "null",
      inIntervals(this.connection.dialect, intervals),
    );
  }

  /** A sealed interval keeps its keys when the files that brought them have expired. */
  async addSealed(intervals: readonly Interval[]): Promise<void> {
    const { connection, key } = this;
    const { stored } = this.accounted;
    if (stored === undefined || intervals.length === 0) return;
    const rows = deliveriesOf(stored.tables, key, inIntervals(connection.dialect, intervals));
    await connection.run(
      `insert into ${this.table} select ${nameList(key)}, ${INTERVAL_COLUMN}, null, false from (${rows}) d`,
    );
  }

  async result(pipeline: string, source: Step, landed: StoredTable | undefined, range: Interval): Promise<AuditedStep> {
    const { connection, table } = this;
    const { model, stored, latestDumpMs = OPENING_MS } = this.accounted;
    const latest = connection.dialect.instant(latestDumpMs);
    const key = nameList(this.key);
    const { main, marksDeletes = false } = stored?.tables ?? {};
    const revived =
      stored && landed && (await revivedKeys(connection, model, stored, landed, this.isDue(landed.columns)));
    const aside = stored && marksDeletes && setAsideOf(stored.tables, this.key);
    const deleted =
      revived === undefined
        ? aside
        : `(select *, ${latest} as ${INTERVAL_COLUMN} from (select ${key} from ${aside} except ${revived}) k) d`;
    const held = [
      ...(main === undefined ? [] : [` union all select ${key}, null, null, null, 1, null from ${main}`]),
      // A deleted key is in the side table alone.
      ...(marksDeletes ? [` union all select ${key}, null, null, null, 0, ${INTERVAL_COLUMN} from ${deleted}`] : []),
    ].join("");
    // One grouping of both sides, in which NULL equals NULL as it does in a key.
    await connection.createTemp(
      JOINED,
      `select ${key}, min(${INTERVAL_COLUMN}) as ${INTERVAL_COLUMN}, count(_daybook_name) > 0 as _daybook_seen,
         bool_or(_daybook_due) as _daybook_due, sum(_daybook_held) as _daybook_held, (max(_daybook_aside) >= ${latest} or (count(_daybook_aside) > 0 and max(${INTERVAL_COLUMN}) < ${latest})) is true as _daybook_aside
       from (select *, 0 as _daybook_held, cast(null as timestamptz) as _daybook_aside from ${table}${held}) b group by ${key}`,
    );
    const isInRange = `${inWindow(connection.dialect, INTERVAL_COLUMN, range)} and _daybook_due`;
    const isAbsent = "_daybook_seen and _daybook_held = 0";
    const isLost = `${isAbsent} and not _daybook_aside`;
    const counts = await connection.rows<{
      at: number;
      arrived: number;
      lost: number;
      deleted: number;
      duplicated: number;
      unverifiable: number;
    }>(
      `select ${connection.dialect.epochMs(INTERVAL_COLUMN)} as at, count(*) filter (where _daybook_seen) as arrived,
         count(*) filter (where ${isLost}) as lost, count(*) filter (where ${isAbsent} and _daybook_aside) as deleted,
         count(*) filter (where not _daybook_seen) as unverifiable,
         cast(sum(greatest(_daybook_held - 1, 0)) as bigint) as duplicated
       from ${JOINED} where ${isInRange} group by ${INTERVAL_COLUMN}`,
    );
    const total = (name: "arrived" | "lost" | "deleted" | "duplicated" | "unverifiable"): number =>
      sum(counts, (count) => count[name]);
    const strays = `select ${key} from ${JOINED} j where ${INTERVAL_COLUMN} is null and _daybook_held > 0`;
    const unexpected = await countOf(connection, strays);
    const afterwards = `select ${keyFromSource(connection, model, this.key)} from ${landed?.tables.main} where ${INTERVAL_COLUMN} >= ${connection.dialect.instant(range.endMs)}`;
    return {
      pipeline,
      step: model.name,
      counts: "keys",
      arrived: total("arrived"),
      loaded: total("arrived") - total("lost") - total("deleted"),
      rejected: 0,
      ...(marksDeletes && { deleted: total("deleted") }),
      lost: total("lost"),
      duplicated: total("duplicated"),
      unverifiable: total("unverifiable"),
      unexpected,
      later:
        unexpected === 0 || landed === undefined ? 0 : await countOf(connection, `${strays} intersect ${afterwards}`),
      losses: lossesOf(source, counts),
      lostSample: total("lost") === 0 ? [] : await this.sample(`${isInRange} and ${isLost}`),
    };
  }

  async end(): Promise<void> {
    await this.connection.run(`drop table if exists ${this.table}`);
  }

  private async sample(isLost: string): Promise<LostKey[]> {
    const names = this.key.map(({ name }) => name);
    const few = `(select * from ${JOINED} where ${isLost} order by ${INTERVAL_COLUMN}, ${nameList(names)} limit ${SAMPLE_SIZE})`;
    const text = names.map((name) => `coalesce(cast(l.${quoteName(name)} as varchar), 'NULL')`).join(" || ', ' || ");
    const isSame = sameKey([...names, INTERVAL_COLUMN], "l", "a", await hasNullKeys(this.connection, few, names));
    return this.connection.rows<LostKey>(
      `select ${text} as key, coalesce(min(a._daybook_name), '') as file from ${few} l join ${this.table} a on ${isSame} group by 1 order by 2, 1`,
    );
  }

  /** A condition on the source's rows. */
  private isDue(columns: readonly Column[]): string {
    const { dialect } = this.connection;
    const { model, dueUntilMs, closed } = this.accounted;
    const read = readByValue(model);
    const at =
      read === undefined ? INTERVAL_COLUMN : instantOf(dialect, byColumnOf({ columns }, read), model.grid.zone.name);
    const isAfterStart = model.lacksOpening ? ` and ${at} >= ${dialect.instant(model.grid.at(0).startMs)}` : "";
    const isOpen = closed.map((span) => ` and not (${inWindow(dialect, at, span)})`).join("");
    return `coalesce(${at} < ${dialect.instant(dueUntilMs)}${isAfterStart}${isOpen}, true)`;
  }

  private async insert(rows: StagedRows, name: string, where: string): Promise<void> {
    const { connection } = this;
    const { model } = this.accounted;
    await connection.setZone(model.grid.zone.name);
    await connection.run(
      `insert into ${this.table} select ${keyFromSource(connection, model, this.key)}, ${INTERVAL_COLUMN}, ${name},
         ${this.isDue(rows.columns)} from ${rows.relation} s where ${where}`,
    );
  }
}
