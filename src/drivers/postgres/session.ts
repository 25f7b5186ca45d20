import type pg from "pg";
import { Mutex } from "../../collections.ts";
import { codeOf, messageOf } from "../../errors.ts";
import { keepSecret, redact } from "../../secrets.ts";
import type { Row } from "../../sql/results.ts";
import { quoteText } from "../../sql/text.ts";
import { dial } from "./dial.ts";
import { settingsIn } from "./settings.ts";
import { hangUp, watchForHang } from "./watchdog.ts";

const NUMBER_TYPES = new Set([20, 21, 23, 26, 700, 701, 1700]);
const BOOLEAN_TYPE = 16;

/** `pg` would read dates in the machine's zone, so everything comes as text but for what Daybook's own queries need. */
const OWN_TYPES = {
  getTypeParser: (type: number): ((text: string) => unknown) =>
    NUMBER_TYPES.has(type) ? Number : type === BOOLEAN_TYPE ? (text: string): boolean => text === "t" : String,
};

/** Whatever the server's defaults, values are written exactly, and a backslash in a string is only a backslash. */
const SETTINGS = [
  "standard_conforming_strings = on",
  "datestyle = 'ISO, YMD'",
  "intervalstyle = 'postgres'",
  "extra_float_digits = 3",
  "bytea_output = 'escape'",
];

/** A URL with no password, fit to show. */
export function labelOf(url: string): string {
  const [address = ""] = url.split(/\?(?=\w+=)/);
  // A password that has a slash in it makes no URL, and is a secret all the same.
  for (const secret of [settingsIn(url).get("password"), /:\/\/[^/:]*:(.*)@/.exec(address)?.[1]])
    keepSecret(secret ?? "");
  return address.replace(/(:\/\/[^/:]*):.*@/, "$1@").replace(/\?.*/, "");
}

export class TooManyConnections extends Error {}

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
  /** The server's process for this session, while one is known to be its own. */
  pid = 0;
  /** The same, if that holds for the whole session. An origin's may be another for each transaction, or on another replica. */
  private heldPid: number | undefined;
  private readonly url: string;
  private readonly turns = new Mutex();
  private zone: string | undefined;

  private constructor(url: string, client: pg.Client) {
    this.url = url;
    this.client = client;
    this.client.on("error", () => {
      this.isBroken = true;
    });
    watchForHang(client, url, () => this.heldPid);
  }

  /** It sets nothing yet, since behind a pooler a setting would stay with whichever backend got it. */
  static async connect(url: string): Promise<Session> {
    const label = labelOf(url);
    try {
      return new Session(url, await dial(url, { types: OWN_TYPES as pg.CustomTypesConfig }));
    } catch (error) {
      const Fault = codeOf(error) === "53300" ? TooManyConnections : Error;
      throw new Fault(
        `Cannot connect to ${label}: ${redact(messageOf(error)) || codeOf(error)}.`.replace(/\?\.$/, "?"),
      );
    }
  }

  /** Makes the settings that exact values need, for the whole session or for the transaction that is open. */
  async settle(scope: "session" | "local"): Promise<void> {
    await this.run(SETTINGS.map((setting) => `set ${scope} ${setting}`).join("; "));
    this.pid = await this.backend();
    if (scope === "session") this.heldPid = this.pid;
  }

  /** The server's process that answers now. */
  async backend(): Promise<number> {
    return (await this.rows<{ pid: number }>("select pg_backend_pid() as pid"))[0]?.pid ?? 0;
  }

  /** Gives the number of rows that the last statement changed. */
  async run(sql: string): Promise<number> {
    return [await this.query(sql)].flat().at(-1)?.rowCount ?? 0;
  }

  async rows<T = Row>(sql: string): Promise<T[]> {
    return (await this.query(sql)).rows;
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
    await hangUp(this.client);
  }

  /** `pg` is to stop queueing statements itself. */
  private query(sql: string): Promise<pg.QueryResult> {
    return this.turns.run(() => this.client.query(sql));
  }

  private async terminate(): Promise<void> {
    this.client.connection.stream.destroy();
    if (this.pid === 0) return;
    const other = await Session.connect(this.url);
    await other.run(`select pg_terminate_backend(${this.pid})`).finally(() => other.close());
  }
}
