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
import type { Access, Connection, Environment, Schemas, Warehouse, WarehousePlace } from "../warehouse.ts";
import { PostgresConnection } from "./connection.ts";
import { environmentsIn, Overlay } from "./overlay.ts";
import { placeOfDatabase } from "./place.ts";
import { endingStalledWriters, STALL_SECONDS } from "./stalls.ts";
import { PostgresTransfer } from "./transfer.ts";

/** The first key of Daybook's advisory locks: "dayb" in ASCII. */
const LOCKS = 0x64617962;
const INSUFFICIENT_PRIVILEGE = "42501";
const READ_ONLY = "25006";
const OLDEST_VERSION = 15;

/** A writer that is paused or cut off in mid-commit must not keep the others waiting for long. */
const SETTINGS = `set idle_in_transaction_session_timeout = '${STALL_SECONDS}s'; set jit = off; set client_min_messages = error; set temp_buffers = '64MB'; set work_mem = '64MB'`;
const LIVE_OWNERS = `select objid::text as owner from pg_locks where locktype = 'advisory' and classid = ${LOCKS} and objsubid = 2 and granted`;

function unreachable(message: string): FatalError {
  return new FatalError({
    code: "warehouse_unreachable",
    message,
    hint: "What was committed is safe. Check the server and the URL, and run again.",
  });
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
  if (!/for schema|owner of schema/.test(denial) && !(isEnvironment && /for table pipelines/.test(denial)))
    return undefined;
  return isEnvironment
    ? "The role needs USAGE on the schemas that it reads, and must own the environment. If that is someone else's, choose another name."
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
  private found: WarehousePlace | undefined;
  private duck: Promise<Duck> | undefined;

  constructor(url: string, environment?: { readonly name: string | undefined }) {
    this.url = url;
    this.label = labelOf(url);
    this.overlay = environment && new Overlay(environment.name, this.owner);
  }

  readonly place = async (): Promise<WarehousePlace> =>
    this.found ?? this.use({ write: false }, async () => present(this.found, "the warehouse's place"));

  // A field, so that a wrapper which spreads the warehouse keeps it.
  readonly use = <T>(access: Access, action: (connection: Connection) => Promise<T>): Promise<T> =>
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
        this.hasLedger ||= await this.findLedger(connection, access.write);
        connection.hasLedger = this.hasLedger;
        return action(connection);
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
    const live = await connection.rows<{ owner: string }>(LIVE_OWNERS);
    return new Set(live.map(({ owner }) => owner).filter((owner) => owner !== this.owner && owners.includes(owner)));
  };

  readonly environment = (name?: string): PostgresWarehouse => new PostgresWarehouse(this.url, { name });

  readonly environments = (): Promise<string[]> => this.use({ write: false }, environmentsIn);

  async copy(): Promise<Environment> {
    const other = this.environment();
    await other.use({ write: true }, async (connection) =>
      other.overlay?.fillFrom(present(this.overlay, "an environment"), connection),
    );
    return other;
  }

  async drop(): Promise<void> {
    await this.use({ write: true }, async (connection) => this.overlay?.drop(connection));
    this.hasLedger = false;
  }

  readonly close = async (): Promise<void> => {
    if (this.overlay !== undefined && this.overlay.name === undefined && this.hasLedger) await this.drop();
    await this.mutex.run(async () => {
      await this.session?.close();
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

  private async findLedger(connection: Connection, creates: boolean): Promise<boolean> {
    const exists = async (): Promise<boolean> =>
      (await connection.rows(`select 1 from pg_namespace where nspname = ${quoteText(connection.ledgerSchema)}`))
        .length > 0;
    if (!(await exists())) {
      if (!creates) return false;
      await connection.transaction(async () => {
        await connection.run(`select pg_advisory_xact_lock(${LOCKS}, 0)`);
        if (await exists()) return;
        await this.overlay?.create(connection, LIVE_OWNERS);
        await createLedger(connection);
      });
    }
    await checkFormat(connection, this.label);
    return true;
  }
}

export function openPostgresWarehouse(url: string): Warehouse {
  return new PostgresWarehouse(url);
}
