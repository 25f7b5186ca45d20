// Changes the versions in a side table, so that it stores only what differs between dumps, in whatever order those come.

import { LOSS_ALWAYS_ALLOWED } from "../../sources/loss.ts";
import { nameList, sameKey } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { DELETED } from "../../sql/column.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { fingerprintOfRow } from "../../tables/checksums.ts";
import { dumpsOf, IS_VERSION, standsAt, UNTIL } from "../../tables/dumps.ts";
import { countOf, hasNullKeys } from "../../tables/queries.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

const CHANGED = "_daybook_changed_versions";
const [FROM, TO] = [INTERVAL_COLUMN, UNTIL.name];

export class Versions {
  /** The starts of the dumps' intervals. */
  readonly dumps: Set<number> = new Set();
  private readonly connection: Connection;
  private readonly side: string;
  private readonly columns: readonly Column[];
  private readonly key: readonly string[];

  constructor(connection: Connection, side: string, columns: readonly Column[], key: readonly string[]) {
    this.connection = connection;
    this.side = side;
    this.columns = [...columns, DELETED];
    this.key = key;
  }

  async load(): Promise<this> {
    const { connection } = this;
    const rows = await connection.rows<{ at: number }>(
      `select ${connection.dialect.epochMs(FROM)} as at from (${dumpsOf(this.side)}) d`,
    );
    for (const { at } of rows) this.dumps.add(at);
    return this;
  }

  before(ms: number): number | undefined {
    return [...this.dumps].reduce<number | undefined>(
      (last, at) => (at < ms && at > (last ?? at - 1) ? at : last),
      undefined,
    );
  }

  after(ms: number): number | undefined {
    return [...this.dumps].reduce<number | undefined>(
      (next, at) => (at > ms && at < (next ?? at + 1) ? at : next),
      undefined,
    );
  }

  /** Makes a SELECT's rows the dump of an interval. With none, the interval has no dump, and the one before it stands. */
  async put(startMs: number, dump: string | undefined): Promise<void> {
    const { connection, side, columns } = this;
    if (dump === undefined && !this.dumps.has(startMs)) return;
    const nextMs = this.after(startMs);
    const [at, next] = [
      connection.dialect.instant(startMs),
      nextMs === undefined ? "cast(null as timestamptz)" : connection.dialect.instant(nextMs),
    ];
    const list = nameList(columns);
    const reaches = `${IS_VERSION} and (${TO} is null or ${TO} >= ${at})`;
    const near = `${reaches}${nextMs === undefined ? "" : ` and ${FROM} <= ${next}`}`;
    const rows = dump ?? `select * from ${side} where ${reaches} and ${FROM} < ${at}`;
    // For each content: when it began if that was earlier, whether this dump has it, and whether the next has it and until when.
    const isLater = `not _daybook_new and ${nextMs === undefined ? "false" : `(${TO} is null or ${TO} > ${next})`}`;
    const over = "over (partition by _daybook_print)";
    const facts = `select *, min(case when ${FROM} < ${at} then ${FROM} end) ${over} as _daybook_began, bool_or(_daybook_new) ${over} as _daybook_now,
        bool_or(${isLater}) ${over} as _daybook_later, max(case when ${isLater} then ${TO} end) ${over} as _daybook_ends,
        count(*) ${over} as _daybook_count, min(case when not _daybook_new then ${FROM} end) ${over} as _daybook_first,
        max(${TO}) ${over} as _daybook_last
      from (select *, ${fingerprintOfRow(connection.dialect, columns)} as _daybook_print from (
        select ${list}, ${FROM}, ${TO}, false as _daybook_new from ${side} where ${near}
        union all select ${list}, null, null, true from (${rows}) n) b) p`;
    const [begins, ends] = [
      `coalesce(_daybook_began, ${at})`,
      `case when _daybook_later then _daybook_ends else ${next} end`,
    ];
    const stays = `_daybook_now and _daybook_count = 2 and _daybook_first = ${begins} and _daybook_last is not distinct from ${ends}`;
    const count = await connection.createTemp(CHANGED, `select * from (${facts}) f where not (${stays})`);
    const marker = `${FROM} = ${at} and ${TO} = ${at}`;
    if (count > 0) {
      await connection.edit.delete(side, {
        using: `${CHANGED} c`,
        where: `not c._daybook_new and (t.${TO} is null or t.${TO} > t.${FROM}) and t.${FROM} = c.${FROM}
          and ${sameKey(this.key, "t", "c", await hasNullKeys(connection, CHANGED, this.key))}`,
      });
      await connection.edit.insert(
        side,
        [...this.columns, FROM, TO],
        `select ${list}, ${begins}, ${ends} from ${CHANGED} where _daybook_new
         union all select ${list}, ${FROM}, ${at} from ${CHANGED} where not _daybook_now and ${FROM} < ${at}
         union all select ${list}, ${next}, ${TO} from ${CHANGED} where not _daybook_now and ${isLater}`,
      );
    }
    if (dump === undefined) await connection.edit.delete(side, { where: marker });
    else if (!this.dumps.has(startMs))
      await connection.edit.insert(side, [FROM, TO, DELETED], `select ${at}, ${at}, false`);
    if (dump === undefined) this.dumps.delete(startMs);
    else this.dumps.add(startMs);
  }

  /** How many keys a dump lacks of the one before it, if that is most of them. */
  async mostlyDeletedAt(startMs: number | undefined): Promise<{ deleted: number; of: number } | undefined> {
    const { connection, side } = this;
    const beforeMs = startMs === undefined || !this.dumps.has(startMs) ? undefined : this.before(startMs);
    if (startMs === undefined || beforeMs === undefined) return undefined;
    const [earlier, later] = [beforeMs, startMs].map(connection.dialect.instant) as [string, string];
    const keys = (where: string): string =>
      `select ${nameList(this.key)} from ${side} where ${IS_VERSION} and ${where}`;
    const deleted = await countOf(
      connection,
      `${keys(`${TO} = ${later} and not ${DELETED.name}`)} except ${keys(`${FROM} = ${later}`)}`,
    );
    const of =
      deleted <= LOSS_ALWAYS_ALLOWED
        ? 0
        : await countOf(connection, keys(`${standsAt(earlier)} and not ${DELETED.name}`));
    return of > 0 && deleted * 2 > of ? { deleted, of } : undefined;
  }
}
