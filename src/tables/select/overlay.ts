// SQL that names a step's table itself must find the environment's own, where it has one.

import { failure } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StepRecord } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { shapeOf } from "../../plan/edits.ts";
import { nameIn } from "../../project/graph.ts";
import { ownsTable, type Pipeline } from "../../project/step.ts";
import { namesAfterFrom } from "../../sql/facts.ts";
import { isSignificant, plainName, quoteName, tokenize } from "../../sql/text.ts";
import type { Connection, Reach } from "../../warehouses/warehouse.ts";
import { catalogName, tablesOf } from "../names.ts";

/** The SQL with each `schema.table` of the base's that the environment has a table for naming that one. */
export function withOwnTables(
  connection: Connection,
  records: Iterable<readonly [StepId, StepRecord]>,
  sql: string,
): string {
  if (connection.base === undefined || connection.base.ledgerSchema === connection.ledgerSchema) return sql;
  const own = new Map<string, string>();
  const folded = (table: string): string => (connection.dialect.grammar === "duckdb" ? table.toLowerCase() : table);
  for (const [id, { shape, columns }] of records) {
    if (shape.isBorrowed || shape.table !== undefined || columns === undefined) continue;
    const [there, here] = [tablesOf(connection, id, { ...shape, isBorrowed: true }), tablesOf(connection, id, shape)];
    own.set(folded(there.main), here.main).set(folded(there.rejects), here.rejects);
  }
  const tokens = tokenize(sql);
  const named = namesAfterFrom(sql.replace(/\s*\.\s*/g, "."));
  const texts = tokens.map(({ text }) => text);
  const words = [...tokens.entries()].filter(([, token]) => isSignificant(token));
  for (const [place, [from, schema]] of words.entries()) {
    const [to = 0, name] = words[place + 2] ?? [];
    if (name === undefined || words[place + 1]?.[1].text !== ".") continue;
    const table = own.get(folded(`${quoteName(plainName(schema))}.${quoteName(plainName(name))}`));
    // Anywhere else the two may be an alias and its column.
    const isTable = named.some(
      (each) => `${each.schema}.${each.name}` === `${plainName(schema)}.${plainName(name)}`.toLowerCase(),
    );
    if (table !== undefined && isTable) texts.fill("", from, to + 1)[from] = table;
  }
  return texts.join("");
}

/** A view or a function of the base's goes on reading the base's tables, and so would hide an edit. */
export function refuseHiddenTables(connection: Connection, ledger: Ledger, pipeline: Pipeline, reach: Reach): void {
  const reached = new Set(reach.inBase.map(catalogName));
  for (const step of reached.size === 0 ? [] : pipeline.graph.values()) {
    if (!ownsTable(step) || step.isBorrowed || ledger.record(step.id)?.shape.isBorrowed) continue;
    const table = catalogName(tablesOf(connection, step.id, { ...shapeOf(step), isBorrowed: true }).main);
    if (!reached.has(table)) continue;
    const name = nameIn(pipeline.name, step.id);
    throw failure(
      "direct-table",
      `It reads ${table} through a view or a function that is no step, and that cannot see the rows which "${name}" has here.`,
      `Read it with {{ ref('${name}') }}, or make that view a view() step.`,
    );
  }
}
