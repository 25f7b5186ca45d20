import { sum } from "../collections.ts";
import type { LoadedFiles } from "../ingest/staged-files.ts";
import type { Cell } from "../plan/planner.ts";
import type { Step } from "../project/step.ts";
import { inIntervals, inWindow } from "../sql/clauses.ts";
import { columnConflict, columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { holdsType } from "../sql/types.ts";
import { fingerprintOfRow, rowsByInterval } from "../tables/checksums.ts";
import { aligned, type StagedRows } from "../tables/staged.ts";
import type { StoredTable } from "../tables/stored.ts";
import type { Interval } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { type AuditedStep, lossesOf } from "./counts.ts";
import { deletesIn, loadedRowsOf } from "./rows.ts";

interface Difference {
  readonly at: number;
  readonly lost: number;
  readonly duplicated: number;
  readonly unexpected: number;
}

/** Compares a source's table with its files, whole row by whole row. */
export class RowAudit {
  private readonly connection: Connection;
  private readonly step: Step;
  private readonly stored: StoredTable | undefined;
  /** The table's rows by interval, less those that have been accounted for. */
  private unexplained = new Map<number, number>();
  private readonly differences: Difference[] = [];
  private readonly totals = { arrived: 0, rejected: 0, erased: 0, unverifiable: 0 };

  constructor(connection: Connection, step: Step, stored: StoredTable | undefined) {
    this.connection = connection;
    this.step = step;
    this.stored = stored;
  }

  private get table(): string {
    return this.stored === undefined ? "" : loadedRowsOf(this.connection, this.step, this.stored);
  }

  async begin(): Promise<void> {
    if (this.stored !== undefined) this.unexplained = await rowsByInterval(this.connection, this.table, "true");
  }

  /** For an interval whose files are gone, or cannot be read. */
  cannotVerify({ interval }: Cell): void {
    this.totals.unverifiable += this.take(interval.startMs);
  }

  /** For an interval whose files can be counted, and not read. Gives how many rows are lost. */
  compareCounts({ interval, entry }: Cell, arrived: number): number {
    const rejected = entry?.built?.rejected ?? 0;
    const lost = Math.max(0, arrived - rejected - this.take(interval.startMs));
    this.totals.arrived += arrived;
    this.totals.rejected += rejected;
    this.differences.push({ at: interval.startMs, lost, duplicated: 0, unexpected: 0 });
    return lost;
  }

  /** In the `partial` intervals some files are gone, so a row that the others lack is no fault. */
  async compare(
    cells: readonly Cell[],
    rows: StagedRows,
    files: ReadonlyMap<number, LoadedFiles>,
    partial: ReadonlySet<Cell>,
  ): Promise<void> {
    const starts = new Set([...partial].map(({ interval }) => interval.startMs));
    for (const found of await this.differencesIn(cells, rows, files)) {
      if (starts.has(found.at)) this.totals.unverifiable += found.duplicated + found.unexpected;
      this.differences.push(starts.has(found.at) ? { ...found, duplicated: 0, unexpected: 0 } : found);
    }
  }

  private async differencesIn(
    cells: readonly Cell[],
    rows: StagedRows,
    files: ReadonlyMap<number, LoadedFiles>,
  ): Promise<Difference[]> {
    const counted: Difference[] = [];
    const { stored, connection } = this;
    const fits = stored !== undefined && columnConflict(stored.columns, rows.columns, true) === undefined;
    const isComplete =
      fits && rows.columns.every(({ name, type }) => holdsType(columnNamed(stored.columns, name)?.type ?? "", type));
    const byRow: Interval[] = [];
    for (const { interval, entry } of cells) {
      const { rows: good = 0, rejected = 0, erased: { removed = 0 } = {} } = files.get(interval.startMs) ?? {};
      this.totals.arrived += good + rejected + removed;
      this.totals.erased += removed;
      this.totals.rejected += rejected;
      const loaded = this.take(interval.startMs);
      // Rows that an earlier definition made can only be counted.
      if (isComplete && loaded > 0 && (entry?.built?.definition ?? this.step.definition) === this.step.definition)
        byRow.push(interval);
      else
        counted.push({
          at: interval.startMs,
          lost: Math.max(0, good - loaded),
          duplicated: 0,
          unexpected: Math.max(0, loaded - good),
        });
    }
    if (stored === undefined || byRow.length === 0) return counted;
    const list = `${fingerprintOfRow(connection.dialect, stored.columns)} as _daybook_print, ${INTERVAL_COLUMN}`;
    const where = inIntervals(connection.dialect, byRow);
    const total = (amount: string): string => `cast(sum(${amount}) as bigint)`;
    const found = await connection.rows<Difference>(
      `select ${connection.dialect.epochMs(INTERVAL_COLUMN)} as at, ${total("greatest(came - held, 0)")} as lost,
         ${total("case when came > 0 then greatest(held - came, 0) else 0 end")} as duplicated,
         ${total("case when came = 0 then held else 0 end")} as unexpected
       from (select ${INTERVAL_COLUMN}, sum(_daybook_came) as came, sum(1 - _daybook_came) as held from (
           select ${list}, 1 as _daybook_came from (${aligned(connection, rows, stored.columns)}) f where ${where}
           union all select ${list}, 0 from ${this.table} t where ${where}) b
         group by _daybook_print, ${INTERVAL_COLUMN}) g
       group by ${INTERVAL_COLUMN}`,
    );
    return [...counted, ...found];
  }

  async result(pipeline: string, range: Interval): Promise<AuditedStep> {
    const deletes = await deletesIn(
      this.connection,
      this.stored,
      inWindow(this.connection.dialect, INTERVAL_COLUMN, range),
    );
    const { arrived, rejected, erased, unverifiable } = this.totals;
    const rest = [...this.unexplained].filter(([at]) => at >= range.startMs);
    const lost = sum(this.differences, (each) => each.lost);
    return {
      pipeline,
      step: this.step.name,
      counts: "rows",
      arrived,
      loaded: Math.max(0, arrived - rejected - erased - lost - (deletes.deleted ?? 0)),
      rejected,
      ...deletes,
      ...(erased > 0 && { erased }),
      lost,
      duplicated: sum(this.differences, (each) => each.duplicated),
      unverifiable,
      unexpected: sum(this.differences, (each) => each.unexpected) + sum(rest, ([, rows]) => rows),
      later: sum(rest, ([at, rows]) => (at >= range.endMs ? rows : 0)),
      losses: lossesOf(this.step, this.differences),
      lostSample: [],
    };
  }

  private take(startMs: number): number {
    const rows = this.unexplained.get(startMs) ?? 0;
    this.unexplained.delete(startMs);
    return rows;
  }
}
