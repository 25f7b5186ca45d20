// A check of rows that is new or edited is made once on the rows that are loaded. From then on each commit makes it on its own.

import { present } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { uncountedNote } from "../../ledger/notes.ts";
import type { Entry, StepRecord } from "../../ledger/records.ts";
import { holdsWork } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import type { Pipeline, Step, StepCheck } from "../../project/step.ts";
import { checksOfScope, hasTable, isWhole } from "../../project/step.ts";
import { inIntervals, nameList } from "../../sql/clauses.ts";
import { DELETED } from "../../sql/column.ts";
import type { Target } from "../../tables/names.ts";
import { deliveriesOf } from "../../tables/names.ts";
import { checkId, rowsFoundBy } from "../../tables/select/checks.ts";
import { Relations, sqlOf } from "../../tables/select/relations.ts";
import type { Interval } from "../../time/interval.ts";
import { ALL_TIME, OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

function accountsVersion({ accountsFor }: Step): string[] {
  return accountsFor === undefined ? [] : [shortHash(JSON.stringify(accountsFor.keySql))];
}

/** An older ledger has the checks among each definition's options, or does not say. */
function wasInOlderLedger({ subscriptions }: StepRecord, { name, template, isWarning }: StepCheck): boolean {
  const sources = Object.values(subscriptions).flatMap(({ source }) => source ?? []);
  const stored = JSON.stringify(isWarning ? { sql: template.source, severity: "warn" } : template.source);
  return sources.length === 0 || sources.some(({ options }) => JSON.stringify(Object(options.checks)[name]) === stored);
}

/** The checks of rows that those which are loaded have not all been put to. */
export function unmetChecks(ledger: Ledger, id: StepId, step: Step): StepCheck[] {
  const [record, checks] = [ledger.record(id), checksOfScope(step, "rows")];
  if (record === undefined || checks.length === 0 || !ledger.hasWork(id)) return [];
  return checks.filter((check) => !(record.checked?.includes(check.version) ?? wasInOlderLedger(record, check)));
}

/** As `StepRecord.checked`, once `markUnchecked` has seen to those that only a run of the step can make. */
export function checksMetBy(ledger: Ledger, id: StepId, step: Step): string[] {
  const unmet = step.per === undefined ? unmetChecks(ledger, id, step) : [];
  const met = checksOfScope(step, "rows").filter((check) => !unmet.includes(check));
  return [...met.map(({ version }) => version), ...accountsVersion(step)];
}

/** A table with `per` is checked a value at a time as it is redone, and `accountsFor` by the count that ends a run. */
export function markUnchecked(transaction: Transaction, id: StepId, step: Step): void {
  if (step.per !== undefined && unmetChecks(transaction, id, step).length > 0)
    transaction.mark([{ id, startMs: OPENING_MS, causes: [{ ...rebuiltCause(step.name), kind: "checks" }] }]);
  const isNew = accountsVersion(step).some((version) => transaction.record(id)?.checked?.includes(version) === false);
  if (isNew && transaction.hasWork(id)) transaction.setNote(uncountedNote(step.id), "all");
}

function loadedRows(connection: Connection, relations: Relations, step: Step, interval: Interval): string {
  if (!hasTable(step)) return relations.render(sqlOf(step), interval);
  const { tables, columns } = present(relations.stored(step.id), "the step's table");
  if (isWhole(step)) return `select ${nameList(columns)} from ${tables.main}`;
  const rows = deliveriesOf(tables, columns, inIntervals(connection.dialect, [interval]));
  return `select ${nameList(columns)} from (${rows}) d${step.keying?.isFromSource ? ` where not ${DELETED.name}` : ""}`;
}

/** What a check finds in each loaded interval, oldest first. One that is no warning stops at the first. */
export async function checkLoadedRows(
  connection: Connection,
  ledger: Ledger,
  target: Target & { readonly pipeline: Pipeline },
  check: StepCheck,
): Promise<Map<Entry, string>> {
  const { step, id } = target;
  const relations = new Relations(connection, ledger, target);
  const entries = ledger
    .entriesOf(id)
    .values()
    .filter((entry) => holdsWork(entry) && entry.built?.files?.length !== 0);
  const found = new Map<Entry, string>();
  for (const entry of entries.sort((a, b) => a.startMs - b.startMs)) {
    const interval = isWhole(step) ? ALL_TIME : entry;
    const own = loadedRows(connection, relations, step, interval);
    const message = await rowsFoundBy(connection, relations.render(check, interval, { own }));
    if (message !== undefined) found.set(entry, message);
    if (message !== undefined && !check.isWarning) break;
  }
  return found;
}

/** Records that the loaded rows have met a check, with what it warns of. An interval that was redone meanwhile has its own word on that. */
export function recordMet(
  transaction: Transaction,
  step: Step,
  check: StepCheck,
  warnings: ReadonlyMap<Entry, string>,
): void {
  const record = present(transaction.record(step.id), "the step's record");
  transaction.setRecord(step.id, {
    ...record,
    checked: [...(record.checked ?? checksMetBy(transaction, step.id, step)), check.version],
    // A model's ties spare intervals that the new check may read more for. Its next write finds them afresh.
    tracking: record.tracking?.hasTable || isWhole(step) ? record.tracking : undefined,
  });
  const id = checkId(check);
  const warned = [...transaction.entriesOf(step.id).loose.values()].filter(({ built }) =>
    built?.warnings?.some((each) => each.check === id),
  );
  for (const [seen, message] of [...warned.map((entry) => [entry, undefined] as const), ...warnings]) {
    const entry = transaction.entry(step.id, seen.startMs);
    if (entry?.built === undefined || entry.attempts !== seen.attempts) continue;
    const all = [
      ...(entry.built.warnings ?? []).filter((each) => each.check !== id),
      ...(message === undefined ? [] : [{ check: id, message }]),
    ];
    transaction.put(step.id, { ...entry, built: { ...entry.built, warnings: all.length === 0 ? undefined : all } });
  }
}
