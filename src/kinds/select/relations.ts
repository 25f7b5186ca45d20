import type { Connection } from "../../engines/warehouse.ts";
import { failure, present } from "../../errors.ts";
import { type Column, holdsWork, type Ledger } from "../../ledger/records.ts";
import { lastEndedBy, windowOf } from "../../plan/windows.ts";
import { stepNamed } from "../../project/graph.ts";
import { readOf, sameRead } from "../../project/reads.ts";
import { dependsOnPast, type Pipeline, type Read, type Step, templateContext } from "../../project/step.ts";
import { asSql } from "../../project/template/escape.ts";
import type { Mention } from "../../project/template/functions.ts";
import type { Template } from "../../project/template/template.ts";
import { inWindow, nameList, valueInWindow } from "../../sql/clauses.ts";
import { demandTimeColumn } from "../../sql/columns.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { preference, speltAs } from "../../tables/merge.ts";
import { deliveriesOf, type Tables, tablesOf } from "../../tables/names.ts";
import { OPENING } from "../../time/grid.ts";
import { type Interval, isOpening, OPENING_MS, reachMs } from "../../time/interval.ts";

export interface StoredTable {
  readonly tables: Tables;
  readonly columns: readonly Column[];
}

/** A step's tables, if it has made them. */
export function storedOf(
  connection: Connection,
  pipeline: Pipeline,
  ledger: Ledger,
  key: string,
): StoredTable | undefined {
  const record = ledger.records.get(key);
  return record?.columns && { tables: tablesOf(connection, pipeline.name, key, record.shape), columns: record.columns };
}

export function byColumnOf(stored: Pick<StoredTable, "columns">, read: Read): Column {
  const complaint = `by='${read.by}' names no date or timestamp column of "${read.step}".`;
  return demandTimeColumn(stored.columns, read.by ?? "", "no_column", complaint);
}

/** Turns what one step's templates say about tables into SQL. */
export class Relations {
  private readonly connection: Connection;
  private readonly pipeline: Pipeline;
  private readonly ledger: Ledger;
  private readonly step: Step;
  private readonly key: string;

  constructor(connection: Connection, ledger: Ledger, execution: { pipeline: Pipeline; step: Step; key: string }) {
    this.connection = connection;
    this.ledger = ledger;
    this.pipeline = execution.pipeline;
    this.step = execution.step;
    this.key = execution.key;
  }

  stored(key: string): StoredTable | undefined {
    return storedOf(this.connection, this.pipeline, this.ledger, key);
  }

  /** The template as one SELECT. `own` stands for `this` in a check, and `filter` picks the rows in place of the interval. */
  render(
    template: Template,
    interval: Interval,
    options: { own?: string; isIncremental?: boolean; filter?: string } = {},
  ): string {
    const named: string[] = [];
    // Hidden unless asked for by name, so that `select *` can be written as it is.
    const showsInterval = new RegExp(`\\b${INTERVAL_COLUMN}\\b`).test(template.source);
    const relation = (mention: Mention): string => {
      const select =
        mention.call === "this"
          ? (options.own ?? this.ownRows(interval, showsInterval))
          : this.select(this.declared(mention), interval, showsInterval && mention.call === "ref");
      const rows =
        options.filter === undefined
          ? select
          : `${this.select({ step: mention.step ?? "", how: "whole" }, interval)} where ${options.filter}`;
      return this.connection.dialect.allowsBareSubquery ? `(${rows})` : `_daybook_rows_${named.push(rows)}`;
    };
    const isIncremental =
      options.isIncremental ?? (template.scan.names.has("is_incremental") && this.hasPast(interval));
    const sql = asSql(
      template.render({ ...templateContext(this.pipeline, this.step, interval), relation, isIncremental }),
    );
    if (named.length === 0) return `${sql}\n`;
    return `with ${named.map((select, at) => `_daybook_rows_${at + 1} as (${select})`).join(", ")} select * from (${sql}\n) q`;
  }

  /** The rows that a read gives an interval. */
  select(read: Read, interval: Interval, showsInterval: boolean = false): string {
    const { dialect } = this.connection;
    const stored = this.stored(read.step);
    if (stored === undefined)
      throw failure(
        "no_table",
        `"${read.step}" has loaded nothing yet, so it has no columns to read.`,
        "Run again once it has.",
      );
    const upstream = stepNamed(this.pipeline, read.step);
    const list = nameList(
      showsInterval && upstream.spec.kind !== "table" ? [...stored.columns, INTERVAL_COLUMN] : stored.columns,
    );
    const all = `select ${list} from ${stored.tables.main}`;
    const { zone } = this.step.grid;
    if (read.how === "interval")
      return `${all} where ${inWindow(dialect, INTERVAL_COLUMN, windowOf(read, interval, zone))}`;
    if (read.how === "by")
      return `${all} where ${valueInWindow(dialect, byColumnOf(stored, read), zone.name, windowOf(read, interval, zone))}`;
    if (read.how !== "asOf") return all;

    const last = lastEndedBy(upstream.grid, interval.endMs);
    const ended = last < OPENING ? "false" : `${INTERVAL_COLUMN} < ${dialect.instant(reachMs(upstream.grid.at(last)))}`;
    if (upstream.keying === undefined) return `${all} where ${ended}`;
    const keying = speltAs(upstream.keying, stored.columns);
    return `select ${list} from (
      select *, row_number() over (partition by ${nameList(keying.columns)} order by ${preference(keying)}) as _daybook_rank
      from (${deliveriesOf(stored.tables, stored.columns, ended)}) d) r where _daybook_rank = 1`;
  }

  private declared(mention: Mention): Read {
    const { step } = this;
    // A function's SQL is not known in advance, so it may read whatever the step waits for.
    const isFunction = step.spec.kind === "task" || step.spec.kind === "source";
    const read = readOf(this.pipeline.spec, step.spec, mention);
    const isCovered = (known: Read): boolean =>
      known.step === read.step && read.how !== "by" && read.how !== "asOf" && read.lookback === undefined;
    if (step.reads.some((known) => sameRead(known, read) || (isFunction && isCovered(known)))) return read;
    throw failure(
      "undeclared_read",
      `${mention.call}('${mention.step}') is not among the step's known dependencies, so a change there would go unnoticed.`,
      isFunction
        ? "Name the step in `dependsOn`, and leave `by`, `lookback` and rows_as_of() to a model."
        : "Give it literal arguments.",
    );
  }

  private hasPast(interval: Interval): boolean {
    if (!dependsOnPast(this.step)) return this.ledger.hasWork(this.key);
    return (
      !isOpening(interval) &&
      (interval.startMs > this.step.grid.at(0).startMs || holdsWork(this.ledger.entry(this.key, OPENING_MS))) &&
      this.stored(this.key) !== undefined
    );
  }

  private ownRows(interval: Interval, showsInterval: boolean): string {
    const stored = this.stored(this.key);
    if (stored === undefined) {
      throw failure(
        "no_table",
        "`this` has no columns until the model has run once.",
        "Put its use inside {% if is_incremental() %} … {% endif %}.",
      );
    }
    const all = `select ${nameList(showsInterval ? [...stored.columns, INTERVAL_COLUMN] : stored.columns)} from ${stored.tables.main}`;
    return dependsOnPast(this.step)
      ? `${all} where ${INTERVAL_COLUMN} < ${this.connection.dialect.instant(interval.startMs)}`
      : all;
  }
}

export function sqlOf(step: Step): Template {
  return present(step.templates.sql, "the step's SQL");
}
