import { randomInt } from "node:crypto";
import { Mutex } from "../../collections.ts";
import { Duck } from "../../drivers/duckdb/duck.ts";
import { isPooledByTransaction } from "../../drivers/postgres/pooler.ts";
import { isConnectionFault, labelOf, Session } from "../../drivers/postgres/session.ts";
import { codeOf, FatalError, messageOf, present } from "../../errors.ts";
import { asFatal } from "../../faults.ts";
import { checkFormat, createLedger, LEDGER_SCHEMA, unusable } from "../../ledger/format.ts";
import { Scratch } from "../../scratch.ts";
import { quoteText } from "../../sql/text.ts";
import type { Lake, LakeUse } from "../lake/lake.ts";
import type {
  Access,
  Connection,
  Environment,
  Purged,
  Schemas,
  Warehouse,
  WarehouseOptions,
  WarehousePlace,
} from "../warehouse.ts";
import { PostgresConnection } from "./connection.ts";
import { demandDefaultSchema } from "./default-schema.ts";
import { LAKE_SCHEMA, LIVE_OWNERS, LOCKS } from "./names.ts";
import { environmentsIn, Overlay } from "./overlay.ts";
import { placeOfDatabase } from "./place.ts";
import { endingStalledWriters, STALL_SECONDS } from "./stalls.ts";
import { PostgresTransfer } from "./transfer.ts";

const INSUFFICIENT_PRIVILEGE = "42501";
const READ_ONLY = "25006";
const OLDEST_VERSION = 15;

/** A writer that is paused or cut off in mid-commit must not keep the others waiting for long. */
const SETTINGS = `set idle_in_transaction_session_timeout = '${STALL_SECONDS}s'; set jit = off; set client_min_messages = error; set temp_buffers = '64MB'; set work_mem = '64MB'`;

function unreachable(message: string): FatalError {
  return new FatalError({
    code: "warehouse_unreachable",
    message,
    hint: "What was committed is safe. Check the server and the URL, and run again.",
  });
}

async function hasSchema(session: Pick<Session, "rows">, name: string): Promise<boolean> {
  return (await session.rows(`select 1 from pg_namespace where nspname = ${quoteText(name)}`)).length > 0;
}

function schemasWith(defaultSchema: string): Schemas {
  return { ledgerSchema: LEDGER_SCHEMA, schemaFor: (schema) => schema || defaultSchema };
}

/** What to grant, where PostgreSQL says only that permission is denied. */
function remedyFor(denial: string, isEnvironment: boolean): string | undefined {
  const database = /for database (.*)/.exec(denial)?.[1];
  if (database !== undefined)
    return isEnvironment
      ? `An environment, as diff and verify also use, needs schemas of its own, and only reads the others. Grant the role CREATE and TEMPORARY on the database ${database}.`
      : `Grant the role CREATE and TEMPORARY on the database ${database}.`;
  const table = /for table (iceberg_\w+)/.exec(denial)?.[1];
  if (table !== undefined)
    return `That is the lake's catalog. Grant the role SELECT, INSERT, UPDATE and DELETE on ${table}.`;
  if (new RegExp(`for table (files|views|place)$|for schema ${LAKE_SCHEMA}`).test(denial))
    return `Grant the role USAGE on the schema ${LAKE_SCHEMA}, and SELECT, INSERT, UPDATE and DELETE on its tables.`;
  if (!isEnvironment && /for table (pipelines|notes)$/.test(denial))
    return "This role may only read the ledger. To develop beside production, pass --env.";
  if (!/for schema|owner of schema|for table pipelines/.test(denial)) return undefined;
  return isEnvironment
    ? "The role needs USAGE on the schemas that it reads, and must own the environment. If that is someone else's, choose another name, or have them drop it."
    : "The role needs USAGE and CREATE on that schema. Grant those, or give the pipeline a `schema` of its own.";
}

class PostgresWarehouse implements Environment {
  readonly label: string;
  readonly isServer = true;
  /** The session holds an advisory lock of this number, which the server drops when the session ends. */
  readonly owner: string = String(randomInt(10 ** 9, 2 ** 31));
  private readonly url: string;
  /** Present for an environment. */
  private readonly overlay: Overlay | undefined;
  private readonly mutex = new Mutex();
  private session: Session | undefined;
  private schemas: Schemas = schemasWith("public");
  private hasLedger = false;
  private hasDefaultSchema = false;
  private found: WarehousePlace | undefined;
  private duck: Promise<Duck> | undefined;

  /** Present once the database is known to be a lake's. */
  private lake: Lake | undefined;
  private readonly options: WarehouseOptions;

  constructor(url: string, options: WarehouseOptions, environment?: { readonly name: string | undefined }) {
    this.url = url;
    this.options = options;
    this.label = labelOf(url);
    this.overlay = environment && new Overlay(environment.name, this.owner);
  }

  readonly place = async (): Promise<WarehousePlace> =>
    this.found ?? this.use({ write: false }, async () => present(this.found, "the warehouse's place"));

  // A field, so that a wrapper which spreads the warehouse keeps it.
  readonly use = <T>(access: Access, action: (connection: Connection) => Promise<T>): Promise<T> =>
    this.using(access, (connection, lake) => action(lake?.connection ?? connection));

  readonly computesUnlocked = (): boolean => this.lake !== undefined;

  readonly tidy = async (signal: AbortSignal | undefined): Promise<void> => {
    if (this.lake !== undefined && this.hasLedger)
      await this.using({ write: true, signal }, async (_, lake) => lake && this.lake?.tidy(lake));
  };

  readonly purge = (signal: AbortSignal | undefined): Promise<Purged> =>
    this.using({ write: true, signal }, async (_, lake) => ({
      left: (lake && (await this.lake?.purge(lake))) ?? [],
      outside: [
        "PostgreSQL's write-ahead log, its replicas, and its dead rows and statistics until VACUUM FULL ANALYZE",
        ...(lake ? ["earlier versions of the lake's files, if its bucket keeps those"] : []),
      ],
    }));

  /** `action` is given the database itself, and the lake if it has one. */
  private readonly using = <T>(
    access: Access,
    action: (connection: Connection, lake?: LakeUse) => Promise<T>,
  ): Promise<T> =>
    this.mutex.run(async () => {
      const session = await this.connect();
      const files = async (): Promise<Duck> => {
        this.duck ??= Duck.create();
        const duck = await this.duck;
        duck.obey(access.signal);
        return duck;
      };
      const work = async (scratch: Scratch): Promise<T> => {
        const connection = new PostgresConnection(
          session,
          this.schemas,
          new PostgresTransfer(session, files, scratch),
          this.overlay,
        );
        await this.findLake(session, connection, access.write);
        this.hasLedger ||= await this.findLedger(connection, access.write);
        connection.hasLedger = this.hasLedger;
        if (access.write && this.overlay === undefined && this.lake === undefined)
          this.hasDefaultSchema ||= await demandDefaultSchema(
            connection,
            this.label,
            this.schemas.schemaFor(""),
            this.options.adopt,
          );
        return this.lake === undefined
          ? action(connection)
          : this.lake.use(connection, access.signal, (lake) => action(connection, lake));
      };
      try {
        return await session.obeying(access.signal, () =>
          endingStalledWriters(this.url, session.pid, () => Scratch.during(work)),
        );
      } catch (error) {
        const isDenied = access.write && codeOf(error) === INSUFFICIENT_PRIVILEGE;
        const hint = isDenied ? remedyFor(messageOf(error), this.overlay !== undefined) : undefined;
        if (hint !== undefined)
          throw new FatalError({ code: "no_rights", message: `${this.label}: ${messageOf(error)}.`, hint });
        if (access.write && codeOf(error) === READ_ONLY) {
          // A new session may reach the new primary, or the setting as it then is.
          session.isBroken = true;
          throw unreachable(`${this.label} takes no writes: ${messageOf(error)}.`);
        }
        if (access.signal?.aborted || !(session.isBroken || isConnectionFault(error))) throw asFatal(error);
        session.isBroken = true;
        throw unreachable(`The connection to ${this.label} was lost: ${messageOf(error)}.`);
      }
    }, access.signal);

  readonly liveOwners = async (connection: Connection, owners: readonly string[]): Promise<Set<string>> => {
    const live = await connection.ledger.rows<{ owner: string }>(LIVE_OWNERS);
    return new Set(live.map(({ owner }) => owner).filter((owner) => owner !== this.owner && owners.includes(owner)));
  };

  readonly environment = (name?: string): PostgresWarehouse => new PostgresWarehouse(this.url, this.options, { name });

  readonly environments = (): Promise<string[]> => this.using({ write: false }, environmentsIn);

  async copy(): Promise<Environment> {
    const other = this.environment();
    const [from, to] = [present(this.overlay, "an environment"), present(other.overlay, "an environment")];
    await other.using({ write: true }, async (connection, lake) => {
      await to.fillFrom(from, connection);
      await lake?.connection.transaction(async () => other.lake?.copyTables(lake, from, to));
    });
    return other;
  }

  async drop(): Promise<void> {
    const overlay = present(this.overlay, "an environment");
    await this.using({ write: true }, async (connection, lake) => {
      await (lake?.connection ?? connection).transaction(async () => {
        await overlay.drop(connection);
        if (lake !== undefined) await this.lake?.dropTables(lake);
      });
      await this.lake?.dropNamespaces(overlay);
    });
    this.hasLedger = false;
  }

  readonly close = async (): Promise<void> => {
    if (this.overlay !== undefined && this.overlay.name === undefined && this.hasLedger) await this.drop();
    await this.mutex.run(async () => {
      await this.session?.close();
      await this.lake?.close();
      (await this.duck)?.close();
      this.session = undefined;
      this.duck = undefined;
    });
  };

  private async connect(): Promise<Session> {
    if (this.session !== undefined && !this.session.isBroken) return this.session;
    await this.session?.close();
    const session = await Session.connect(this.url).catch((error: unknown) => {
      throw unreachable(messageOf(error));
    });
    this.session = session;
    try {
      if (await isPooledByTransaction(session, this.url)) {
        throw unusable(
          this.label,
          "is behind a pooler, such as PgBouncer, that shares backends between transactions, and a warehouse needs a session of its own for its locks",
          "Connect to the server directly, or through a pool in session mode.",
        );
      }
      await session.settle("session");
      const [server] = await session.rows<{ version: number; schema: string | null }>(
        `select current_setting('server_version_num')::int as version, current_schema() as schema, pg_advisory_lock_shared(${LOCKS}, ${this.owner})`,
      );
      if ((server?.version ?? 0) < OLDEST_VERSION * 10_000)
        throw unusable(this.label, `is older than PostgreSQL ${OLDEST_VERSION}`, "Upgrade the server.");
      await session.run(SETTINGS);
      this.found = await placeOfDatabase(session, this.url, this.overlay?.name);
      // Only some systems can tell that a client has died while its query runs.
      await session.run("set client_connection_check_interval = '1s'").catch(() => undefined);
      this.schemas = schemasWith(server?.schema ?? "public");
      await this.overlay?.enter(session);
      return session;
    } catch (error) {
      session.isBroken = true;
      throw error instanceof FatalError
        ? error
        : unreachable(`The connection to ${this.label} was lost: ${messageOf(error)}.`);
    }
  }

  /** A database is of one kind for good, so its lake need not be named again. */
  private async findLake(session: Session, connection: Connection, write: boolean): Promise<void> {
    const { url, owner, overlay, label, options } = this;
    if (
      this.lake === undefined &&
      options.lake === undefined &&
      (this.hasLedger || !(await hasSchema(session, LAKE_SCHEMA)))
    )
      return;
    this.lake ??= new (await import("../lake/lake.ts")).Lake({ url, owner, overlay, trino: options.trino });
    const place = (): Promise<WarehousePlace> => placeOfDatabase(session, url);
    const schema = this.schemas.schemaFor("");
    await this.lake.open(
      { session, label, schema, place, asked: options.lake, adopt: options.adopt },
      connection,
      write,
    );
  }

  private async findLedger(connection: Connection, creates: boolean): Promise<boolean> {
    const exists = (): Promise<boolean> => hasSchema(connection, connection.ledgerSchema);
    if (!(await exists())) {
      if (!creates) return false;
      await connection.transaction(async () => {
        await connection.run(`select pg_advisory_xact_lock(${LOCKS}, 0)`);
        if (await exists()) return;
        if (this.lake === undefined && (await hasSchema(connection, LAKE_SCHEMA)))
          throw unusable(this.label, "has just been made a lake's catalog", "Run again.");
        await this.overlay?.create(connection);
        await createLedger(connection);
      });
    }
    await checkFormat(connection, this.label);
    return true;
  }
}

export function openPostgresWarehouse(url: string, options: WarehouseOptions): Warehouse {
  return new PostgresWarehouse(url, options);
}
