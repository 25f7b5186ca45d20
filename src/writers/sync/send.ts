import { Mutex } from "../../collections.ts";
import { failure, present } from "../../errors.ts";
import { contextOf } from "../../origins/function/context.ts";
import { callUserCode } from "../../origins/function/strays.ts";
import type { FunctionContext } from "../../project/options.ts";
import { Scratch } from "../../scratch.ts";
import { LOSS_ALWAYS_ALLOWED } from "../../sources/loss.ts";
import { watchingVars } from "../../sources/owners/requests.ts";
import { transact } from "../../tables/deployment.ts";
import { Relations, sqlOf } from "../../tables/select/relations.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { formatCount, plural } from "../../text.ts";
import { ALL_TIME } from "../../time/interval.ts";
import { type Unmarked, whileReading } from "../reading.ts";
import type { Effect, Outcome } from "../writer.ts";
import type { Batch, Differences } from "./differences.ts";
import { type Sending, SentRecord } from "./record.ts";
import { hashesOfServers, hashesOfVars, lastSending, markOwed, sendsAll } from "./standing.ts";

export interface SyncSettings {
  readonly key: readonly string[];
  readonly batch: number;
  readonly run: (context: Batch & FunctionContext) => unknown;
}

/** What the next sending takes over from the last. */
type Next = Pick<Sending, "number" | "vars">;

function describe({ upserts, deletes }: Differences): string {
  return `${plural(upserts, "upsert")}, ${plural(deletes, "delete")}`;
}

function comparing<T>(
  task: TaskContext,
  settings: SyncSettings,
  use: (found: Differences, next: Next, unmarked: Unmarked) => Promise<T>,
): Promise<T> {
  const { step, signal } = task;
  return Scratch.during(async (scratch) => {
    const { copyTable, Differences } = await import("./differences.ts");
    const path = scratch.path(".parquet");
    const [, unmarked] = await task.warehouse.use({ write: false, signal }, async (connection) => {
      const ledger = await task.store.refresh(connection);
      return whileReading(task, connection, ledger, [ALL_TIME], () =>
        copyTable(
          connection,
          new Relations(connection, ledger, task).render(sqlOf(step), ALL_TIME),
          path,
          step.grid.zone.name,
        ),
      );
    });
    const [last, number] = await lastSending(task, settings.key, scratch);
    const given = {
      path,
      key: settings.key,
      last,
      step: step.name,
      sendsAll: sendsAll(task),
      version: step.options.version?.toString(),
    };
    const vars = (given.sendsAll ? undefined : last?.vars) ?? {};
    return Differences.during(given, signal, (found) => use(found, { number, vars }, unmarked));
  });
}

/** The ledger takes a sending as its own. */
function acknowledge(task: TaskContext, number: number): Promise<void> {
  const { id } = task;
  return transact(
    task,
    async (transaction) => {
      for (const each of new Set([id, id.live])) {
        const record = present(transaction.record(each), "the step's record");
        transaction.setRecord(each, { ...record, sending: number, owesAll: undefined });
      }
    },
    task.signal,
  );
}

/** Records what is about to be sent, before any of it is. */
async function begin(
  task: TaskContext,
  { key, batch }: SyncSettings,
  found: Differences,
  next: Next,
): Promise<Sending> {
  const { step, nowMs } = task;
  const record = new SentRecord(step);
  const base = await record.save("base", (path) => found.writeBase(path));
  const due = await record.save("due", (path) => found.writeDue(path));
  const sender = [step.pipeline.name, step.name] as const;
  const sending = { ...next, sender, atMs: Math.min(nowMs, Date.now()), key, base, due, sent: 0, batch };
  await record.write(sending);
  await acknowledge(task, next.number);
  await record.removeAllBut(sending);
  return sending;
}

async function send(task: TaskContext, settings: SyncSettings, found: Differences, next: Next): Promise<void> {
  const { deletes, known, upserts } = found;
  if (!task.allowLoss && deletes > LOSS_ALWAYS_ALLOWED && deletes * 2 > known)
    throw failure(
      "would_lose_rows",
      `It would delete ${formatCount(deletes)} of the ${plural(known, "key")} that it has sent, so nothing was sent.`,
      "Check the table. If they really are gone, pass --allow-loss.",
    );
  const sending = await begin(task, settings, found, next);
  const [record, startedMs, varsRead] = [new SentRecord(task.step), performance.now(), new Set<string>()];
  const { vars, signal, log, query } = contextOf(watchingVars(task, varsRead), ALL_TIME);
  let [sent, hasStrayed] = [0, false];
  const [writes, servers] = [new Mutex(), hashesOfServers(task.step)];
  const save = (): Promise<void> =>
    writes.run(() =>
      record.write({
        ...sending,
        vars: { ...next.vars, ...hashesOfVars(task.step, varsRead), ...servers },
        ...(hasStrayed ? { batch: upserts + deletes } : { sent }),
      }),
    );
  // An error that comes after its batch was recorded puts every batch in doubt.
  const failLater: TaskContext["failLater"] = (interval, error) => {
    hasStrayed = true;
    save().catch((fault: unknown) => task.failLater(interval, fault as Error));
    task.failLater(interval, error);
  };
  for await (const batch of found.batches(settings.batch)) {
    // The function may empty the lists.
    const size = batch.upserts.length + batch.deletes.length;
    await callUserCode({ ...task, failLater }, ALL_TIME, () => settings.run({ ...batch, vars, signal, log, query }));
    sent += size;
    await save();
    task.progress?.(sent, upserts + deletes, performance.now() - startedMs);
  }
}

export function syncWriter(settings: SyncSettings): Effect {
  return {
    perform: (task): Promise<Outcome> =>
      comparing(task, settings, async (found, next, unmarked) => {
        const rows = found.upserts + found.deletes;
        const isOwn = (task.store.ledger.record(task.id.live)?.sending ?? 0) === next.number - 1;
        if (rows > 0 || sendsAll(task) || !isOwn) await send(task, settings, found, next);
        task.output.log(`Sent ${describe(found)}.`);
        return { ...unmarked, rows, redone: { rows, due: describe(found) } };
      }),
    describeDue: (task): Promise<string> => comparing(task, settings, async (found) => describe(found)),
    markOwed,
    // A sending of nothing leaves a record with only the keys that the receiver has.
    forgetDone: (task): Promise<void> =>
      comparing(task, settings, async (found, next) => {
        if (found.upserts + found.deletes === 0) await begin(task, settings, found, next);
      }),
  };
}
