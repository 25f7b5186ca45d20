import pg from "pg";
import { codeOf, messageOf } from "../../errors.ts";
import { keepSecret, redact } from "../../secrets.ts";
import type { Row } from "../../sql/results.ts";
import { quoteText } from "../../sql/text.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const NUMBER_TYPES = new Set([20, 21, 23, 26, 700, 701, 1700]);
const BOOLEAN_TYPE = 16;

/** `pg` would read dates in the machine's zone, so everything comes as text but for what Daybook's own queries need. */
const OWN_TYPES = {
  getTypeParser: (type: number): ((text: string) => unknown) =>
    NUMBER_TYPES.has(type) ? Number : type === BOOLEAN_TYPE ? (text: string): boolean => text === "t" : String,
};

/** Whatever the server's defaults, values are written exactly, and a backslash in a string is only a backslash. */
const SETTINGS =
  "set standard_conforming_strings = on; set datestyle = 'ISO, YMD'; set intervalstyle = 'postgres'; set extra_float_digits = 3; set bytea_output = 'escape'";

/** A URL with no password, fit to show. */
export function labelOf(url: string): string {
  const secrets = [/:\/\/[^/:@]*:(.*)@/.exec(url)?.[1], /[?&]password=([^&]*)/.exec(url)?.[1], process.env.PGPASSWORD];
  for (const secret of secrets) {
    if (secret === undefined) continue;
    keepSecret(secret);
    if (/^([^%]|%[0-7][0-9a-f])*$/i.test(secret)) keepSecret(decodeURIComponent(secret));
  }
  return url.replace(/(:\/\/[^/:@]*):.*@/, "$1@").replace(/\?.*/, "");
}

/** The server went away, or would not let us in, as against refusing one statement. */
export function isConnectionFault(error: unknown): boolean {
  const code = codeOf(error) ?? "";
  return (
    /^(08|57P0|25P03$|ECONN|EPIPE|ETIMEDOUT)/.test(code) ||
    /^(Connection terminated|Client (has encountered|was closed))/.test(messageOf(error))
  );
}

/** One connection to PostgreSQL, whose statements a signal can end. */
export class Session {
  readonly client: pg.Client;
  isBroken = false;
  /** The server's process for this session. */
  pid = 0;
  private readonly url: string;
  private zone: string | undefined;

  private constructor(url: string) {
    this.url = url;
    this.client = new pg.Client({
      connectionString: url,
      application_name: "daybook",
      connectionTimeoutMillis: CONNECT_TIMEOUT_MS,
      keepAlive: true,
      types: OWN_TYPES as pg.CustomTypesConfig,
    });
    this.client.on("error", () => {
      this.isBroken = true;
    });
  }

  static async connect(url: string): Promise<Session> {
    const label = labelOf(url);
    try {
      const session = new Session(url);
      await session.client.connect();
      await session.run(SETTINGS);
      session.pid = (await session.rows<{ pid: number }>("select pg_backend_pid() as pid"))[0]?.pid ?? 0;
      return session;
    } catch (error) {
      throw new Error(`Cannot connect to ${label}: ${redact(messageOf(error)) || codeOf(error)}.`);
    }
  }

  /** Gives the number of rows that the last statement changed. */
  async run(sql: string): Promise<number> {
    return [await this.client.query(sql)].flat().at(-1)?.rowCount ?? 0;
  }

  async rows<T = Row>(sql: string): Promise<T[]> {
    return (await this.client.query(sql)).rows;
  }

  async setZone(zone: string): Promise<void> {
    if (zone !== this.zone) await this.run(`set timezone = ${quoteText(zone)}`);
    this.zone = zone;
  }

  async rollBack(): Promise<void> {
    // A rollback undoes SET too.
    this.zone = undefined;
    await this.run("rollback").catch(() => {
      this.isBroken = true;
    });
  }

  /** Runs `action`. If `signal` aborts, the session is ended at both ends, which undoes its open transaction. */
  async obeying<T>(signal: AbortSignal | undefined, action: () => Promise<T>): Promise<T> {
    signal?.throwIfAborted();
    let ended: Promise<unknown> | undefined;
    const end = (): void => {
      this.isBroken = true;
      ended = this.terminate().catch(() => undefined);
    };
    signal?.addEventListener("abort", end, { once: true });
    try {
      return await action();
    } catch (error) {
      throw signal?.aborted ? signal.reason : error;
    } finally {
      signal?.removeEventListener("abort", end);
      await ended;
    }
  }

  async close(): Promise<void> {
    await this.client.end().catch(() => undefined);
  }

  private async terminate(): Promise<void> {
    this.client.connection.stream.destroy();
    const other = await Session.connect(this.url);
    await other.run(`select pg_terminate_backend(${this.pid})`).finally(() => other.close());
  }
}
