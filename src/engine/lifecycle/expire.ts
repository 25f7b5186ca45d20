// Decides which intervals expire, seals what was made of them, and records them as expired. `follow.ts` removes them.

import { latestDumpMs } from "../../accounts/keys.ts";
import { lossesIn } from "../../accounts/losses.ts";
import { cached } from "../../collections.ts";
import { present } from "../../errors.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { Expiry } from "../../ledger/records.ts";
import { isExpiredIn } from "../../plan/fates.ts";
import type { Cell, Planner } from "../../plan/planner.ts";
import { nameIn, withAncestors } from "../../project/graph.ts";
import { expiresVersions } from "../../project/lifecycle.ts";
import { isDerived, type Step } from "../../project/step.ts";
import { claimRecords } from "../../sources/owners/records.ts";
import { spansOf } from "../../sql/clauses.ts";
import { nameOf } from "../../time/format.ts";
import { OPENING } from "../../time/grid.ts";
import { FOREVER_MS, OPENING_MS } from "../../time/interval.ts";
import type { Run } from "../run.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { countOlder } from "./ages.ts";
import type { Reader } from "./needs.ts";
import { type Needed, neededBy, readersOf } from "./needs.ts";
import { sealOutranked } from "./outranked.ts";
import { lookBeneath, Readiness } from "./readiness.ts";
import { changeFate, nameSome, seal } from "./seal.ts";

/** A step's old intervals, with what its readers need of them. */
class Expiring {
  /** Why the oldest interval that must stay does. */
  hold: string | undefined;
  private readonly step: Step;
  private readonly snapshot: LiveSnapshot;
  private readonly needs: ReadonlyMap<Reader, Needed>;
  /** Those that shrink with it until their `freeze` seals them. */
  private readonly freezing: readonly Step[];

  constructor(snapshot: LiveSnapshot, step: Step, needs: ReadonlyMap<Reader, Needed>) {
    this.snapshot = snapshot;
    this.step = step;
    this.needs = needs;
    const { pipeline } = snapshot;
    const isDirect = (each: Step): boolean => [...needs.keys()].some((reader) => reader.step === each);
    this.freezing = [...pipeline.steps.values()].filter(
      (each) =>
        each.freeze &&
        each.overRetained &&
        each !== step &&
        !isDirect(each) &&
        withAncestors(pipeline, [each]).has(step),
    );
  }

  /** Those that nothing holds back. With `mustBeSealed`, a reader's interval that is not sealed does. */
  free(given: readonly Cell[], ledger: Ledger, mustBeSealed: boolean): Cell[] {
    const { step } = this;
    const planners = new Map<LiveSnapshot, [Planner, Readiness]>();
    const viewOf = (snapshot: LiveSnapshot): [Planner, Readiness] =>
      cached(planners, snapshot, () => {
        const planner = snapshot.plannerIn(ledger);
        return [planner, new Readiness(planner)];
      });
    const [planner, readiness] = viewOf(this.snapshot);
    const free: Cell[] = [];
    const dumpMs = latestDumpMs(ledger, step) ?? FOREVER_MS;
    // The latest dump is the table's current rows, however old it is.
    for (const { index, interval, entry } of given.filter((each) => each.interval.startMs < dumpMs)) {
      const cell = present(planner.cell(step, index), "the interval");
      // Its rows may now be needed elsewhere.
      let hold =
        cell.entry?.attempts === entry?.attempts || isDerived(step)
          ? readiness.holdOn(cell)
          : "it has just been loaded again";
      if (cell.state !== "done") hold ??= `"${step.name}" is ${cell.state} for ${nameOf(interval, step.grid.zone)}`;
      for (const reader of this.freezing) {
        const [first, last] = reader.grid.overlapping(interval);
        for (let at = Math.max(first, 0); at <= last && reader.grid.at(at).startMs < reader.grid.limitMs; at++)
          if (
            !planner.sealAt(reader, reader.grid.at(at)) &&
            !["expired", "skipped"].includes(planner.cell(reader, at)?.state ?? "")
          )
            hold ??= `"${reader.name}" would shrink, and is not sealed yet for ${nameOf(reader.grid.at(at), reader.grid.zone)}`;
      }
      for (const [reader, needed] of this.needs)
        for (const at of needed.get(interval.startMs) ?? [])
          hold ??= this.holdBy(reader, at, ...viewOf(reader.snapshot), mustBeSealed, given);
      this.hold ??= hold;
      if (hold === undefined) free.push(cell);
      // An older delivery of a key would take the place of one that went.
      else if (step.keying !== undefined) break;
    }
    return free;
  }

  private holdBy(
    { step, reads }: Reader,
    index: number,
    planner: Planner,
    readiness: Readiness,
    mustBeSealed: boolean,
    old: readonly Cell[],
  ): string | undefined {
    const cell = planner.cell(step, index);
    const name = `"${nameIn(this.step.pipeline.name, step.id)}" for ${nameOf(step.grid.at(index), step.grid.zone)}`;
    if (cell === undefined) return index === OPENING ? undefined : `${name} needs it, and is not due yet`;
    if (cell.state === "expired" || cell.state === "skipped") return undefined;
    const hold = readiness.holdOn(cell);
    if (hold !== undefined) return hold;
    if (step.freeze !== undefined && !cell.isClosed && index >= countOlder(planner, step, step.freeze))
      return `${name} needs it, and is open until its \`freeze\` has passed`;
    // A row that came ahead of its time must not close a day that is still young.
    const horizonMs = old.at(-1)?.interval.endMs ?? OPENING_MS;
    if (reads.some((read) => read.by !== undefined && read.window(cell.interval).startMs >= horizonMs))
      return `${name} has rows that came ahead of their time`;
    return mustBeSealed && isDerived(step) && !planner.sealAt(step, cell.interval)?.isFinal
      ? `${name} is not sealed`
      : undefined;
  }
}

function withExpired(step: Step, expiry: Expiry | undefined, cells: readonly Cell[]): Expiry {
  const intervals = cells.map(({ interval }) => interval);
  return expiresVersions(step)
    ? { spans: [], versionsBeforeMs: intervals.at(-1)?.endMs }
    : { spans: spansOf([...(expiry?.spans ?? []), ...intervals]) };
}

/** Gives why some intervals that are old enough stay, if any do. */
export async function expire(
  run: Run,
  step: Step,
  old: readonly Cell[],
  snapshotOf: (pipeline: string) => LiveSnapshot | undefined,
): Promise<string | undefined> {
  const { snapshot, journal, signal } = run;
  const { warehouse } = snapshot.deployment;
  const readers = readersOf(snapshot, step, snapshotOf);
  if (typeof readers === "string") return readers;
  const short = lossesIn(snapshot.ledger).find(
    (loss) => snapshot.pipeline.steps.get(loss.step)?.accountsFor?.step === step.name,
  );
  if (short !== undefined) return `"${short.step}" has lost some of its rows`;
  await lookBeneath(snapshot, [step]);
  const needs = new Map<Reader, Needed>();
  for (const reader of readers) {
    if (!(await claimRecords(reader.snapshot.pipeline, warehouse)))
      return `"${reader.step.pipeline.name}" reads it, and belongs to another warehouse`;
    await lookBeneath(reader.snapshot, [reader.step]);
    needs.set(
      reader,
      await warehouse.use({ write: false, signal }, (connection) => neededBy(connection, reader, step, old)),
    );
  }
  const expiring = new Expiring(snapshot, step, needs);
  const free = expiring.free(old, snapshot.ledger, false);
  if (free.length === 0) return expiring.hold;
  // An export, a task or a source has no rows to save, and is simply not redone.
  for (const [reader, needed] of [...needs].filter(([each]) => isDerived(each.step))) {
    const indexes = new Set(free.flatMap(({ interval }) => [...(needed.get(interval.startMs) ?? [])]));
    const sealed = await seal(
      reader.snapshot,
      reader.step,
      [...indexes].sort((a, b) => a - b),
      true,
      signal,
    );
    if (sealed.length > 0)
      journal.note(
        `Sealed "${nameIn(step.pipeline.name, reader.step.id)}" for ${nameSome(reader.step, sealed)}, before its rows of "${step.name}" expire.`,
      );
  }
  let gone: Cell[] = [];
  await changeFate(
    snapshot,
    step,
    async (record, transaction, connection) => {
      gone = expiring.free(free, transaction, true);
      const fate = await sealOutranked(connection, transaction, record, snapshot, step, gone);
      if (typeof fate === "string") [expiring.hold, gone] = [fate, []];
      const { seals = {}, expiry, expiredFiles = [], ...rest } = typeof fate === "string" ? {} : (fate ?? {});
      const files = gone.flatMap(({ interval, entry }) =>
        entry?.built?.files?.length ? { ...interval, files: entry.built.files } : [],
      );
      const next = withExpired(step, expiry, gone);
      const kept = Object.values(seals).filter((each) => !isExpiredIn(next, each));
      return gone.length === 0
        ? undefined
        : {
            ...rest,
            expiry: next,
            ...(step.source?.isUndated && { expiredFiles: [...expiredFiles, ...files] }),
            seals: Object.fromEntries(kept.map((each) => [each.startMs, each])),
          };
    },
    signal,
  );
  const last = gone.at(-1)?.interval;
  if (!expiresVersions(step))
    journal.report(
      gone.map((cell) => ({
        ...journal.item({ ...cell, reason: "it is older than its `expire`" }, "expired", ""),
        error: null,
      })),
    );
  else if (last !== undefined)
    journal.note(`"${step.name}" gives up the versions that had ended by ${nameOf(last, step.grid.zone)}.`);
  return expiring.hold;
}
