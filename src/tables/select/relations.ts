import { failure, present } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { holdsWork } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { AnalysedSql } from "../../project/analysis.ts";
import { stepWithId } from "../../project/graph.ts";
import { readOf } from "../../project/reads.ts";
import { type Pipeline, type Step, templateContext } from "../../project/step.ts";
import { asSql } from "../../project/template/escape.ts";
import type { Mention, Read, ReadTable } from "../../reads/read.ts";
import { readFrom, sameRead } from "../../reads/registry.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { type Interval, isOpening, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Target } from "../names.ts";
import { readTableOf, type StoredTable, storedOf, type ValueFilter } from "../stored.ts";

export interface RenderOptions {
  /** What `this` stands for in a check. */
  readonly own?: string;
  readonly isIncremental?: boolean;
  /** Picks the rows in place of the interval. */
  readonly filter?: string | undefined;
  /** Without it, `rows_per` gives the rows of every value. */
  readonly hasValue?: ValueFilter;
}

/** Turns what one step's templates say about tables into SQL. */
export class Relations {
  private readonly connection: Connection;
  private readonly dialect: Dialect;
  private readonly pipeline: Pipeline;
  private readonly ledger: Ledger;
  private readonly step: Step;
  private readonly id: StepId;

  constructor(
    connection: Connection,
    ledger: Ledger,
    target: Target & { readonly pipeline: Pipeline },
    dialect: Dialect = connection.dialect,
  ) {
    this.dialect = dialect;
    this.connection = connection;
    this.ledger = ledger;
    this.pipeline = target.pipeline;
    this.step = target.step;
    this.id = target.id;
  }

  stored(id: StepId): StoredTable | undefined {
    return storedOf(this.connection, this.ledger, id);
  }

  /** The template as one SELECT. */
  render({ template, facts }: AnalysedSql, interval: Interval, options: RenderOptions = {}): string {
    const named: string[] = [];
    // Hidden unless asked for by name, so that `select *` can be written as it is.
    const showsInterval = facts.words.has(INTERVAL_COLUMN);
    const relation = (mention: Mention): string => {
      const select =
        mention.call === "this"
          ? (options.own ?? this.ownRows(interval, showsInterval))
          : this.select(this.declared(mention), interval, showsInterval && mention.call === "ref", options.hasValue);
      const rows =
        options.filter === undefined ? select : this.tableOf(this.declared(mention), false).rows(options.filter);
      return this.dialect.allowsBareSubquery ? `(${rows})` : `_daybook_rows_${named.push(rows)}`;
    };
    const isIncremental = options.isIncremental ?? this.isIncremental({ template }, interval);
    const sql = asSql(template.render({ ...templateContext(this.step, interval), relation, isIncremental }));
    if (named.length === 0) return `${sql}\n`;
    return `with ${named.map((select, at) => `_daybook_rows_${at + 1} as (${select})`).join(", ")} select * from (${sql}\n) q`;
  }

  isIncremental({ template }: Pick<AnalysedSql, "template">, interval: Interval): boolean {
    return template.scan.names.has("is_incremental") && this.hasPast(interval);
  }

  /** The rows that a read gives an interval. */
  select(read: Read, interval: Interval, showsInterval: boolean = false, hasValue?: ValueFilter): string {
    return read.select(this.tableOf(read, showsInterval, hasValue), interval);
  }

  tableOf(read: Read, showsInterval: boolean = false, hasValue?: ValueFilter): ReadTable {
    const stored = this.stored(read.from);
    if (stored === undefined)
      throw failure(
        "no_table",
        `"${read.step}" has loaded nothing yet, so it has no columns to read.`,
        "Run again once it has.",
      );
    return readTableOf(this.dialect, stepWithId(this.pipeline, read.from), stored, showsInterval, hasValue);
  }

  private declared(mention: Mention): Read {
    const { step } = this;
    // A function's SQL is not known in advance, so it may read whatever the step waits for.
    const isFunction = step.runsFunction;
    const read = readFrom(readOf(this.pipeline.lookUp, step, mention), step.id, step.grid.zone);
    const isCovered = (known: Read): boolean =>
      known.from === read.from &&
      read.by === undefined &&
      read.extent !== "history" &&
      !read.followsDeliveries &&
      read.lookback === undefined;
    if (step.reads.some((known) => sameRead(known, read) || (isFunction && isCovered(known)))) return read;
    throw failure(
      "undeclared_read",
      `${mention.call}('${mention.step}') is not among the step's known dependencies, so a change there would go unnoticed.`,
      isFunction
        ? "Name the step in `dependsOn`, and leave `by`, `lookback`, rows_as_of() and versions() to a model."
        : "Give it literal arguments.",
    );
  }

  private hasPast(interval: Interval): boolean {
    if (!this.step.readsOwnPast) return this.ledger.hasWork(this.id);
    return (
      !isOpening(interval) &&
      (interval.startMs > this.step.grid.at(0).startMs || holdsWork(this.ledger.entry(this.id, OPENING_MS))) &&
      this.stored(this.id) !== undefined
    );
  }

  private ownRows(interval: Interval, showsInterval: boolean): string {
    const stored = this.stored(this.id);
    if (stored === undefined) {
      throw failure(
        "no_table",
        "`this` has no columns until the model has run once.",
        "Put its use inside {% if is_incremental() %} … {% endif %}.",
      );
    }
    const table = readTableOf(this.dialect, this.step, stored, showsInterval);
    return this.step.reads.find((read) => read.isOwnPast)?.select(table, interval) ?? table.rows();
  }
}

export function sqlOf(step: Step): AnalysedSql {
  return present(step.sql, "the step's SQL");
}
