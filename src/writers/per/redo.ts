import { groupBy, sum } from "../../collections.ts";
import { failure, present } from "../../errors.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import type { Built } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { changeOfIntervals } from "../../reads/marks.ts";
import { markReaders, subscribersOf } from "../../reads/subscribers.ts";
import { nameList } from "../../sql/clauses.ts";
import { sameColumns } from "../../sql/columns.ts";
import { asOneInterval, type Checksum, digestPrefix } from "../../tables/checksums.ts";
import { type Target, tablesOf } from "../../tables/names.ts";
import { countOf } from "../../tables/queries.ts";
import { reshapeTables } from "../../tables/reshape.ts";
import { checkId } from "../../tables/select/checks.ts";
import { fingerprintOfWatched } from "../../tables/select/reach.ts";
import { Relations } from "../../tables/select/relations.ts";
import { aligned, uncollatedList } from "../../tables/staged.ts";
import { perColumnsIn } from "../../tables/stored.ts";
import { plural } from "../../text.ts";
import { ALL_TIME, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { applyPatch, checksumOf } from "../incremental/patch.ts";
import { whileReading } from "../reading.ts";
import { inTransaction, type Outcome, type TableWriter } from "../writer.ts";
import { BATCH, batchesOfValues, type ValueSource } from "./batches.ts";
import { layoutPer } from "./layout.ts";
import { type Flagged, selectBatch } from "./select.ts";

const BEFORE = "_daybook_before";

export interface Redone extends Pick<Built, "rows" | "digest" | "warnings" | "valuesDue" | "redone"> {
  /** Some values failed, and kept their old rows. */
  readonly fault: Error | undefined;
}

function describe(same: readonly Flagged[]): string {
  const values = plural(
    sum(same, (each) => each.values),
    "value",
  );
  return `returned rows for ${values}, such as ${same[0]?.sample}`;
}

function faultOf(failed: readonly Flagged[], hint: string): Error {
  const sentences = [...groupBy(failed, ({ check }) => check)].map(([check, same]) =>
    check === undefined
      ? `The SQL selects a \`per\` column that is not the value that it ran for. It ${describe(same)}.`
      : `The check "${check.name}" ${describe(same)}.`,
  );
  return failure(failed[0]?.check === undefined ? "other_value" : "check_failed", sentences.join(" "), hint);
}

async function hasWatchedChanged(connection: Connection, step: Step, { watched = {} }: Built): Promise<boolean> {
  let hasChanged = false;
  for (const [name, print] of Object.entries(watched))
    hasChanged ||= (await fingerprintOfWatched(connection, name)) !== print;
  await connection.setZone(step.grid.zone.name);
  return hasChanged;
}

async function index(connection: Connection, sources: readonly ValueSource[]): Promise<void> {
  for (const { table, columns } of sources)
    for (const statement of connection.dialect.lookUpIndex(table, columns)) await connection.run(statement);
}

/** Replaces the rows of a table's due values, a batch at a time, and reopens what read a row that changed. */
export async function redoValues(
  connection: Connection,
  transaction: Transaction,
  target: Target & { readonly pipeline: Pipeline },
): Promise<Redone> {
  const { step, id } = target;
  const relations = new Relations(connection, transaction, target);
  const layout = await layoutPer(connection, relations, step);
  const { per, columns } = layout;
  const [old, built] = [present(transaction.record(id), "the step's record"), transaction.entry(id, OPENING_MS)?.built];
  const isAfresh = built === undefined || !sameColumns(old.columns ?? [], columns) || !sameColumns(old.per ?? [], per);
  // Old rows may stand beside new ones only if the same SQL made them.
  const isContinued = !isAfresh && built.definition === step.definition;
  const prefix = digestPrefix(connection.dialect, columns);
  const isPartial =
    isContinued &&
    !(await hasWatchedChanged(connection, step, built)) &&
    built.valuesDue !== undefined &&
    (built.digest?.startsWith(prefix) ?? true);

  const record = await reshapeTables(connection, transaction, target, columns, per);
  const { main, due } = tablesOf(connection, id, record.shape);
  const own = { table: main, columns: perColumnsIn(step.name, columns, step.per ?? []) };
  if (isAfresh) await connection.edit.delete(main);
  await index(connection, isAfresh ? layout.inputs : [...layout.inputs, own]);
  const inputs = layout.inputs.filter(({ isIndirect }) => !isIndirect);
  const batches = await batchesOfValues(
    connection,
    per,
    inputs,
    isPartial ? { due: { table: due, columns: per } } : { own },
  );
  await connection.edit.delete(due);

  const subscribers = subscribersOf(transaction, id);
  const flagged: Flagged[] = [];
  const failed = (): Flagged[] => flagged.filter(({ check }) => !check?.isWarning);
  let total: Checksum = isPartial ? { rows: built.rows, digest: built.digest } : { rows: 0, digest: undefined };
  let redone = 0;
  for (const load of batches) {
    const pattern = await load();
    const batch = await selectBatch({ connection, relations, step, layout, due, pattern });
    flagged.push(...batch.flagged);
    if (!isContinued && failed().length > 0)
      throw faultOf(failed(), "Nothing was written, since a table is shown only when it is whole.");
    const added = aligned(connection, { relation: asOneInterval(connection, `(${batch.rows}) r`), columns }, columns);
    const isRedone = pattern.matches(own.columns, "t.", "b");
    const [list, next] = [nameList(columns), `(select ${uncollatedList(connection, columns)} from (${added}) n) a`];
    const deletes = isAfresh ? [] : [{ using: `${BATCH} b`, where: isRedone }];
    redone += await countOf(connection, batch.rows);
    if (isAfresh || (!isPartial && subscribers.length === 0)) {
      for (const rows of deletes) await connection.edit.delete(main, rows);
      await connection.edit.insert(main, columns, `select ${list} from ${next}`);
      continue;
    }
    await connection.createTemp(
      BEFORE,
      `select ${nameList(columns, "t.")} from ${main} t join ${BATCH} b on ${isRedone}`,
    );
    total = await applyPatch(connection, transaction, target, { old: BEFORE, next, deletes }, total);
  }
  if (isAfresh) {
    await index(connection, [own]);
    await markReaders(transaction, subscribers, changeOfIntervals([rebuiltCause(step.name)]));
  }
  if (!isPartial) total = await checksumOf(connection, transaction, id, main);

  // A value that was warned of stays due too, so that the warning is given again until the value passes.
  const warnings = [...groupBy(flagged, ({ check }) => check)].flatMap(([check, same]) =>
    check?.isWarning ? { check: checkId(check), message: describe(same) } : [],
  );
  return {
    ...total,
    redone: { rows: redone },
    valuesDue: flagged.length === 0 ? 0 : await countOf(connection, `select 1 from ${due}`),
    warnings: warnings.length === 0 ? undefined : warnings,
    fault:
      failed().length === 0
        ? undefined
        : faultOf(failed(), "Those values keep their old rows, and stay due. The others were written."),
  };
}

/** Its batches of values share one commit, so readers never see some values redone and others not. */
export const PER_WRITER: TableWriter = inTransaction(async (task, { connection }, transaction) => {
  const [redone, unmarked] = await whileReading(task, connection, transaction, [ALL_TIME], () =>
    redoValues(connection, transaction, task),
  );
  const isAllDue = unmarked.isProvisional || unmarked.readsClock || task.step.sql?.facts.readsClock;
  return (): Outcome => ({ ...redone, ...unmarked, valuesDue: isAllDue ? undefined : redone.valuesDue });
});
