// Tables as Apache Iceberg, over a PostgreSQL warehouse that keeps the ledger and the catalog.

import { Duck } from "../../drivers/duckdb/duck.ts";
import { Session } from "../../drivers/postgres/session.ts";
import { Trino } from "../../drivers/trino/client.ts";
import { present } from "../../errors.ts";
import { LEDGER_SCHEMA } from "../../ledger/format.ts";
import { DuckConnection } from "../duckdb/connection.ts";
import type { Overlay } from "../postgres/overlay.ts";
import type { Connection, Schemas } from "../warehouse.ts";
import { CatalogTables } from "./catalog-tables.ts";
import type { Writer } from "./commit.ts";
import { lakeConnection } from "./connection.ts";
import { LakeEditor } from "./editor.ts";
import { Engine } from "./engine.ts";
import { createLake, type Database, findLake, type LakePlace } from "./place.ts";
import { purgeTables } from "./purge.ts";
import { homeOf, isAtHome, nameIn, partsOf } from "./table.ts";
import { Transactions } from "./transactions.ts";
import { TrinoCluster } from "./trino.ts";
import { compact, dropTablesAt, sweep, type Upkeep } from "./upkeep.ts";

/** How soon a process that goes on writing learns that another database has adopted the lake. */
const RECHECK_MS = 10_000;
const SCHEMAS: Schemas = { ledgerSchema: LEDGER_SCHEMA, schemaFor: (schema) => schema || "main" };

export interface LakeOptions {
  readonly url: string;
  readonly owner: string;
  readonly trino: string | undefined;
  /** Present for an environment. */
  readonly overlay: Overlay | undefined;
}

/** One use of the lake. */
export interface LakeUse extends Upkeep {
  readonly connection: Connection;
}

export class Lake {
  private readonly options: LakeOptions;
  private readonly schemas: Schemas;
  private readonly trino: TrinoCluster | undefined;
  private second: Session | undefined;
  private place: LakePlace | undefined;
  private database: Database | undefined;
  private mayWrite = false;
  private checkedMs = 0;
  private readonly catalog = new CatalogTables(
    () => this.session(),
    () => this.place?.schema,
  );
  private started: { duck: DuckConnection; engine: Engine } | undefined;

  constructor(options: LakeOptions) {
    this.options = options;
    this.trino = options.trino === undefined ? undefined : new TrinoCluster(new Trino(options.trino));
    this.schemas = options.overlay?.over(SCHEMAS) ?? SCHEMAS;
  }

  /** Checks that the database and the folder belong together, and before the first write makes them a lake. */
  async open(database: Database, postgres: Connection, write: boolean): Promise<void> {
    // Only the first write adopts, or a process that lives on would take the lake back.
    this.database = { ...database, adopt: database.adopt && !this.mayWrite };
    if (this.place !== undefined && (!write || (this.mayWrite && performance.now() - this.checkedMs < RECHECK_MS)))
      return;
    this.place = await findLake(this.database, write);
    if (this.place === undefined && write) {
      await createLake(database, postgres, present(database.asked, "the lake's place"));
      this.place = await findLake(this.database, write);
    }
    [this.mayWrite, this.checkedMs] = [write, performance.now()];
  }

  async use<T>(
    postgres: Connection,
    signal: AbortSignal | undefined,
    action: (use: LakeUse) => Promise<T>,
  ): Promise<T> {
    const { overlay, owner, url } = this.options;
    const { duck, engine } = this.started ?? (await this.start());
    const root = this.place?.root ?? "";
    const session = (): Session => this.session();
    const outside = async (): Promise<Session> => {
      if (!transactions.isOpen) return session();
      if (this.second?.isBroken !== false) {
        await this.second?.close();
        this.second = await Session.connect(url);
        await this.second.settle("session");
      }
      return this.second;
    };
    const writer: Writer = {
      id: owner,
      root,
      home: homeOf(root, overlay?.prefix),
      catalog: this.catalog,
      session,
      outside,
    };
    const transactions: Transactions = new Transactions(writer, postgres, engine);
    const connection = lakeConnection({
      ...{ postgres, duck, engine, transactions, writer, signal, trino: this.trino, schemas: this.schemas },
      base: overlay && { ...SCHEMAS, qualify: (table): string => table },
      isInBase: (table) => overlay !== undefined && !table.startsWith(`"${overlay.prefix}`),
    });
    engine.duck.obey(signal);
    try {
      return await action({ connection, writer, engine, transactions });
    } finally {
      engine.duck.obey(undefined);
      await transactions.unpin();
      await duck.dropLargeTemps();
    }
  }

  /** An environment does not sweep. */
  async tidy(use: LakeUse): Promise<void> {
    await compact(use);
    if (this.options.overlay === undefined) await sweep(use, () => this.demandOwner(), false);
  }

  /** Gives the places that it could not clear. An environment's old files go with the lake's own. */
  async purge(use: LakeUse): Promise<string[]> {
    if (this.options.overlay !== undefined) return [];
    const left = await purgeTables(use);
    const isSwept = await sweep(use, () => this.demandOwner(), true);
    return isSwept ? left : [...left, "the lake's old files, as another command was writing to it"];
  }

  /** Must run inside a transaction. */
  async dropTables({ transactions, writer }: LakeUse): Promise<void> {
    dropTablesAt(await transactions.draft(), writer.home);
  }

  /** Once its tables have gone. */
  dropNamespaces({ prefix }: Overlay): Promise<void> {
    return this.catalog.dropNamespaces(prefix);
  }

  /** Gives one environment the tables of another, whose files they then share. */
  async copyTables({ transactions, engine, writer }: LakeUse, from: Overlay, to: Overlay): Promise<void> {
    const draft = await transactions.draft();
    const editor = new LakeEditor(engine, draft, writer.home);
    for (const source of draft.names()) {
      const [namespace, name] = partsOf(source);
      const table = isAtHome(homeOf(writer.root, from.prefix), draft.pointers.tables.get(source))
        ? await draft.table(source)
        : undefined;
      if (table === undefined) continue;
      const target = nameIn(to.prefix + namespace.slice(from.prefix.length), name);
      await editor.create(target, table.layout.columns);
      await editor.copyRows(source, target, table.layout.columns);
    }
  }

  async close(): Promise<void> {
    await this.second?.close();
    this.started?.duck.duck.close();
    [this.second, this.started] = [undefined, undefined];
  }

  private demandOwner(): Promise<unknown> {
    return findLake({ ...present(this.database, "the database"), adopt: false }, true);
  }

  private session(): Session {
    return present(this.database, "the lake's database").session;
  }

  private async start(): Promise<{ duck: DuckConnection; engine: Engine }> {
    const duck = await Duck.create();
    const path = [...new Set([this.schemas, SCHEMAS].map(({ schemaFor }) => schemaFor("")))];
    this.started = { duck: new DuckConnection(duck, false), engine: await Engine.start(duck, path) };
    return this.started;
  }
}
