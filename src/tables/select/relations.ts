import { listOf } from "../../collections.ts";
import { failure, present } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Subscription } from "../../ledger/records.ts";
import { holdsWork } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { AnalysedSql } from "../../project/analysis.ts";
import { stepWithId } from "../../project/graph.ts";
import { mentionAsOf, readOf } from "../../project/reads.ts";
import { isWhole, type Pipeline, type Step, templateContext } from "../../project/step.ts";
import { asSql } from "../../project/template/escape.ts";
import type { Mention, Read, ReadTable } from "../../reads/read.ts";
import { readFrom, sameRead, upstreamOf } from "../../reads/registry.ts";
import { throughRead } from "../../reads/through.ts";
import { wholeRead } from "../../reads/whole.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import { type Interval, isOpening, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Target } from "../names.ts";
import { readTableOf, type StoredTable, storedOf, type ValueFilter } from "../stored.ts";
import { withOwnTables } from "./overlay.ts";
import type { OpenView } from "./views.ts";
import { editedView, projected, viewOver } from "./views.ts";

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
  protected readonly connection: Connection;
  protected readonly dialect: Dialect;
  protected readonly pipeline: Pipeline;
  protected readonly ledger: Ledger;
  protected readonly step: Step;
  protected readonly id: StepId;
  /** Goes before the step's own SQL. */
  protected label = "";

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

  /** The same, for another engine's SQL. */
  in(dialect: Dialect): this {
    return Object.assign(Object.create(this), { dialect });
  }

  stored(id: StepId): StoredTable | undefined {
    return storedOf(this.connection, this.ledger, id);
  }

  /** Those that hold the rows which its templates can ask for. */
  tablesRead(): string[] {
    const ids = [this.id, ...this.step.reads.filter(({ isIndirect }) => !isIndirect).map(({ from }) => from)];
    return ids
      .flatMap((id) => this.stored(id)?.tables ?? [])
      .flatMap(({ main, superseded }) => [main, ...listOf(superseded)]);
  }

  /** A view as it was made, which an edit that is not applied does not change. Absent if the ledger has not kept its SQL. */
  viewOf(id: StepId): OpenView | undefined {
    const definition = this.ledger.entry(id, OPENING_MS)?.built?.definition;
    const built = this.ledger.record(id)?.subscriptions[definition ?? ""];
    const step = stepWithId(this.pipeline, id);
    return this.opened(id, built?.body || (definition ?? step.definition) !== step.definition ? built : step);
  }

  protected opened(
    id: StepId,
    { body, reads = [] }: Partial<Pick<Subscription, "body" | "reads">> = {},
  ): OpenView | undefined {
    const columns = this.stored(id)?.columns;
    if (body === undefined || columns === undefined) return undefined;
    const inputs = body.inputs.map((at) => readFrom(present(reads[at], "a view's read"), id, this.step.grid.zone));
    return inputs.every(({ from }) => this.pipeline.graph.has(from)) ? { ...body, id, inputs, columns } : undefined;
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
          : this.rowsFor(mention, interval, showsInterval && mention.call === "ref", options.hasValue);
      const rows =
        options.filter === undefined ? select : this.tableOf(this.declared(mention), false).rows(options.filter);
      // Inside the reader's SQL, its CTEs would stand for the tables of their names in a view's.
      const isView = mention.call !== "this" && this.declared(mention).how === throughRead.how;
      return this.dialect.allowsBareSubquery && !isView ? `(${rows})` : `_daybook_rows_${named.push(rows)}`;
    };
    const isIncremental = options.isIncremental ?? this.isIncremental({ template }, interval);
    const text = asSql(template.render({ ...templateContext(this.step, interval), relation, isIncremental }));
    const sql = this.step.origin === undefined ? withOwnTables(this.connection, this.ledger.records, text) : text;
    if (named.length === 0) return `${sql}\n`;
    return `with ${named.map((select, at) => `_daybook_rows_${at + 1} as (${select})`).join(", ")} select * from (${this.label}${sql}\n) q`;
  }

  isIncremental({ template }: Pick<AnalysedSql, "template">, interval: Interval): boolean {
    return template.scan.names.has("is_incremental") && this.hasPast(interval);
  }

  /** The rows that a read gives an interval. */
  select(read: Read, interval: Interval, showsInterval: boolean = false, hasValue?: ValueFilter): string {
    return read.select(this.tableOf(read, showsInterval, hasValue), interval);
  }

  tableOf(read: Read, showsInterval: boolean = false, hasValue?: ValueFilter): ReadTable {
    if (read.via === undefined) return this.ownTableOf(read, showsInterval, hasValue);
    const table = this.ownTableOf(read, true);
    const chain: OpenView[] = [];
    for (let id = upstreamOf(read.via, read.reader); id !== read.from; ) {
      const view = this.neededView(id);
      if (!view.isRowWise || view.inputs[0]?.how !== wholeRead.how) throw editedView(id);
      chain.push(view);
      id = view.inputs[0].from;
    }
    return projected(chain, table, !isWhole(stepWithId(this.pipeline, read.from)), showsInterval);
  }

  /** The step's table that a read goes to, before any view. */
  protected ownTableOf(read: Read, showsInterval: boolean, hasValue?: ValueFilter): ReadTable {
    return readTableOf(
      this.dialect,
      stepWithId(this.pipeline, read.from),
      this.neededTable(read.from),
      showsInterval,
      hasValue,
    );
  }

  private neededTable(id: StepId): StoredTable {
    const stored = this.stored(id);
    if (stored !== undefined) return stored;
    throw failure(
      "no_table",
      `"${id.name}" has loaded nothing yet, so it has no columns to read.`,
      "Run again once it has.",
    );
  }

  private neededView(id: StepId): OpenView {
    this.neededTable(id);
    const view = this.viewOf(id);
    if (view === undefined) throw editedView(id);
    return view;
  }

  private rowsFor(mention: Mention, interval: Interval, showsInterval: boolean, hasValue?: ValueFilter): string {
    const read = this.declared(mention);
    if (read.how !== throughRead.how) return this.select(read, interval, showsInterval, hasValue);
    return viewOver(this.neededView(read.from), ({ from, how }, shows) => {
      const own = mentionAsOf(this.pipeline.lookUp, this.step, from);
      const needed = readOf(this.pipeline.lookUp, this.step, own);
      if (how !== wholeRead.how || !this.step.reads.some((known) => sameRead(known, needed)))
        throw editedView(read.from);
      return this.rowsFor(own, interval, shows);
    });
  }

  private declared(mention: Mention): Read {
    const { step } = this;
    // A function's SQL is not known in advance, so it may read whatever the step waits for.
    const isFunction = step.runsFunction;
    const read = readFrom(readOf(this.pipeline.lookUp, step, mention), step.id, step.grid.zone);
    const isCovered = (known: Read): boolean =>
      [read.from, read.via && upstreamOf(read.via, read.reader)].includes(known.from) &&
      read.by === undefined &&
      read.how !== throughRead.how &&
      read.extent !== "history" &&
      !read.followsDeliveries &&
      read.lookback === undefined;
    const isOpened = read.extent === "window" && this.ledger.entry(read.from, OPENING_MS)?.built?.rows;
    if (
      isOpened &&
      step.extracts &&
      !step.items &&
      step.hasHistory === undefined &&
      !isWhole(stepWithId(this.pipeline, read.from))
    )
      throw failure(
        "undeclared_read",
        `"${mention.step}" has rows in its opening interval, and this source has none, so it would never be given them.`,
        "Set `history: true` to be called for those too, or `history: false`.",
      );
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

  protected ownRows(interval: Interval, showsInterval: boolean): string {
    const stored = this.stored(this.id);
    if (stored === undefined) {
      throw failure(
        "no_table",
        `"${this.step.name}" has loaded nothing yet, so \`this\` has no columns.`,
        this.step.source === undefined
          ? "Put its use inside {% if is_incremental() %} … {% endif %}."
          : "Run again once it has.",
      );
    }
    const table = readTableOf(this.dialect, this.step, stored, showsInterval);
    return this.step.reads.find((read) => read.isOwnPast)?.select(table, interval) ?? table.rows();
  }
}

export function sqlOf(step: Step): AnalysedSql {
  return present(step.sql, "the step's SQL");
}
