import { FatalError, messageOf } from "../errors.ts";
import type { LedgerConnection } from "./connection.ts";
import { createSamples } from "./samples.ts";

export const LEDGER_SCHEMA = "_daybook";
export const LEDGER_FORMAT = 3;
export const LEDGER_TABLES: readonly string[] = [
  "format",
  "pipelines",
  "steps",
  "notes",
  "intervals",
  "attempts",
  "samples",
];

/** Must run inside a transaction. */
export async function createLedger(connection: LedgerConnection): Promise<void> {
  const schema = connection.ledgerSchema;
  const tables = `
    create schema ${schema};
    create table ${schema}.format (version bigint not null);
    insert into ${schema}.format values (${LEDGER_FORMAT});
    create table ${schema}.pipelines (pipeline varchar not null, version bigint not null, generation bigint not null);
    create table ${schema}.steps (pipeline varchar not null, step varchar not null, record varchar not null);
    create table ${schema}.notes (pipeline varchar not null, name varchar not null, value varchar not null);
    create table ${schema}.intervals (
      pipeline varchar not null, step varchar not null, start_ms bigint not null,
      state varchar not null, version bigint not null, entry varchar not null);
    create table ${schema}.attempts (
      pipeline varchar not null, step varchar not null, start_ms bigint not null,
      state varchar not null, version bigint not null, at_ms bigint not null, attempt varchar not null);
    ${createSamples(schema)}`;
  const lookUp = ["pipeline", "step", "start_ms"];
  const lookUps: Record<string, string[][]> = {
    intervals: [lookUp, ["pipeline", "version"]],
    attempts: [lookUp],
    samples: [lookUp],
  };
  const indexes = LEDGER_TABLES.flatMap((table) => [
    ...connection.ledger.dialect.readyForChanges(`${schema}.${table}`),
    ...(lookUps[table] ?? []).flatMap((names) =>
      connection.ledger.dialect.index(
        `${schema}.${table}`,
        names.map((name) => ({ name, type: "" })),
      ),
    ),
  ]);
  await connection.ledger.run([tables, ...indexes].join(";\n"));
}

export function unusable(label: string, reason: string, hint: string): FatalError {
  return new FatalError({ code: "bad_warehouse", message: `${label} ${reason}. It was left untouched.`, hint }, 2);
}

/** Refuses a ledger that this version cannot be sure to understand. */
export async function checkFormat(connection: LedgerConnection, label: string): Promise<void> {
  const rows = await connection.ledger
    .rows<{ version: unknown }>(`select version from ${connection.ledgerSchema}.format`)
    .catch((error: unknown) => {
      if (error instanceof FatalError) throw error;
      if (/^permission denied/.test(messageOf(error)))
        throw unusable(
          label,
          `has a ledger that this role may not read: ${messageOf(error)}`,
          connection.ledgerSchema === LEDGER_SCHEMA
            ? `Grant it USAGE on the schema ${LEDGER_SCHEMA}, and SELECT on its tables.`
            : "The environment is someone else's. Choose another name.",
        );
      return [];
    });
  const version = rows.length === 1 ? Number(rows[0]?.version) : Number.NaN;
  if (version >= 1 && version <= LEDGER_FORMAT) return;
  if (version > LEDGER_FORMAT) {
    throw unusable(
      label,
      `has a ledger of format ${version}, and this Daybook knows formats up to ${LEDGER_FORMAT}`,
      "Upgrade Daybook.",
    );
  }
  throw unusable(
    label,
    "has a schema _daybook that is not a whole Daybook ledger",
    "Restore it from a backup, or name another --warehouse.",
  );
}
