// What is due in a table of plain SQL: some values of its keys, or the whole.

import type { Ledger } from "../../ledger/ledger.ts";
import type { Built, Cause, StepRecord, TrackedInput } from "../../ledger/records.ts";
import { sameAddress, writtenName } from "../../reads/registry.ts";
import { OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { checksums, digestPrefix } from "../checksums.ts";
import { type Tables, tablesOf } from "../names.ts";
import { hasRows } from "../queries.ts";
import type { FlatSql, Reader } from "./flatten.ts";
import { Narrowing } from "./narrowing.ts";
import { LARGE, narrowingBy } from "./tracking.ts";

/** The whole is due. `text` says so, and why, unless that goes without saying, as for a first build. */
export interface Whole {
  readonly text: string | undefined;
  /** Most of its rows are likely to differ. */
  readonly isSweeping?: boolean;
}

export const TURNED_OFF = "`incremental: false`";
export const NO_ONE_KEY = "changes that no one key ties";

export function wholeBecauseOf(why: string | undefined): Whole {
  return { text: why && `the whole is due, because of ${why}` };
}

function whyAmong(inputs: readonly TrackedInput[]): string | undefined {
  return inputs.find(({ why }) => why !== undefined)?.why;
}

function whyUnrecorded(inputs: readonly TrackedInput[], causes: readonly Cause[]): string | undefined {
  const [cause] = causes;
  const named = inputs.filter(({ read }) => causes.some((each) => sameAddress(each, read)));
  return whyAmong(named) ?? (cause && `a change to "${writtenName(cause)}" that is not known row by row`);
}

/** A patch would keep such an edit, and tell readers of rows that they never had. To read a large table whole would undo the saving. */
async function isEditedByHand(
  connection: Connection,
  tables: Tables,
  record: StepRecord,
  built: Built,
): Promise<boolean> {
  if (built.rows >= LARGE.rows) return !(await hasRows(connection, `select 1 from ${tables.main}`));
  return (await checksums(connection, tables, record, "true")).get(OPENING_MS)?.digest !== built.digest;
}

export async function dueIn(
  connection: Connection,
  ledger: Ledger,
  { step, id }: Reader,
  flat: FlatSql,
): Promise<Narrowing | Whole> {
  const [record, entry] = [ledger.record(id), ledger.entry(id, OPENING_MS)];
  const [tracking, built] = [record?.tracking, entry?.built];
  if (
    record?.columns === undefined ||
    built?.definition !== step.definition ||
    tracking?.definition !== step.definition
  )
    return wholeBecauseOf(undefined);
  const hasOwnDigest = built.digest?.startsWith(digestPrefix(connection.dialect, record.columns)) ?? built.rows === 0;
  if (!tracking.hasTable) return wholeBecauseOf(whyAmong(tracking.inputs));
  if (built.valuesDue === undefined || !hasOwnDigest || tracking.queries[flat.basis] === undefined)
    return wholeBecauseOf(whyUnrecorded(tracking.inputs, entry?.causes ?? []));
  const tables = tablesOf(connection, id, record.shape);
  if (await isEditedByHand(connection, tables, record, built)) return wholeBecauseOf("an edit of its table by hand");
  const found = await narrowingBy(connection, tables.tracking, tracking, flat);
  return found instanceof Narrowing ? found : wholeBecauseOf(whyAmong(found) ?? NO_ONE_KEY);
}
