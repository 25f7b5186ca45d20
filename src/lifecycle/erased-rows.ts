// The same match as files get when they are read, for rows that are in the warehouse.

import { selectLines } from "../drivers/embedded.ts";
import { refusal } from "../errors.ts";
import { blankedAmong, type Erasure, hasValuesSql, isErasedSql } from "../ingest/erasure.ts";
import type { Built } from "../ledger/records.ts";
import { refuseBlanking } from "../project/lifecycle.ts";
import type { Personal, Step } from "../project/step.ts";
import { type Column, DELETED } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import type { Dialect } from "../sql/dialect.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../sql/text.ts";
import { asOneInterval, rowsByInterval } from "../tables/checksums.ts";
import { deliveriesOf } from "../tables/names.ts";
import { REJECT_COLUMNS } from "../tables/rejects.ts";
import type { StagedRows } from "../tables/staged.ts";
import type { StoredTable } from "../tables/stored.ts";
import { suggest } from "../text.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import { erasureOf } from "./erased-list.ts";

const [HASHES, SIFTED] = ["_daybook_hashes", "_daybook_sifted"];

export type ErasedCounts = Map<number, Pick<Built, "erased" | "blanked">>;

/** A field as a load would have typed it, for the types that identify people. Any other is NULL. */
function fieldOfReject(dialect: Dialect, { name, type }: Column): string {
  const text = `nullif(_daybook_row ->> ${quoteText(name)}, '')`;
  if (type === "VARCHAR") return text;
  if (type === "UUID") return `lower(trim(${text}))`;
  if (!/^(U?[A-Z]*INT(EGER)?|DECIMAL.*|DOUBLE|FLOAT)$/.test(type)) return `cast(null as ${dialect.typeSql(type)})`;
  const isWhole = `regexp_replace(${text}, '^ *[+-]?0*([0-9]{1,18}|[0-9]{1,3}(,[0-9]{3}){1,5})([.]0*)? *$', '') = ''`;
  return `case when ${isWhole} then cast(cast(replace(trim(${text}), ',', '') as decimal(38, 0)) as bigint) end`;
}

export class ErasedRows {
  private readonly connection: Connection;
  private readonly erasure: Erasure;
  private readonly hashes: string;

  private constructor(connection: Connection, erasure: Erasure, hashes: string) {
    this.connection = connection;
    this.erasure = erasure;
    this.hashes = hashes;
  }

  static async of(connection: Connection, erasure: Erasure): Promise<ErasedRows> {
    const relation = await (await connection.files.bring(await selectLines(erasure.path), HASHES)).relation();
    return new ErasedRows(connection, erasure, `select line from ${relation} h`);
  }

  /** How many of each interval's rows are to be removed or blanked. One with none is absent. */
  async count(rows: StagedRows): Promise<ErasedCounts> {
    const counts = await rowsByInterval(this.connection, rows.relation, await this.changes(rows));
    return new Map(
      [...counts].map(([startMs, count]) => [
        startMs,
        this.erasure.blank.length === 0 ? { erased: count } : { blanked: count },
      ]),
    );
  }

  /** The rows as they are to be, in a temporary table. */
  async sift(rows: StagedRows): Promise<StagedRows> {
    const { columns, relation } = rows;
    const blanked = blankedAmong(this.erasure, columns);
    const list = columns.map((column) => {
      const name = quoteName(column.name);
      return blanked.includes(column)
        ? `cast(case when not _daybook_theirs then ${name} end as ${this.connection.dialect.typeSql(column.type)}) as ${name}`
        : name;
    });
    const marked = `select *, ${await this.changes(rows)} as _daybook_theirs from ${relation} t`;
    const count = await this.connection.createTemp(
      SIFTED,
      `select ${list.join(", ")}, ${INTERVAL_COLUMN} from (${marked}) m${this.erasure.blank.length === 0 ? " where not _daybook_theirs" : ""}`,
    );
    return { relation: SIFTED, columns, count };
  }

  /** A step's rejects, each with `_daybook_theirs`. They have only the text of their fields to go by. */
  async rejectsOf({ tables, columns }: StoredTable): Promise<string> {
    const texts = columns.map(
      (column) => `${fieldOfReject(this.connection.dialect, column)} as ${quoteName(column.name)}`,
    );
    const own = REJECT_COLUMNS.map(({ name }) => `${quoteName(name)} as _daybook_${name}`);
    const from = `(select *, ${texts.join(", ")} from (select ${own.join(", ")}, ${INTERVAL_COLUMN} from ${tables.rejects}) r)`;
    const isTheirs = await this.isTheirs(from, this.erasure);
    return `(select ${REJECT_COLUMNS.map(({ name }) => `_daybook_${name} as ${quoteName(name)}`).join(", ")}, ${INTERVAL_COLUMN}, ${isTheirs} as _daybook_theirs from ${from} t)`;
  }

  private async changes({ relation, columns }: StagedRows): Promise<string> {
    return `(${await this.isTheirs(relation, this.erasure)} and ${hasValuesSql(this.erasure, columns)})`;
  }

  private isTheirs(relation: string, erasure: Erasure): Promise<string> {
    const { connection, hashes } = this;
    return isErasedSql(erasure, {
      dialect: connection.dialect,
      describe: (select) => connection.describe(select),
      from: `${relation} t`,
      hashes,
    });
  }
}

/** A name in `blank` that is none of a step's columns would leave the one that was meant as it is. */
export function demandBlankable({ blank }: Personal, columns: readonly Column[], key: readonly string[] = []): void {
  const unknown = blank.find((name) => !columnNamed(columns, name));
  if (unknown !== undefined)
    throw refusal(
      "bad_option",
      `\`blank\` names "${unknown}", which is none of its columns.`,
      suggest(
        unknown,
        columns.map(({ name }) => name),
      ),
    );
  refuseBlanking(blank, key);
}

/** A model's new rows, less those of erased people. */
export async function withoutErased(connection: Connection, step: Step, rows: StagedRows): Promise<StagedRows> {
  const erasure = await erasureOf(step);
  if (erasure === undefined) return rows;
  demandBlankable(erasure, rows.columns);
  const theirs = await ErasedRows.of(connection, erasure);
  const erased = await theirs.count(rows);
  return erased.size === 0 ? rows : { ...(await theirs.sift(rows)), erased };
}

/** All the rows that a step's intervals have delivered, but for a source's deletes, which have only a key. */
export function deliveredRows(
  connection: Connection,
  step: Step,
  { tables, columns, shape }: StoredTable,
  where: string = "true",
): StagedRows {
  const all =
    shape.holds === "whole" ? asOneInterval(connection, tables.main) : `(${deliveriesOf(tables, columns, where)})`;
  return { columns, relation: step.keying?.isFromSource ? `(select * from ${all} d where not ${DELETED.name})` : all };
}
