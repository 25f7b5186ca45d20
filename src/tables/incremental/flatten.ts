// A step's SQL with the views that it reads written out, and a name for each table beneath them. The analysis reads this
// very text, and a narrowed run only puts other rows behind those names.

import { shortHash } from "../../hash.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Address, ReadRecord } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { AnalysedSql } from "../../project/analysis.ts";
import { stepWithId } from "../../project/graph.ts";
import { isView, isWhole, type Pipeline } from "../../project/step.ts";
import { directRead } from "../../reads/direct.ts";
import type { Read, ReadTable } from "../../reads/read.ts";
import { addressOf, readFrom, sameAddress, upstreamOf } from "../../reads/registry.ts";
import { wholeRead } from "../../reads/whole.ts";
import type { Column } from "../../sql/column.ts";
import { INSTANT_TYPE } from "../../sql/columns.ts";
import { wordsIn } from "../../sql/facts.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import type { Input } from "../../sql/ties/relation.ts";
import type { Obstacle } from "../../sql/ties/ties.ts";
import { ALL_TIME, type Interval, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { Target } from "../names.ts";
import { Relations } from "../select/relations.ts";
import { labelOf, type OpenView, viewOver } from "../select/views.ts";
import type { StoredTable, ValueFilter } from "../stored.ts";

/** One place where SQL asks for a step's rows. */
export interface Site extends Input {
  readonly read: ReadRecord;
  /** Why it is not known which of its rows change, if it is not. */
  readonly why?: string | undefined;
  /** Its table, where an index on that finds its rows. */
  readonly table?: string | undefined;
  /** A SELECT of its rows, or of those that meet a condition on the columns that have a type. */
  rows(where?: string): string;
}

export interface FlatSql {
  readonly sql: string;
  readonly sites: readonly Site[];
  readonly views: readonly Address[];
  /** It, or one of those, names the interval's column. */
  readonly seesInterval: boolean;
  /** It changes with the SQL, and with the columns of what that reads. */
  readonly basis: string;
}

export type Reader = Target & { readonly pipeline: Pipeline };

const VALIDITY: readonly Column[] = ["_valid_from", "_valid_to"].map((name) => ({ name, type: "" }));

function untyped(columns: readonly Column[], but: readonly string[] = []): Column[] {
  return columns.map(({ name, type }) => ({ name, type: but.includes(name) ? type : "" }));
}

class FlatRelations extends Relations {
  private readonly sites: Site[] = [];
  private readonly views: Address[] = [];
  private readonly known: Relations;
  private viewSeesInterval = false;

  constructor(connection: Connection, ledger: Ledger, reader: Reader, known: Relations) {
    super(connection, ledger, reader, { ...connection.dialect, allowsBareSubquery: false });
    this.known = known;
    this.label = labelOf(reader.id);
  }

  flat(sql: string, words?: ReadonlySet<string>): FlatSql {
    const { sites, views } = this;
    return {
      sql,
      sites,
      views,
      seesInterval: this.viewSeesInterval || words?.has(INTERVAL_COLUMN) === true,
      basis: shortHash(JSON.stringify([sql, views, sites.map(({ read, columns }) => [read, columns])])),
    };
  }

  override stored(id: StepId): StoredTable | undefined {
    return this.known.stored(id);
  }

  override viewOf(id: StepId): OpenView | undefined {
    const view = this.known.viewOf(id);
    if (view !== undefined && this.isFollowable(view)) this.noteView(id);
    this.viewSeesInterval ||= view !== undefined && wordsIn(view.sql).has(INTERVAL_COLUMN);
    return view;
  }

  protected override ownRows(_: Interval, showsInterval: boolean): string {
    const own = readFrom({ step: this.id.name, how: wholeRead.how }, this.id, this.step.grid.zone);
    return this.asSite(own, showsInterval).rows();
  }

  protected override ownTableOf(read: Read, showsInterval: boolean, _?: ValueFilter): ReadTable {
    const view = isView(stepWithId(this.pipeline, read.from)) ? this.viewOf(read.from) : undefined;
    if (view === undefined || !this.isFollowable(view)) return this.asSite(read, showsInterval);
    const rows = (): string => viewOver(view, (input, shows) => this.select(input, ALL_TIME, shows));
    return { ...super.ownTableOf(read, false), rows };
  }

  /** Whether all that can change its rows is a write that this step hears of. Only the pipelines that it reads lock its own. */
  private isFollowable({ id, inputs }: OpenView): boolean {
    const pipelines = new Set([this.id.pipeline, ...this.step.reads.map(({ from }) => from.pipeline)]);
    return (
      // Written out, its times would be read in this step's zone.
      stepWithId(this.pipeline, id).grid.zone === this.step.grid.zone &&
      this.ledger.entry(id, OPENING_MS)?.built?.watched === undefined &&
      stepWithId(this.pipeline, id).reads.every(({ how }) => how !== directRead.how) &&
      inputs.every(({ from }) => pipelines.has(from.pipeline))
    );
  }

  private noteView(id: StepId): void {
    const address = addressOf(id, this.id);
    if (!this.views.some((other) => sameAddress(address, other))) this.views.push(address);
  }

  private asSite(read: Read, showsInterval: boolean): ReadTable {
    const table = super.ownTableOf(read, showsInterval);
    const upstream = stepWithId(this.pipeline, read.from.live);
    const isAnchor = read.sortsBy !== undefined;
    const add = (own: Pick<Site, "columns" | "rows" | "why" | "table">): string => {
      const via = isAnchor && read.via ? addressOf(upstreamOf(read.via, read.reader), this.id) : undefined;
      const record = {
        ...addressOf(read.from.live, this.id),
        how: read.how,
        by: read.by,
        lookback: read.lookback,
        via,
      };
      const name = `_daybook_site_${this.sites.length}`;
      this.sites.push({ ...own, name, read: record, isAnchor });
      return `select * from ${name}`;
    };
    const columns = [
      ...table.columns,
      ...(showsInterval && !isWhole(upstream) ? [{ name: INTERVAL_COLUMN, type: INSTANT_TYPE }] : []),
    ];
    const unseen =
      upstream.source?.table !== undefined
        ? `"${upstream.name}", which another tool loads`
        : isView(upstream)
          ? `the view "${upstream.name}", whose inputs are only watched`
          : undefined;
    const isPlain = unseen === undefined && (isAnchor || read.how === wholeRead.how);
    const isDumps = upstream.keying?.isSnapshot === true;
    return {
      ...table,
      rows: (): string =>
        add({
          columns: isPlain ? columns : untyped(columns),
          rows: table.rows,
          why: unseen,
          table: this.stored(read.from)?.tables.main,
        }),
      rowsKeptBefore: (): string => add({ columns: untyped(columns), rows: table.rows }),
      versions: (): string =>
        add({
          // A delivery may change any version of its key.
          columns: [...untyped(table.columns, isDumps || !isWhole(this.step) ? [] : table.key), ...VALIDITY],
          rows: table.versions,
          why: isDumps ? `the dumps of "${upstream.name}", each of which may end any version` : undefined,
        }),
    };
  }
}

/** `known` has the tables and views to go by. In a check, `this` is a site like any other. */
export function flatten(
  connection: Connection,
  ledger: Ledger,
  reader: Reader,
  sql: AnalysedSql,
  interval: Interval = ALL_TIME,
  known: Relations = new Relations(connection, ledger, reader),
): FlatSql {
  const relations = new FlatRelations(connection, ledger, reader, known);
  return relations.flat(relations.render(sql, interval), sql.facts.words);
}

/** The same for all the rows of the view that a read goes through. */
export function flattenRead(connection: Connection, ledger: Ledger, reader: Reader, read: ReadRecord): FlatSql {
  const relations = new FlatRelations(connection, ledger, reader, new Relations(connection, ledger, reader));
  const whole = readFrom({ ...read, how: wholeRead.how, by: undefined }, reader.id, reader.step.grid.zone);
  return relations.flat(relations.select(whole, ALL_TIME));
}

/** An obstacle in words, with its line in the step's own SQL or in a view's. */
export function describeObstacle({ sql }: FlatSql, own: StepId, { what, offset }: Obstacle): string {
  const before = Buffer.from(sql)
    .subarray(0, offset ?? 0)
    .toString();
  const label = [...before.matchAll(/\/\* _daybook (\S+) \*\//g)].at(-1);
  if (label === undefined) return what;
  const line = before.slice(label.index).split("\n").length;
  return `${what} on line ${line}${label[1] === own.name ? "" : ` of "${label[1]}"`}`;
}
