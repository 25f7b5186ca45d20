// Brings a warehouse in line with the list of erased people: first what its sources have saved, and then its tables. Readers follow as
// for any correction.

import { listOf } from "../../collections.ts";
import { refusal } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { blankedAmong, hasValuesSql } from "../../ingest/erasure.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Entry, StepRecord } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { demandOwnList, ERASING, type ErasedList, erasureOf } from "../../lifecycle/erased-list.ts";
import { demandBlankable } from "../../lifecycle/erased-rows.ts";
import { shapeOf } from "../../plan/edits.ts";
import { type Fate, hasSealedRows } from "../../plan/fates.ts";
import { silenceOption } from "../../project/doubts.ts";
import { withAncestors } from "../../project/graph.ts";
import { expiresVersions } from "../../project/lifecycle.ts";
import { hasInput, isDerived, type Personal, type Step } from "../../project/step.ts";
import { columnNamed } from "../../sql/columns.ts";
import { wordsIn } from "../../sql/facts.ts";
import { transact } from "../../tables/deployment.ts";
import { countOf } from "../../tables/queries.ts";
import { storedOf } from "../../tables/stored.ts";
import { plural } from "../../text.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { discardRebuild } from "../prepare/register.ts";
import type { Run } from "../run.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { scrubFiles } from "./erase-files.ts";
import { purgeRows } from "./erase-rows.ts";
import { mayRecord, reopenRewritten } from "./follow.ts";
import { changeFate, sealEntries } from "./seal.ts";

/** Saves again the sealed rows from which people have been taken in the table. */
export async function scrubSeals({ snapshot, signal }: Run, step: Step): Promise<void> {
  const holding = (ledger: Ledger): Entry[] =>
    ledger
      .entriesOf(step.id)
      .values()
      .filter(({ built }) => built?.seal && (built.erased ?? built.blanked));
  if (holding(snapshot.ledger).length > 0)
    await changeFate(
      snapshot,
      step,
      (record, transaction, connection) => sealEntries(connection, transaction, record, step, holding(transaction)),
      signal,
    );
}

function ruleOf({ personal }: Step): string {
  return personal === undefined ? "" : shortHash(JSON.stringify(personal));
}

/** Without the identifier, the next load of a file or of an origin would bring the people back. */
function refuseForgetting(step: Step, fate: Fate | undefined): void {
  const kind = fate?.erasedKinds?.find((each) => !step.personal?.identifiers.some((own) => own.kind === each));
  if (kind !== undefined && !step.options.silence?.includes("erased-kinds") && (hasInput(step) || isDerived(step)))
    throw refusal(
      "erased",
      `People have been erased from "${step.name}" by "${kind}", which its \`personal\` no longer has, so their rows would load again.`,
      `Put it back. If its rows no longer name anyone, set ${silenceOption("erased-kinds")} on the step.`,
    );
}

/** The list holds only hashes, so it cannot be tried whether other SQL would find the same people. SQL that wraps the old is taken to. */
function refuseNarrowing(step: Step, fate: Fate | undefined, before: StepRecord["erasedBy"]): void {
  const { identifiers = [], blank = [] } = step.personal ?? {};
  if (before === undefined || step.options.silence?.includes("erased-kinds")) return;
  const isKept = ({ kind, sql }: Personal["identifiers"][number]): boolean =>
    identifiers.some((own) => own.kind === kind && own.sql.includes(sql));
  const isBlanked = (names: readonly string[], sql: string): boolean =>
    names.some((name) => wordsIn(sql).has(name.toLowerCase()));
  const narrowed = before.identifiers?.find(
    (each) =>
      fate?.erasedKinds?.includes(each.kind) &&
      (!isKept(each) || (blank.length > 0 && isBlanked(before.blank, each.sql) && !isBlanked(blank, each.sql))),
  );
  if (narrowed !== undefined)
    throw refusal(
      "erased",
      `People have been erased from "${step.name}" by ${narrowed.sql}, which it no longer finds or blanks, so they could load again.`,
      `Put that back. If they stay erased all the same, set ${silenceOption("erased-kinds")} on the step.`,
    );
}

/** Once its identifier is blanked, a row cannot be found again, and what Daybook has saved of it is all there is. */
async function refuseUnreachable(
  connection: Connection,
  ledger: Ledger,
  step: Step,
  before: readonly string[],
): Promise<void> {
  const [{ personal }, stored] = [step, storedOf(connection, ledger, step.id)];
  if (personal === undefined || stored === undefined || step.options.silence?.includes("erased-kinds")) return;
  const blanked = blankedAmong({ ...personal, blank: before }, stored.columns);
  const added = { ...personal, blank: personal.blank.filter((name) => !columnNamed(blanked, name)) };
  const isHidden = personal.identifiers.some(({ sql }) => [...wordsIn(sql)].some((word) => columnNamed(blanked, word)));
  const isSaved = step.origin !== undefined || hasSealedRows(ledger, step.id);
  if (!isHidden || !isSaved || (personal.blank.length > 0 && added.blank.length === 0)) return;
  const where = `not ${hasValuesSql({ ...personal, blank: before }, stored.columns)} and ${hasValuesSql(added, stored.columns)}`;
  const count = await countOf(connection, `select 1 from ${stored.tables.main} t where ${where}`);
  if (count > 0)
    throw refusal(
      "erased",
      `"${step.name}" now erases more than it did, but ${plural(count, "row")} may be of people whose identifier is blanked already, and cannot be found.`,
      `Erase them by a kind of identifier that was kept. If those rows are to stay as they are, set ${silenceOption("erased-kinds")} on the step.`,
    );
}

/** `personal` with no `blank` takes whole rows from what is sealed, for good, though its sources were told to keep them. */
function refuseRemoving({ pipeline, ledger }: LiveSnapshot, step: Step): void {
  if (!isDerived(step) || step.personal?.blank.length !== 0 || step.options.silence?.includes("erased-rows")) return;
  const above = [...withAncestors(pipeline, [step])].flatMap((each) => (each === step ? [] : listOf(each.personal)));
  const isNew = ledger.record(step.id)?.erasedBy?.rule !== ruleOf(step);
  const isSealed = hasSealedRows(ledger, step.id);
  if (isNew && isSealed && above.length > 0 && above.every(({ blank }) => blank.length > 0))
    throw refusal(
      "erased",
      `"${step.name}" would remove erased people's sealed rows, which its sources only blank.`,
      `Give it \`blank\` too. If the rows are to go, set ${silenceOption("erased-rows")} on the step.`,
    );
}

async function followFor(run: Run, step: Step, list: ErasedList, isOwner: boolean): Promise<void> {
  const { snapshot, signal } = run;
  const { deployment } = snapshot;
  const erasure = await erasureOf(step);
  if (erasure !== undefined) refuseRemoving(snapshot, step);
  const kinds = [...new Set(erasure?.identifiers.map(({ kind }) => kind))];
  if (isOwner && kinds.join() !== (snapshot.fates.get(step.id)?.erasedKinds ?? []).join())
    await changeFate(snapshot, step, async (record) => ({ ...record.fateOf(step), erasedKinds: kinds }), signal);
  const stored = snapshot.ledger.record(step.id)?.columns;
  if (erasure !== undefined && stored !== undefined && !snapshot.rebuilds.has(step.id))
    demandBlankable(erasure, stored, snapshot.ledger.record(step.id)?.shape.foundKey);
  const hasNewFiles = erasure !== undefined && hasInput(step) && (await scrubFiles(run, step, erasure, isOwner));
  const purge = async (transaction: Transaction, connection: Connection): Promise<void> => {
    const { erasedBy } = transaction.record(step.id) ?? {};
    if (transaction.records.has(step.id.rebuild)) await discardRebuild(deployment, connection, transaction, step);
    if (erasedBy !== undefined && erasedBy.rule !== ruleOf(step) && !expiresVersions(step)) {
      const touched = transaction
        .entriesOf(step.id)
        .values()
        .filter(({ built }) => built?.erased ?? built?.blanked);
      transaction.mark(
        touched.map(({ startMs }) => ({
          id: step.id,
          startMs,
          causes: [{ ...rebuiltCause(step.name), kind: "personal" }],
        })),
      );
    }
    const hadAny =
      erasure !== undefined &&
      (expiresVersions(step) ? transaction.hasWork(step.id) : await purgeRows(connection, transaction, step, erasure));
    if (erasedBy?.blank !== undefined && !expiresVersions(step))
      await refuseUnreachable(connection, transaction, step, erasedBy.blank);
    if (hadAny) transaction.setNote(ERASING, { number: list.number, isOwed: true });
    const record = transaction.record(step.id) ?? { shape: shapeOf(step), subscriptions: {} };
    transaction.setRecord(step.id, {
      ...record,
      erasedBy: step.personal && { number: list.number, rule: ruleOf(step), ...step.personal },
    });
  };
  await transact(deployment, purge, signal);
  if (hasNewFiles) await reopenRewritten(run, step);
}

export async function followList(run: Run): Promise<void> {
  const { snapshot, signal, steps } = run;
  const { deployment, pipeline, ledger } = snapshot;
  const [list, known] = [await demandOwnList(pipeline, ledger, [...snapshot.fates.values()]), ledger.note(ERASING)];
  if (list === undefined) return;
  for (const step of steps) {
    refuseForgetting(step, snapshot.fates.get(step.id));
    refuseNarrowing(step, snapshot.fates.get(step.id), ledger.record(step.id)?.erasedBy);
  }
  if (known?.number !== list.number)
    await transact(
      deployment,
      async (transaction, connection) => {
        await deployment.store.purgeSamples(connection, transaction);
        transaction.setNote(ERASING, {
          number: list.number,
          isOwed: [...transaction.entries.keys()].some((id) => transaction.hasWork(id)),
        });
      },
      signal,
    );
  const behind = steps.filter((step) => {
    const { number = list.number, rule = "" } = ledger.record(step.id)?.erasedBy ?? {};
    return number !== list.number || rule !== ruleOf(step);
  });
  const isOwed = behind.length > 0 || ledger.note(ERASING)?.isOwed === true;
  const isOwner = isOwed && (await mayRecord(run));
  for (const step of behind) await followFor(run, step, list, isOwner);
  for (const step of isOwner ? steps.filter((each) => each.personal && isDerived(each)) : [])
    await scrubSeals(run, step);
  if (behind.length > 0) await snapshot.refresh(steps);
}
