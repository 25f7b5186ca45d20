import { Mutex } from "../../../collections.ts";
import { problemsIn } from "../../../engine/report/problems.ts";
import type { LiveSnapshot } from "../../../engine/snapshot/snapshot.ts";
import { jsonNote, type Note, textNote } from "../../../ledger/notes.ts";
import { SETTLED } from "../../../plan/own-state.ts";
import type { Cell } from "../../../plan/planner.ts";
import { transact } from "../../../tables/deployment.ts";
import { Courier } from "./courier.ts";
import { type Trouble, troubleWith } from "./message.ts";

type AlertedTrouble = readonly [
  step: string,
  startMs: number,
  kind: "failed" | "missing" | "lost" | "check" | "slow",
  check?: string,
  isWarning?: boolean,
];

/** What `notify` has been told. */
const ALERTED: Note<readonly AlertedTrouble[]> = jsonNote("alerted");
/** The process that is telling `notify` now. */
const ALERTER: Note<string> = textNote("alerting");

/** A server that is stopping waits no longer than this to record what it has told. */
const LAST_WRITE_MS = 1000;

/** A missing file that lands and then fails is still one incident. */
function idOf({ step, startMs, kind, check }: Omit<Trouble, "reason">): string {
  return `${step} ${startMs} ${kind === "lost" || kind === "slow" ? kind : ""} ${check}`;
}

/** A renamed step keeps its incidents. */
function toldIn({ ledger, pipeline: { steps } }: LiveSnapshot): Trouble[] {
  const renamed = new Map([...steps.values()].map(({ name, options }) => [options.was, name]));
  return (ledger.note(ALERTED) ?? []).map(([name, startMs, kind, check, isWarning]) => ({
    step: steps.has(name) ? name : (renamed.get(name) ?? name),
    check,
    startMs,
    kind,
    isWarning,
    reason: "",
  }));
}

/** What is news: troubles not yet told, and told ones that are over. A retry that is still to come is neither. */
function newsOf(
  snapshot: LiveSnapshot,
  troubles: readonly Trouble[],
): { told: Trouble[]; fresh: Trouble[]; over: Trouble[] } {
  const told = toldIn(snapshot);
  const [known, current] = [new Map(told.map((each) => [idOf(each), each])), new Set(troubles.map(idOf))];
  const isFresh = (each: Trouble): boolean => {
    const before = known.get(idOf(each));
    return before === undefined || (before.isWarning === true && !each.isWarning);
  };
  const isOver = (each: Trouble): boolean => {
    const step = snapshot.pipeline.steps.get(each.step);
    const state =
      (each.kind !== "failed" && each.kind !== "missing") || step === undefined
        ? undefined
        : snapshot.planner().cellAt(step, each.startMs)?.state;
    return !current.has(idOf(each)) && (state === undefined || SETTLED.includes(state));
  };
  return { told, fresh: troubles.filter(isFresh), over: told.filter(isOver) };
}

/** Tells `notify` once of each incident and once of its end. What it was told is in the ledger, so restarts repeat nothing. */
async function raiseAlerts(
  snapshot: LiveSnapshot,
  troubles: readonly Trouble[],
  courier: Courier,
  signal: AbortSignal,
): Promise<void> {
  const { deployment, pipeline } = snapshot;
  const glance = newsOf(snapshot, troubles);
  if (glance.fresh.length + glance.over.length === 0) return;
  const isMine = await transact(
    deployment,
    async (transaction, connection) => {
      const others = await deployment.warehouse.liveOwners(connection, [transaction.note(ALERTER) ?? ""]);
      if (others.size === 0) transaction.setNote(ALERTER, deployment.warehouse.owner);
      return others.size === 0;
    },
    signal,
  );
  if (!isMine) return;
  const { told: before, fresh, over } = newsOf(snapshot, troubles);
  let told = before;
  try {
    await courier.deliver(pipeline, "recovery", over);
    told = told.filter((each) => !over.includes(each));
    await courier.deliver(pipeline, "trouble", fresh);
    told = [...new Map([...told, ...fresh].map((each) => [idOf(each), each])).values()];
  } finally {
    await transact(
      deployment,
      async (transaction) => {
        transaction.setNote(
          ALERTED,
          told.map(
            ({ step, startMs, kind, check, isWarning = false }): AlertedTrouble =>
              check === undefined ? [step, startMs, kind] : [step, startMs, kind, check, isWarning],
          ),
        );
        transaction.setNote(ALERTER, undefined);
      },
      signal.aborted ? AbortSignal.timeout(LAST_WRITE_MS) : undefined,
    );
  }
}

/** The problems that `notify` is told of. A blocked interval follows from another's, and so is no news. */
export function alertedProblemsIn(snapshot: LiveSnapshot, cells: readonly Cell[]): Trouble[] {
  return problemsIn(snapshot, cells).flatMap(({ kind, ...rest }) =>
    kind === "failed" || kind === "missing" || kind === "lost" || kind === "check"
      ? { ...rest, kind }
      : kind === "refetch" || kind === "rejected"
        ? { ...rest, kind: "failed" }
        : [],
  );
}

/** One pipeline's incidents. It outlasts a reload. */
export class Incidents {
  private readonly courier = new Courier();
  private readonly turns = new Mutex();
  /** The ledger cannot hold this one, as it is about the warehouse itself. */
  private toldOutage: Trouble | undefined;

  private readonly signal: AbortSignal;

  constructor(signal: AbortSignal) {
    this.signal = signal;
  }

  /** Tells `notify` what is news. During an `outage` that is all it tells. It throws if a message was not delivered. */
  tell(snapshot: LiveSnapshot, outage: string | undefined, troubles: () => Trouble[] | undefined): Promise<void> {
    const { pipeline } = snapshot;
    return this.turns.run(async () => {
      if (pipeline.spec.notify === undefined || this.courier.isWaiting) return;
      if (outage !== undefined) {
        const trouble = troubleWith("the warehouse", outage);
        if (this.toldOutage === undefined) await this.courier.deliver(pipeline, "trouble", [trouble]);
        this.toldOutage = trouble;
        return;
      }
      if (this.toldOutage !== undefined)
        await this.courier.deliver(pipeline, "recovery", [{ ...this.toldOutage, reason: "" }]);
      this.toldOutage = undefined;
      const found = troubles();
      if (found !== undefined) await raiseAlerts(snapshot, found, this.courier, this.signal);
    });
  }
}
