// Connects as psql does. `pg` parses a URL as libpq would, but neither falls back from TLS nor insists on channel binding.

import { existsSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import pg from "pg";
import { parse, toClientConfig } from "pg-connection-string";
import { codeOf, messageOf } from "../../errors.ts";

const CONNECT_TIMEOUT_MS = 10_000;
const MODES = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full", "no-verify"];
/** The server has no rule in pg_hba.conf for this way in. */
const NOT_ADMITTED = "28000";

/** The URL's settings, over those that libpq takes from the environment and from ~/.postgresql. */
function settingsOf(url: string): Map<string, string> {
  const { env } = process;
  const ownRoot = join(homedir(), ".postgresql", "root.crt");
  const usual = {
    sslmode: env.PGSSLMODE,
    sslrootcert: env.PGSSLROOTCERT ?? (existsSync(ownRoot) ? ownRoot : undefined),
    sslcert: env.PGSSLCERT,
    sslkey: env.PGSSLKEY,
    channel_binding: env.PGCHANNELBINDING,
  };
  const given = [...new URLSearchParams(/\?(.*)/s.exec(url)?.[1])];
  // `ssl` is the driver's own setting, and one that the URL gives comes first.
  const isDrivers = given.some(([name]) => name === "ssl");
  const defaults = Object.entries(usual).filter(
    (pair): pair is [string, string] => Boolean(pair[1]) && !(isDrivers && pair[0] === "sslmode"),
  );
  return new Map([...defaults, ...given]);
}

/** The ways to connect, in the order in which `sslmode` has them tried. */
function configsFor(url: string, settings: Map<string, string>): pg.ClientConfig[] {
  const configIn = (mode: string): pg.ClientConfig => {
    const own = new Map([...settings, ["sslmode", mode], ["uselibpqcompat", "true"]]);
    if (own.get("sslrootcert") === "system" || mode === "disable") own.delete("sslrootcert");
    const config = parse(`${url.replace(/\?.*/s, "")}?${new URLSearchParams([...own])}`);
    return toClientConfig(config) as pg.ClientConfig;
  };
  const drivers = { true: "verify-full", 1: "verify-full", "no-verify": "no-verify", false: "disable", 0: "disable" }[
    settings.get("ssl") ?? ""
  ];
  const mode =
    settings.get("sslmode") ?? drivers ?? (settings.get("sslnegotiation") === "direct" ? "verify-full" : "prefer");
  if (!MODES.includes(mode)) throw new Error(`sslmode must be one of ${MODES.slice(0, -1).join(", ")}`);
  const plain = configIn("disable");
  const host = plain.host || process.env.PGHOST || "";
  if (mode === "disable" || host.startsWith("/")) return [plain];
  // Anyone can get a certificate from a public authority, so with those only the host's name proves anything.
  if (settings.get("sslrootcert") === "system" || (mode === "verify-ca" && !settings.has("sslrootcert")))
    return [configIn("verify-full")];
  if (mode === "no-verify") return [configIn("prefer")];
  if (mode !== "allow" && mode !== "prefer") return [configIn(mode)];
  return mode === "allow" ? [plain, configIn("require")] : [configIn("require"), plain];
}

/** Ends the connection before any password is sent, unless the server binds it to the TLS channel. Says whether it did. */
function demandBinding(client: pg.Client, refuse: () => void): () => boolean {
  let isBound = false;
  const { connection } = client;
  connection.prependListener("authenticationCleartextPassword", refuse);
  connection.prependListener("authenticationMD5Password", refuse);
  connection.prependListener("authenticationSASL", ({ mechanisms }: { mechanisms: string[] }) => {
    if (!client.ssl || !mechanisms.includes("SCRAM-SHA-256-PLUS")) refuse();
  });
  connection.on("authenticationSASLFinal", () => {
    isBound = true;
  });
  return () => isBound;
}

async function connect(config: pg.ClientConfig, needsBinding: boolean): Promise<pg.Client> {
  const client = new pg.Client({ ...config, enableChannelBinding: needsBinding });
  // A fault reaches whoever is waiting for an answer.
  client.on("error", () => undefined);
  const unbound = new Error("channel_binding is required, and the server does not bind the channel");
  const isBound = needsBinding ? demandBinding(client, () => client.connection.stream.destroy(unbound)) : undefined;
  try {
    await client.connect();
    if (isBound?.() === false) throw unbound;
    return client;
  } catch (error) {
    client.connection.stream.destroy();
    throw error;
  }
}

export async function dial(url: string, own: pg.ClientConfig): Promise<pg.Client> {
  const settings = settingsOf(url);
  const hosts = settings.get("host") ?? /\/\/(?:[^/?]*@)?([^/?]*)/.exec(url)?.[1] ?? "";
  if (hosts.includes(",")) throw new Error("the URL lists several hosts, and only one host is taken");
  const usual = { application_name: "daybook", connectionTimeoutMillis: CONNECT_TIMEOUT_MS, keepAlive: true, ...own };
  const attempt = (config: pg.ClientConfig | undefined): Promise<pg.Client> =>
    connect({ ...usual, ...config }, settings.get("channel_binding") === "require");
  const [first, second] = configsFor(url, settings);
  return attempt(first).catch((error: unknown) => {
    const lacksTls = /does not support SSL|error establishing an SSL/.test(messageOf(error));
    const mayMend =
      lacksTls || codeOf(error) === NOT_ADMITTED || codeOf(error)?.startsWith("ERR_SSL_") || codeOf(error) === "EPROTO";
    if (second === undefined || !mayMend) throw error;
    return attempt(second).catch((later: unknown) =>
      Promise.reject(lacksTls || codeOf(later) === "28P01" ? later : error),
    );
  });
}
