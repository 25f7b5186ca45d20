// Connects as psql does. `pg` alone neither falls back from TLS nor insists on how it is let in.

import { readFileSync } from "node:fs";
import { isIP } from "node:net";
import { type ConnectionOptions, checkServerIdentity, type SecureVersion } from "node:tls";
import pg from "pg";
import { codeOf, messageOf } from "../../errors.ts";
import { type Settings, settingsOf } from "./settings.ts";

const CONNECT_TIMEOUT_SECONDS = 10;
/** The server has no rule in pg_hba.conf for this way in. */
const NOT_ADMITTED = "28000";
const WRONG_PASSWORD = "28P01";

type Tls = ConnectionOptions | false;

function tlsFor(settings: Settings, verifies: "nothing" | "authority" | "host"): Tls {
  const host = settings.get("host") ?? "";
  const file = (name: string): Buffer | undefined => {
    const path = settings.get(name);
    return path === undefined || path === "system" ? undefined : readFileSync(path);
  };
  return {
    ...(verifies !== "nothing" && { ca: file("sslrootcert"), crl: file("sslcrl") }),
    cert: file("sslcert"),
    key: file("sslkey"),
    passphrase: settings.get("sslpassword"),
    minVersion: settings.get("ssl_min_protocol_version") as SecureVersion | undefined,
    maxVersion: settings.get("ssl_max_protocol_version") as SecureVersion | undefined,
    servername: isIP(host) ? undefined : host,
    rejectUnauthorized: verifies !== "nothing",
    checkServerIdentity: (_, certificate) => (verifies === "host" ? checkServerIdentity(host, certificate) : undefined),
  };
}

/** The ways to connect, in the order in which `sslmode` has them tried. */
function waysFor(settings: Settings): Tls[] {
  const root = settings.get("sslrootcert");
  const mode = settings.get("sslmode") ?? (settings.get("sslnegotiation") === "direct" ? "verify-full" : "prefer");
  if (mode === "disable" || (settings.get("host")?.startsWith("/") && !settings.has("hostaddr"))) return [false];
  // Anyone can get a certificate from a public authority, so with those only the host's name proves anything.
  if (mode === "verify-full" || root === "system" || (mode === "verify-ca" && root === undefined))
    return [tlsFor(settings, "host")];
  const tls = tlsFor(settings, root === undefined || mode === "no-verify" ? "nothing" : "authority");
  return mode === "allow" ? [false, tls] : mode === "prefer" ? [tls, false] : [tls];
}

const METHODS = {
  authenticationCleartextPassword: "password",
  authenticationMD5Password: "md5",
  authenticationSASL: "scram-sha-256",
};

/** Ends the connection before any password is sent in a way that the settings forbid. Gives a check for when it is made. */
function guardLogin(client: pg.Client, settings: Settings): () => void {
  const { connection } = client;
  const required = settings.get("require_auth")?.split(",");
  const needsBinding = settings.get("channel_binding") === "require";
  const faultOf = (method: string, canBind: boolean): Error | undefined => {
    if (needsBinding && !canBind)
      return new Error("channel_binding is required, and the server does not bind the channel");
    const isAllowed =
      required === undefined ||
      (required[0]?.startsWith("!") ? !required.includes(`!${method}`) : required.includes(method));
    return isAllowed ? undefined : new Error(`require_auth is ${required}, and the server's method is ${method}`);
  };
  let finished = "none";
  for (const [event, method] of Object.entries(METHODS))
    connection.prependListener(event, ({ mechanisms }: { mechanisms?: string[] }) => {
      const fault = faultOf(method, Boolean(client.ssl && mechanisms?.includes("SCRAM-SHA-256-PLUS")));
      if (fault !== undefined) connection.stream.destroy(fault);
      else if (mechanisms === undefined) finished = method;
    });
  connection.on("authenticationSASLFinal", () => {
    finished = METHODS.authenticationSASL;
  });
  return () => {
    const fault = finished === "none" ? faultOf(finished, false) : undefined;
    if (fault !== undefined) throw fault;
  };
}

const SESSION_TESTS: Readonly<Record<string, string>> = {
  "read-write": "current_setting('transaction_read_only') = 'off'",
  "read-only": "current_setting('transaction_read_only') = 'on'",
  primary: "not pg_is_in_recovery()",
  standby: "pg_is_in_recovery()",
};

/** 0 for no limit. */
function timeoutMsOf(settings: Settings): number {
  return Math.max(0, Number(settings.get("connect_timeout") ?? CONNECT_TIMEOUT_SECONDS)) * 1000;
}

/** How long a probe of the server waits, which it never does for ever. */
export function probeTimeoutMs(url: string): number {
  return timeoutMsOf(settingsOf(url)) || CONNECT_TIMEOUT_SECONDS * 1000;
}

async function connect(settings: Settings, ssl: Tls, own: pg.ClientConfig): Promise<pg.Client> {
  const client = new pg.Client({
    ...own,
    host: settings.get("hostaddr") ?? settings.get("host"),
    port: Number(settings.get("port")),
    user: settings.get("user"),
    database: settings.get("dbname"),
    password: () =>
      settings.get("password") ?? Promise.reject(new Error("the server asks for a password, and none is given")),
    options: settings.get("options"),
    application_name: settings.get("application_name") ?? settings.get("fallback_application_name") ?? "daybook",
    connectionTimeoutMillis: own.connectionTimeoutMillis ?? timeoutMsOf(settings),
    keepAlive: settings.get("keepalives") !== "0",
    keepAliveInitialDelayMillis: Number(settings.get("keepalives_idle") ?? 0) * 1000,
    enableChannelBinding: ssl !== false && settings.get("channel_binding") === "require",
    sslnegotiation: ssl === false ? "postgres" : settings.get("sslnegotiation"),
    ssl,
  } as pg.ClientConfig);
  // A fault reaches whoever is waiting for an answer.
  client.on("error", () => undefined);
  const checkLogin = guardLogin(client, settings);
  const wanted = settings.get("target_session_attrs") ?? "";
  try {
    await client.connect();
    checkLogin();
    if (wanted in SESSION_TESTS && (await client.query(`select where ${SESSION_TESTS[wanted]}`)).rowCount === 0)
      throw new Error(`target_session_attrs is ${wanted}, and the server is not`);
    return client;
  } catch (error) {
    client.connection.stream.destroy();
    throw error;
  }
}

export async function dial(url: string, own: pg.ClientConfig): Promise<pg.Client> {
  const settings = settingsOf(url);
  const [first = false, second] = waysFor(settings);
  return connect(settings, first, own).catch((error: unknown) => {
    const lacksTls = /does not support SSL|error establishing an SSL/.test(messageOf(error));
    const isTlsFault = /^ERR_(SSL|TLS)_|^EPROTO$|CERT|CRL|^UNABLE_TO_/.test(codeOf(error) ?? "");
    if (second === undefined || !(lacksTls || isTlsFault || codeOf(error) === NOT_ADMITTED)) throw error;
    return connect(settings, second, own).catch((later: unknown) =>
      Promise.reject(lacksTls || codeOf(later) === WRONG_PASSWORD ? later : error),
    );
  });
}
