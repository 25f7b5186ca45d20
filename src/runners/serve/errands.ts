import { cached } from "../../collections.ts";
import type { StepId } from "../../ledger/step-id.ts";

/** Work on a step that waits on the outside: a fetch, a task, a command or an export. */
export interface Errand {
  /** The intervals that it is for. */
  readonly indexes: readonly number[];
  /** Errands of a higher rank go first. */
  readonly rank: number;
  /** It must not throw. */
  carryOut(): Promise<void>;
}

interface StepErrands {
  waiting: Errand[];
  readonly going: Map<Errand, Promise<void>>;
  /** The intervals of both. */
  readonly indexes: Set<number>;
  atOnce: number;
  lastBegunMs: number;
}

/** A pipeline whose errands follow each other more closely than this is catching up. */
const CATCHING_UP_MS = 2000;

/** Runs errands beside the scheduler's passes, so that a slow one holds back only what depends on it. They outlast a reload. */
export class Errands {
  private readonly bySteps = new Map<StepId, StepErrands>();

  /** The intervals of a step that an errand is waiting for, or working on. */
  indexesOf(id: StepId): ReadonlySet<number> {
    return this.of(id).indexes;
  }

  add(id: StepId, errands: readonly Errand[], atOnce: number): void {
    const own = this.of(id);
    own.atOnce = atOnce;
    // The next to go is last.
    own.waiting = [...own.waiting, ...errands].sort((a, b) => a.rank - b.rank);
    for (const { indexes } of errands) for (const index of indexes) own.indexes.add(index);
    this.begin(own);
  }

  hasWaiting(id: StepId): boolean {
    return this.of(id).waiting.length > 0;
  }

  isCatchingUp(pipeline: string): boolean {
    return this.ofPipeline(pipeline).some(
      ({ going, lastBegunMs }) => going.size > 0 && performance.now() - lastBegunMs < CATCHING_UP_MS,
    );
  }

  /** Drops those that have not begun. The promise is kept when the others have ended. */
  async drop(pipeline: string): Promise<void> {
    for (const own of this.ofPipeline(pipeline))
      for (const { indexes } of own.waiting.splice(0)) for (const index of indexes) own.indexes.delete(index);
    await Promise.all(this.ofPipeline(pipeline).flatMap(({ going }) => [...going.values()]));
  }

  /** Waits until there are none. */
  async drained(): Promise<void> {
    const going = (): Promise<void>[] => [...this.bySteps.values()].flatMap((own) => [...own.going.values()]);
    while (going().length > 0) await Promise.all(going());
  }

  private of(id: StepId): StepErrands {
    return cached(this.bySteps, id, () => ({
      waiting: [],
      going: new Map(),
      indexes: new Set(),
      atOnce: 1,
      lastBegunMs: 0,
    }));
  }

  private ofPipeline(pipeline: string): StepErrands[] {
    return [...this.bySteps].flatMap(([id, own]) => (id.pipeline === pipeline ? own : []));
  }

  private begin(own: StepErrands): void {
    while (own.going.size < own.atOnce) {
      const errand = own.waiting.pop();
      if (errand === undefined) return;
      own.lastBegunMs = performance.now();
      const end = (): void => {
        own.going.delete(errand);
        for (const index of errand.indexes) own.indexes.delete(index);
        this.begin(own);
      };
      own.going.set(errand, errand.carryOut().then(end));
    }
  }
}
