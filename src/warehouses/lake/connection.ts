// The lake, for the length of one use: the ledger is PostgreSQL's, and all other SQL is DuckDB's, over a draft.

import { DUCKDB } from "../../drivers/duckdb/dialect.ts";
import type { LedgerSql } from "../../ledger/connection.ts";
import type { Row } from "../../sql/results.ts";
import { quoteName } from "../../sql/text.ts";
import type { DuckConnection } from "../duckdb/connection.ts";
import type { TableEditor } from "../editor.ts";
import type { Base, Catalog, Connection, KeyIndex, RemoteEngine, Schemas, Transfer } from "../warehouse.ts";
import { catalogOver, readAboutTables } from "./catalog.ts";
import type { Writer } from "./commit.ts";
import type { Draft } from "./draft.ts";
import { LakeEditor } from "./editor.ts";
import { type Engine, selectOfNulls } from "./engine.ts";
import { vettedValue } from "./iceberg/types.ts";
import { holdersOf } from "./keys.ts";
import { subjectOf } from "./queries.ts";
import { tableName } from "./table.ts";
import type { Transactions } from "./transactions.ts";
import type { TrinoCluster } from "./trino.ts";
import { trinoDialectFor } from "./trino-sql.ts";

const FROM_TRINO = "_daybook_from_trino";

export interface Parts {
  readonly postgres: Connection;
  readonly duck: DuckConnection;
  readonly engine: Engine;
  readonly transactions: Transactions;
  readonly writer: Writer;
  readonly trino: TrinoCluster | undefined;
  readonly signal: AbortSignal | undefined;
  readonly schemas: Schemas;
  readonly base: Base | undefined;
  readonly isInBase: (table: string) => boolean;
}

/** An object whose every method is a call of the same name on another, which is known only then. */
function forwarding<T extends object>(
  forward: (name: string, args: unknown[], call: (to: T) => Promise<unknown>) => Promise<unknown>,
): T {
  return new Proxy({} as T, {
    get:
      (_, name: string) =>
      (...args: unknown[]): Promise<unknown> =>
        forward(name, args, (to) => Reflect.apply(Reflect.get(to, name) as () => Promise<unknown>, to, args)),
  });
}

/** A value that the lake cannot hold is refused here, since a new extract is kept once it has come this far. */
async function land(duck: DuckConnection, temp: string, select: string): Promise<string> {
  await duck.createTemp(temp, select);
  const counts = (await duck.columnsOf(temp))
    .flatMap((column) => vettedValue(quoteName(column.name), column) ?? [])
    .map((value) => `count(${value})`);
  if (counts.length > 0) await duck.run(`select ${counts.join(", ")} from ${temp}`);
  return temp;
}

function remoteOver(trino: TrinoCluster, { writer, engine, transactions, signal }: Parts): RemoteEngine {
  return {
    dialectFor: trinoDialectFor,
    async run(select): Promise<string> {
      await transactions.call(["trino", select], true, (draft) =>
        trino.createTemp({ writer, engine, draft, signal }, FROM_TRINO, select),
      );
      return `select * from ${FROM_TRINO}`;
    },
    async bind(select): Promise<string> {
      const columns = await transactions.call(["bind", select], false, (draft) =>
        trino.describe(draft, select, signal),
      );
      return selectOfNulls(columns, "false");
    },
  };
}

export function lakeConnection(parts: Parts): Connection {
  const { postgres, duck, engine, transactions, schemas, base, isInBase, trino } = parts;
  const { home } = parts.writer;
  /** For a statement that may read tables. */
  const running = <T>(call: readonly string[], isWrite: boolean, action: () => Promise<T>): Promise<T> =>
    transactions.call(call, isWrite, (draft) => engine.running(draft, call.at(-1) as string, action));
  const ledger: LedgerSql = {
    dialect: postgres.ledger.dialect,
    run: (sql) => postgres.ledger.run(sql),
    append: (table, rows) => postgres.ledger.append(table, rows),
    async rows<T = Row>(sql: string): Promise<T[]> {
      await transactions.unpin();
      return postgres.ledger.rows(sql);
    },
  };
  const editorOf = (draft: Draft): LakeEditor => new LakeEditor(engine, draft, home);
  const edit = forwarding<TableEditor>((name, args, call) =>
    transactions.edit([name, args], (draft) => call(editorOf(draft))),
  );
  const catalog = forwarding<Catalog>((name, args, call) => {
    const make = (draft: Draft): Promise<unknown> => call(catalogOver(engine, draft, home, isInBase));
    return name === "putView" ? transactions.edit([name, args], make) : transactions.call([name, args], false, make);
  });
  const describe: Connection["describe"] = (select) =>
    transactions.call(["describe", select], false, (draft) => engine.describe(draft, select));
  const createTemp: Connection["createTemp"] = (name, select) =>
    running(["createTemp", name, select], true, () => duck.createTemp(name, select));
  return {
    ...schemas,
    dialect: { ...DUCKDB, returnsStoredRows: false, movesTables: true },
    ledger,
    hasLedger: postgres.hasLedger,
    base,
    catalog,
    edit,
    trino: trino && remoteOver(trino, parts),
    files: {
      reader: async () => ({ duck: engine.duck, dialect: DUCKDB }),
      // DuckDB gives no plan of a statement that reads CSV, so such rows never meet the lake's tables in one.
      bring: async (select, as): Promise<Transfer> => ({
        async insertInto(table): Promise<undefined> {
          await transactions.edit(["load", table, select], async (draft) =>
            editorOf(draft).load(table, await duck.describe(select), select),
          );
        },
        relation: () => transactions.call(["bring", as, select], true, () => land(duck, as, select)),
      }),
      async write(select, path, options): Promise<number> {
        await engine.duck.setZone(options.zone);
        return running(["write", path, select], true, () => duck.files.write(select, path, options));
      },
    },
    run: (sql) => running(["run", sql], true, () => duck.run(sql)),
    rows: <T = Row>(sql: string) => running(["rows", sql], false, () => duck.rows<T>(sql)),
    async read(sql, params): ReturnType<Connection["read"]> {
      const draft = await transactions.draft();
      const subject = subjectOf(draft, sql);
      if (subject === "ledger") return postgres.read(sql, params);
      if (subject === "catalog") return readAboutTables(draft, home, (about) => about.read(sql, params));
      return running(["read", sql], false, () => duck.read(sql, params));
    },
    createTemp,
    createLateralTemp: (name, select) =>
      running(["createLateralTemp", name, select], true, () => duck.createLateralTemp(name, select)),
    columnsOf: (temp) => describe(`from ${temp}`),
    describe,
    keyIndex: async (keyed): Promise<KeyIndex> => ({
      holders: (rows) =>
        transactions.call(["holders", tableName(keyed.table), keyed.key, rows], true, (draft) =>
          holdersOf({ engine, draft, editor: editorOf(draft), ledgerSchema: schemas.ledgerSchema }, keyed, rows),
        ),
      add: async () => undefined,
    }),
    limitStatements: async () => undefined,
    setZone: (zone) => engine.duck.setZone(zone),
    transaction: (action) => transactions.transaction(action),
    unlocked: (work) => transactions.unlocked(work),
  };
}
