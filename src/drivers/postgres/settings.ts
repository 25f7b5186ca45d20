// What libpq makes of a URL, the environment, and its files of services and passwords.

import { existsSync, readFileSync, statSync } from "node:fs";
import { homedir, userInfo } from "node:os";
import { join } from "node:path";
import { unescape as decodeEscapes } from "node:querystring";
import { keepSecret } from "../../secrets.ts";
import { clip, suggest } from "../../text.ts";

export type Settings = ReadonlyMap<string, string>;

/** The parameters that are obeyed: each one's environment variable, and the values that it may have here. */
const PARAMETERS: Readonly<Record<string, readonly [variable?: string, values?: RegExp]>> = {
  host: ["PGHOST"],
  hostaddr: ["PGHOSTADDR"],
  port: ["PGPORT", /^\d+$/],
  dbname: ["PGDATABASE"],
  user: ["PGUSER"],
  password: ["PGPASSWORD"],
  passfile: ["PGPASSFILE"],
  service: ["PGSERVICE"],
  options: ["PGOPTIONS"],
  application_name: ["PGAPPNAME"],
  fallback_application_name: [],
  connect_timeout: ["PGCONNECT_TIMEOUT", /^-?\d+$/],
  client_encoding: ["", /^(utf-?8|unicode|auto)$/i],
  keepalives: ["", /^[01]$/],
  keepalives_idle: ["", /^\d+$/],
  target_session_attrs: ["PGTARGETSESSIONATTRS", /^(any|read-write|read-only|primary|standby|prefer-standby)$/],
  load_balance_hosts: ["", /^(disable|random)$/],
  require_auth: [
    "PGREQUIREAUTH",
    /^((!(password|md5|gss|sspi|scram-sha-256|oauth|none)(,|$))+|((password|md5|gss|sspi|scram-sha-256|oauth|none)(,|$))+)$/,
  ],
  channel_binding: ["PGCHANNELBINDING", /^(disable|prefer|require)$/],
  gssencmode: ["PGGSSENCMODE", /^(disable|prefer)$/],
  sslmode: ["PGSSLMODE", /^(disable|allow|prefer|require|verify-ca|verify-full|no-verify)$/],
  sslnegotiation: ["PGSSLNEGOTIATION", /^(postgres|direct)$/],
  sslrootcert: ["PGSSLROOTCERT"],
  sslcrl: ["PGSSLCRL"],
  sslcert: ["PGSSLCERT"],
  sslkey: ["PGSSLKEY"],
  sslpassword: [],
  sslsni: ["", /^1$/],
  sslcompression: ["", /^0$/],
  ssl_min_protocol_version: ["PGSSLMINPROTOCOLVERSION", /^TLSv1(\.[123])?$/],
  ssl_max_protocol_version: ["PGSSLMAXPROTOCOLVERSION", /^TLSv1(\.[123])?$/],
};

/** `ssl` is the setting of Node's own driver, whose URLs people paste. */
const SSL_MODES: Readonly<Record<string, string>> = {
  true: "verify-full",
  1: "verify-full",
  "no-verify": "no-verify",
  false: "disable",
  0: "disable",
};

const OWN_FILES = { sslrootcert: "root.crt", sslcrl: "root.crl", sslcert: "postgresql.crt", sslkey: "postgresql.key" };

/** The last `@` before the path ends the password, so a user's name such as `ann@server` need not be escaped. */
const URL_PARTS = /^\w+:\/\/(?:([^/?:]*)(?::([^/]*))?@)?(\[[^\]]*\]|[^/?:]*)(?::([^/?]*))?(?:\/([^?]*))?(?:\?(.*))?$/s;

/** A URL's own settings. Unlike a web address it has no fragment, and `+` is no space. */
export function settingsIn(url: string): Map<string, string> {
  const [, user, password, host, port, dbname, query = ""] = URL_PARTS.exec(url) ?? [];
  const parts = Object.entries({ user, password, host: host?.replace(/^\[|\]$/g, ""), port, dbname });
  const pairs = query.split("&").map((pair) => /^([^=]*)=?(.*)$/s.exec(pair)?.slice(1) ?? []);
  return new Map(
    [...parts.filter(([, value]) => value), ...pairs.filter(([name]) => name)].map(([name = "", value = ""]) => [
      decodeEscapes(name),
      decodeEscapes(value),
    ]),
  );
}

/** The variables that say which rows a URL leads to, where it does not say so itself. */
export function variablesBehind(url: string): string[] {
  const own = settingsIn(url);
  return ["host", "hostaddr", "port", "dbname", "user", "service", "options"]
    .flatMap((name) => (own.has(name) ? [] : (PARAMETERS[name]?.[0] ?? [])))
    .filter((variable) => process.env[variable] !== undefined);
}

function linesOf(path: string): string[] {
  return existsSync(path) ? readFileSync(path, "utf8").split(/\r?\n/) : [];
}

function serviceNamed(name: string): [string, string][] {
  const { PGSERVICEFILE = join(homedir(), ".pg_service.conf"), PGSYSCONFDIR = "/etc/postgresql-common" } = process.env;
  for (const file of [PGSERVICEFILE, join(PGSYSCONFDIR, "pg_service.conf")]) {
    const lines = linesOf(file).map((line) => line.trim());
    const rest = lines.slice(lines.indexOf(`[${name}]`) + 1);
    const end = rest.findIndex((line) => line.startsWith("["));
    if (!lines.includes(`[${name}]`)) continue;
    return rest
      .slice(0, end < 0 ? undefined : end)
      .filter((line) => line !== "" && !line.startsWith("#"))
      .map((line) => [line.replace(/=.*/, ""), line.replace(/^[^=]*=?/, "")]);
  }
  throw new Error(`no service "${name}" is defined in ${PGSERVICEFILE}`);
}

function storedPassword(settings: Settings): string | undefined {
  const file = settings.get("passfile") ?? join(homedir(), ".pgpass");
  // As in libpq, a file that others can read is passed over.
  if (!existsSync(file) || statSync(file).mode & 0o077) return undefined;
  const host = settings.get("host")?.replace(/^\/.*/, "localhost");
  const sought = [host, ...["port", "dbname", "user"].map((name) => settings.get(name))];
  return linesOf(file)
    .map((line) =>
      [...line.matchAll(/((?:[^:\\]|\\.)*)(?::|$)/g)].map(([, field = ""]) => field.replace(/\\(.)/g, "$1")),
    )
    .find((fields) => sought.every((value, at) => fields[at] === "*" || fields[at] === value))?.[4];
}

function refuseUnknown(settings: Settings): void {
  if (["host", "hostaddr", "port"].some((name) => settings.get(name)?.includes(",")))
    throw new Error("the URL lists several hosts, and only one host is taken");
  for (const [name, value] of settings) {
    if (!Object.hasOwn(PARAMETERS, name))
      throw new Error(
        `"${clip(name, 40)}" is not a parameter that Daybook obeys. ${suggest(name, Object.keys(PARAMETERS)).replace(/\.$/, "")}`,
      );
    // What stands for a port may be the start of a password that has a slash in it.
    if (value !== "" && PARAMETERS[name]?.[1]?.test(value) === false)
      throw new Error(
        name === "port" ? "its port is no number. In a password, write / as %2F" : `${name} cannot be "${value}" here`,
      );
  }
}

/** A URL's settings, over those of its service, over those of the environment and of ~/.postgresql. */
export function settingsOf(url: string): Settings {
  const given = settingsIn(url);
  const mode = SSL_MODES[given.get("ssl") ?? ""];
  if (mode !== undefined && given.delete("ssl") && !given.has("sslmode")) given.set("sslmode", mode);
  const files = Object.entries(OWN_FILES).map(([name, file]) => [name, join(homedir(), ".postgresql", file)] as const);
  const environment = Object.entries(PARAMETERS).map(
    ([name, [variable = ""]]) => [name, process.env[variable] ?? ""] as const,
  );
  const service = given.get("service") ?? process.env.PGSERVICE;
  const all = new Map([
    ...files.filter(([, path]) => existsSync(path)),
    ...environment.filter(([, value]) => value !== ""),
    ...(service ? serviceNamed(service) : []),
    ...given,
  ]);
  refuseUnknown(all);
  const settings = new Map([...all].filter(([, value]) => value !== ""));
  const fill = (name: string, usual: () => string | undefined): void => {
    const value = settings.get(name) ?? usual();
    if (value !== undefined) settings.set(name, value);
  };
  fill("host", () => settings.get("hostaddr") ?? "localhost");
  fill("port", () => "5432");
  fill("user", () => process.env.USER || userInfo().username);
  fill("dbname", () => settings.get("user"));
  fill("password", () => storedPassword(settings));
  for (const name of ["password", "sslpassword"]) keepSecret(settings.get(name) ?? "");
  return settings;
}
