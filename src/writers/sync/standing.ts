// Whether a sync's record says what its receiver has.

import { failure, present } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { rebuiltCause } from "../../ledger/causes.ts";
import { dueCount } from "../../plan/due.ts";
import { variablesOfFunction } from "../../project/environment.ts";
import type { Step } from "../../project/step.ts";
import type { Scratch } from "../../scratch.ts";
import { codeOfStep } from "../../sources/owners/access.ts";
import { type Deployment, transact } from "../../tables/deployment.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { formatInstant, OPENING_MS } from "../../time/interval.ts";
import { type Sending, SentRecord } from "./record.ts";

export function hashesOfVars({ pipeline }: Step, names: Iterable<string>): Record<string, string> {
  return Object.fromEntries([...names].map((name) => [name, shortHash(JSON.stringify([pipeline.vars[name]]))]));
}

/** For each environment variable of the project's code that holds a URL or, by its name, a host. Only its server and its path count, since a key may change. */
export function hashesOfServers(step: Step): Record<string, string> {
  return Object.fromEntries(
    variablesOfFunction(step.pipeline, codeOfStep(step)).flatMap((name) => {
      const host = /HOST|DOMAIN|ENDPOINT|SERVER/.test(name) ? process.env[name] : undefined;
      const server = /^[\w+]+:\/\/(?:[^/]*@)?([^?#]+)/.exec(process.env[name] ?? "")?.[1]?.replace(/\/$/, "") ?? host;
      return server === undefined ? [] : [[`$${name}`, shortHash(server)]];
    }),
  );
}

function changedVar(step: Step, { vars }: Sending): string | undefined {
  const names = Object.keys(vars);
  const ofVars = names.filter((name) => !name.startsWith("$"));
  const now = { ...hashesOfVars(step, ofVars), ...hashesOfServers(step) };
  return names.find((name) => vars[name] !== (now[name] ?? vars[name]));
}

export function sendsAll({ id, store }: TaskContext): boolean {
  return id.isRebuild || store.ledger.record(id.live)?.owesAll === true;
}

export function keyChanged(step: string, is: string, was: string): Error {
  return failure(
    "key_changed",
    `Its key is (${is}), and what it has sent went by (${was}), so nothing was sent.`,
    `Give it the old key, in a view if need be. To begin again, empty the receiver, and run with --rebuild ${step}.`,
  );
}

/** As `Effect.markOwed`. A rebuild that fails is given up, and a restored warehouse takes for sent what has since been overwritten. */
export async function markOwed(deployment: Deployment, step: Step, isRebuildAsked: boolean): Promise<void> {
  const known = deployment.store.ledger.record(step.id);
  if (known === undefined) return;
  // A record that cannot be read is for the step's own turn to tell of.
  const found = await new SentRecord(step).read().catch(() => undefined);
  const isOff = found !== undefined && (found.number !== known.sending || changedVar(step, found) !== undefined);
  if (!isRebuildAsked && !isOff) return;
  await transact(deployment, async (transaction) => {
    if (isRebuildAsked)
      transaction.setRecord(step.id, { ...present(transaction.record(step.id), "the step's record"), owesAll: true });
    if (transaction.entry(step.id, OPENING_MS)?.state === "done")
      transaction.mark([{ id: step.id, startMs: OPENING_MS, causes: [rebuiltCause(step.name)] }]);
  });
}

/** Renamed with no `was`, it would never delete what it sent under its old name. */
function refuseFormerName({ pipeline, store }: TaskContext): void {
  for (const [id, { sending }] of store.ledger.records)
    if (sending !== undefined && id.pipeline === pipeline.name && !pipeline.graph.has(id.live))
      throw failure(
        "broken_record",
        `It has sent nothing yet, and the sync "${id.name}" is no longer in the file.`,
        `If this is that step, give it \`was: "${id.name}"\`. If not, run \`daybook drop ${id.name}\`.`,
      );
}

/** For a sending that this warehouse did not make. */
function refuseOthers({ step, nowMs, allowLoss }: TaskContext, { sender, atMs }: Sending): void {
  const [pipeline, name] = sender;
  if (step.templates.record && (pipeline !== step.pipeline.name || ![step.name, step.options.was].includes(name)))
    throw failure(
      "not_owner",
      `Its \`saveAs\` has the record of what "${name}" of "${pipeline}" has sent, so nothing was sent.`,
      `Give it another \`saveAs\`, or remove ${new SentRecord(step).name}.`,
    );
  if (!allowLoss && dueCount(step, nowMs) < dueCount(step, atMs))
    throw failure(
      "would_lose_rows",
      `The receiver has the table as of ${formatInstant(atMs)}, and this run would take it back, so nothing was sent.`,
      "Run with a later --now, or pass --allow-loss.",
    );
}

/** The last sending, with its files on this machine, and the number for the next. A rebuild does without one that it cannot use. */
export async function lastSending(
  task: TaskContext,
  key: readonly string[],
  scratch: Scratch,
): Promise<[Sending | undefined, number]> {
  const { id, step, store, signal } = task;
  const record = new SentRecord(step);
  const [known, found] = [store.ledger.record(id.live)?.sending ?? 0, await record.read()];
  if (found === undefined && known === 0) refuseFormerName(task);
  if (found !== undefined && found.number !== known) refuseOthers(task, found);
  const last = found && (await record.fetched(found, scratch, signal));
  const next = Math.max(known, found?.number ?? 0) + 1;
  const isSameKey = last === undefined || last.key.join().toLowerCase() === key.join().toLowerCase();
  if (sendsAll(task)) return [isSameKey ? last : undefined, next];
  if ((last?.number ?? 0) < next - 1) throw record.lost();
  if (!isSameKey) throw keyChanged(step.name, key.join(", "), last.key.join(", "));
  const changed = last && changedVar(step, last);
  if (changed === undefined) return [last, next];
  throw failure(
    "other_receiver",
    `It has sent with another value of "${changed}", which may choose its receiver, so nothing was sent.`,
    `To try a value, pass --no-side-effects. To send everything with this one from now on, run with --rebuild ${step.name}.`,
  );
}
