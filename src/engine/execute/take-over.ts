// A source that takes the place of an `external` table has readers whose SQL was written for that table.

import type { Ledger } from "../../ledger/ledger.ts";
import { silenceOption } from "../../project/doubts.ts";
import { withDescendants } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { losesMost } from "../../sources/loss.ts";
import { columnNamed, INSTANT_TYPE } from "../../sql/columns.ts";
import { quoteName } from "../../sql/text.ts";
import { hasRows } from "../../tables/queries.ts";
import { storedOf } from "../../tables/stored.ts";
import { formatCount, plural } from "../../text.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

export function takesOver(ledger: Ledger, { id, reading }: Step): boolean {
  return reading !== undefined && ledger.record(id)?.shape.table !== undefined;
}

/** Why the rows of the rebuilt source cannot stand for those of the other tool's table. */
export function lacksRows(ledger: Ledger, { id }: Step): string | undefined {
  const [before, after] = [ledger.rowsOf(id), ledger.rowsOf(id.rebuild)];
  return before > 0 && (after === 0 || losesMost(before, after))
    ? `it has loaded ${plural(after, "row")}, and the table that it replaces has ${formatCount(before)}. A source loads only intervals that have ended, so give it an earlier \`start\`, or \`history\`. To go on with those rows, pass --allow-loss.`
    : undefined;
}

/** Why its readers' SQL would give other values for the same rows. */
export async function changedMeaning(
  connection: Connection,
  ledger: Ledger,
  pipeline: Pipeline,
  step: Step,
): Promise<string | undefined> {
  const stored = storedOf(connection, ledger, step.id.rebuild);
  const readers = withDescendants(pipeline, [step]).filter(({ id, sql }) => id !== step.id && sql !== undefined);
  if (stored === undefined || readers.length === 0 || step.options.silence?.includes("column-types")) return undefined;
  const zoned = readers.find(
    ({ sql, grid }) =>
      /time\s*zone/i.test(sql?.template.source ?? "") || grid.zone.name !== (step.reading?.timezone ?? "UTC"),
  );
  const wayOn = `Once that is done, or if it does not matter, set ${silenceOption("column-types")} on the step.`;
  for (const { name, type } of ledger.record(step.id)?.columns ?? []) {
    const now = columnNamed(stored.columns, name);
    if (type === "TIMESTAMP" && now?.type === INSTANT_TYPE && zoned !== undefined)
      return `"${name}" had no time zone, and is now an instant, so "${zoned.name}" may give other times. Read it as \`${name} at time zone '${step.reading?.timezone ?? "UTC"}'\` to have it as it was. ${wayOn}`;
    const padded = now && `select 1 from ${stored.tables.main} where ${quoteName(now.name)} like '% '`;
    if (type.startsWith("character(") && now?.type === "VARCHAR" && padded && (await hasRows(connection, padded)))
      return `"${name}" was a ${type}, and is now text, in which the spaces that pad it count. Read it as \`rtrim(${name})\`. ${wayOn}`;
  }
  return undefined;
}
