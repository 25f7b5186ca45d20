// A step with `engine: "trino"` has its SELECT run there. All that follows, its checks too, is done as for any other.

import { failure } from "../../errors.ts";
import type { AnalysedSql } from "../../project/analysis.ts";
import type { Step } from "../../project/step.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { queryOf, wordsIn } from "../../sql/facts.ts";
import { quoteName } from "../../sql/text.ts";
import { walk } from "../../sql/tree.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection, RemoteEngine } from "../../warehouses/warehouse.ts";
import { type Relations, type RenderOptions, sqlOf } from "./relations.ts";

export function remoteOf({ trino }: Connection): RemoteEngine {
  if (trino !== undefined) return trino;
  throw failure(
    "no_trino",
    'It has engine: "trino", which needs a lake and a cluster.',
    "Give --lake, and --trino <url> or DAYBOOK_TRINO.",
  );
}

export function dialectOn(remote: RemoteEngine, { facts, variants }: AnalysedSql): Dialect {
  const hasStar = variants.some(
    ({ parsed }) =>
      parsed &&
      "tree" in parsed &&
      [...walk(queryOf(parsed.tree) ?? parsed.tree)].some(([node]) => node.class === "STAR"),
  );
  return remote.dialectFor(
    ({ name }) =>
      hasStar || facts.seesAllColumns || [...wordsIn(quoteName(name))].every((word) => facts.words.has(word)),
  );
}

/** A step's SQL for an interval, as a SELECT that the warehouse itself can run. The next call may take its rows away. */
export async function ownSelect(
  connection: Connection,
  relations: Relations,
  step: Step,
  interval: Interval,
  options: RenderOptions & { readonly needsNoRows?: boolean } = {},
): Promise<string> {
  if (step.engine === undefined) return relations.render(sqlOf(step), interval, options);
  const remote = remoteOf(connection);
  const sql = relations.in(dialectOn(remote, sqlOf(step))).render(sqlOf(step), interval, options);
  return (options.needsNoRows ? remote.bind : remote.run)({
    sql,
    zone: step.grid.zone.name,
    tables: relations.tablesRead(),
  });
}
