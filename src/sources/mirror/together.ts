// Mirrors of one database that run together read one snapshot. The first to have its turn reads for the later ones too.

import { cached, Mutex } from "../../collections.ts";
import { TransientError } from "../../errors.ts";
import { dueCount } from "../../plan/due.ts";
import { shapeOf } from "../../plan/edits.ts";
import type { Cell } from "../../plan/planner.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { clockOf, withTimeLimit } from "../../signals.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { formatLength, lengthMs } from "../../time/duration.ts";
import { OPENING } from "../../time/grid.ts";
import { type Interval, OPENING_MS } from "../../time/interval.ts";
import { extendChain, type MirrorFetch, type Mirroring } from "./read.ts";

/** By place. Two that began side by side would each read for the other. */
const turns = new Map<string, Mutex>();

function mirroringOf({ source }: Step): Mirroring | undefined {
  return (source as { mirroring?: Mirroring } | undefined)?.mirroring;
}

function fetchOf(task: TaskContext, mirroring: Mirroring, interval: Interval, isAgain: boolean): MirrorFetch {
  const { id, step, store, allowLoss } = task;
  const wasMirror = store.ledger.record(id.live)?.shape.deletes === shapeOf(step).deletes;
  // A rebuild must not add a link in the place of one that is lost.
  const ids = allowLoss || !wasMirror ? [id] : [id, id.live];
  const entries = ids.flatMap((each) => store.ledger.entriesOf(each).values());
  return { ...task, ...mirroring, interval, entries, isAgain };
}

/** Absent if its URL needs a variable that is not set, which is for its own turn to say. */
function placeOf(step: Step): string | undefined {
  try {
    // These say how to connect, and not to what.
    return mirroringOf(step)
      ?.origin.placeOf?.(step, step.grid.at(0))
      .replace(/^postgresql:/, "postgres:")
      .replace(/(?<=[?&])(ssl[\w-]*|application_name|connect_timeout|get-server-public-key)=[^&]*&?/g, "")
      .replace(/[?&]$/, "");
  } catch {
    return undefined;
  }
}

export function sharesSnapshot(step: Step, other: Step): boolean {
  const place = step.id.pipeline === other.id.pipeline ? placeOf(other) : undefined;
  return place !== undefined && place === placeOf(step);
}

function isUpToDate({ store, nowMs }: TaskContext, step: Step): boolean {
  const startMs = isWhole(step) ? OPENING_MS : step.grid.at(dueCount(step, nowMs) - 1).startMs;
  const entry = store.ledger.entry(step.id, startMs);
  return entry?.state === "done" && entry.causes === undefined;
}

function othersAt(task: TaskContext, place: string): MirrorFetch[] {
  const steps = [...task.pipeline.steps.values()];
  const at = steps.findIndex(({ id }) => id === task.step.id);
  const done = steps.slice(0, at).filter((step) => isUpToDate(task, step));
  const ready = new Set([task.step.name, ...(task.step.options.dependsOn ?? []), ...done.map(({ name }) => name)]);
  const others: MirrorFetch[] = [];
  let between: Step | undefined;
  for (const step of steps.slice(at + 1)) {
    const mirroring = placeOf(step) === place ? mirroringOf(step) : undefined;
    // A task may be there to ready the origin for what follows, and fetches keep the file's order.
    const isFetch = mirroring === undefined && step.origin !== undefined && !step.isIndependent;
    if (isFetch || step.output === "none") between ??= step;
    if (mirroring === undefined) continue;
    const awaited = between?.name ?? step.options.dependsOn?.find((name) => !ready.has(name));
    if (awaited !== undefined) {
      task.note(`"${step.name}" follows "${awaited}", so it is not read in the same snapshot as "${task.step.name}".`);
      continue;
    }
    const isFirstRead = step.hasHistory && !task.store.ledger.entry(step.id, OPENING_MS)?.built?.files?.length;
    const index = isFirstRead ? OPENING : dueCount(step, Math.min(task.nowMs, Date.now())) - 1;
    const other = task.alongside?.(step, index);
    if (other === undefined) continue;
    ready.add(step.name);
    others.push(fetchOf(other.task, mirroring, step.grid.at(index), other.isRefetched));
  }
  return others;
}

/** As `Source.fetch`. */
export function fetchMirror(task: TaskContext, mirroring: Mirroring, { interval, input }: Cell): Promise<void> {
  const place = placeOf(task.step);
  const isAgain = input?.reading === "again";
  if (place === undefined) return extendChain(fetchOf(task, mirroring, interval, isAgain), []);
  // Its `timeout` is for its own read, so a limit for them all takes its place.
  clockOf(task.signal)?.(false);
  const read = (): Promise<void> => {
    const others = othersAt(task, place);
    const { timeout } = task.step.options;
    if (timeout === undefined || others.length === 0) {
      clockOf(task.signal)?.(true);
      return extendChain(
        fetchOf(task, mirroring, interval, isAgain),
        others.map((other) => ({ ...other, signal: task.signal })),
      );
    }
    const limitMs = others.reduce((ms, { step }) => ms + lengthMs(step.options.timeout ?? timeout), lengthMs(timeout));
    const message = `It and the mirrors that share its snapshot took longer than their timeouts, ${formatLength(limitMs)} in all.`;
    const expiry = (): Error => new TransientError({ code: "timeout", message });
    return withTimeLimit(task.signal, Math.min(limitMs, 2 ** 31 - 1), expiry, (signal) =>
      extendChain(
        fetchOf({ ...task, signal }, mirroring, interval, isAgain),
        others.map((other) => ({ ...other, signal })),
      ),
    );
  };
  return cached(turns, `${task.pipeline.name} ${place}`, () => new Mutex()).run(read, task.signal);
}
