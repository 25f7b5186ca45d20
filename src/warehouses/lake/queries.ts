// A user's query may be of the tables, of the ledger or of the catalog, and on a lake those are in three places.

import { LEDGER_SCHEMA, LEDGER_TABLES } from "../../ledger/format.ts";
import { namesAfterFrom } from "../../sql/facts.ts";
import type { Draft } from "./draft.ts";
import { nameIn } from "./table.ts";

const CATALOG_VIEW =
  /^(information_schema\.|pg_catalog\.|\w+\.(duckdb_(tables|columns|views|schemas)|sqlite_master|pg_(tables|views|class))$)/;

export function subjectOf(draft: Draft, sql: string): "tables" | "ledger" | "catalog" {
  if (/^\s*show\s+(all\s+)?tables\b/i.test(sql)) return "catalog";
  const subjects = new Set(
    namesAfterFrom(sql).flatMap(({ schema = "main", name }): ReturnType<typeof subjectOf>[] => {
      if (schema.endsWith(LEDGER_SCHEMA) && LEDGER_TABLES.includes(name)) return ["ledger"];
      if (CATALOG_VIEW.test(`${schema}.${name}`)) return ["catalog"];
      return draft.names().includes(nameIn(schema, name)) ? ["tables"] : [];
    }),
  );
  if (subjects.size > 1)
    throw new Error(`On a lake, one query cannot read both the ${[...subjects].join(" and the ")}.`);
  return [...subjects][0] ?? "tables";
}
