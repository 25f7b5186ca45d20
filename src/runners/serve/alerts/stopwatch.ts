import type { StepId } from "../../../ledger/step-id.ts";
import type { Cell } from "../../../plan/planner.ts";
import type { Deployment } from "../../../tables/deployment.ts";
import { formatLength } from "../../../time/duration.ts";
import { ALL_TIME, HOUR_MS, MINUTE_MS } from "../../../time/interval.ts";
import type { Trouble } from "./message.ts";

const TIMES_KEPT = 20;
/** An interval is slow when it has taken this many times what its step usually does, and a minute at least. */
const FAR_LONGER = 10;
/** For a step that has not finished an interval yet. */
const UNKNOWN_LIMIT_MS = HOUR_MS;

/** Knows how long each step's work usually takes, and which is taking far longer. */
export class Stopwatch {
  private readonly clock: () => number;
  private readonly times = new Map<StepId, number[]>();
  private readonly going = new Map<Cell, number>();

  constructor(clock: () => number) {
    this.clock = clock;
  }

  /** Times a batch, which is then known by its first cell. */
  async time([first]: readonly Cell[], work: () => Promise<void>): Promise<void> {
    if (first === undefined) return work();
    const begunMs = this.clock();
    this.going.set(first, begunMs);
    await work().finally(() => this.going.delete(first));
    const { id } = first.step;
    this.times.set(id, [...(this.times.get(id) ?? []), this.clock() - begunMs].slice(-TIMES_KEPT));
  }

  /** Starts from the log of attempts, once for each step. */
  async recall({ pipeline, store, warehouse }: Deployment): Promise<void> {
    for (const { id, name } of [...pipeline.steps.values()].filter((step) => !this.times.has(step.id))) {
      const filter = { steps: [name], range: ALL_TIME, states: ["done", "failed"] as const, most: TIMES_KEPT };
      const attempts = await warehouse.use({ write: false }, (connection) => store.own.attempts(connection, filter));
      this.times.set(
        id,
        attempts
          .filter(({ state }) => state === "done")
          .map(({ tookMs }) => tookMs)
          .reverse(),
      );
    }
  }

  /** `running` adds the intervals that others have claimed, such as workers and jobs. */
  slowIn(pipeline: string, running: readonly Cell[]): Trouble[] {
    const begun = [...running.map((cell): [Cell, number] => [cell, cell.entry?.atMs ?? this.clock()]), ...this.going];
    const slow = begun.flatMap(([{ step, interval }, begunMs]): [string, Trouble][] => {
      const times = this.times.get(step.id)?.toSorted((a, b) => a - b) ?? [];
      const usualMs = times[Math.floor(times.length / 2)];
      const limitMs = usualMs === undefined ? UNKNOWN_LIMIT_MS : Math.max(MINUTE_MS, FAR_LONGER * usualMs);
      const tookMs = this.clock() - begunMs;
      if (step.id.pipeline !== pipeline || tookMs < limitMs) return [];
      const usually =
        usualMs === undefined ? "" : `, and usually takes ${formatLength(Math.max(1000, usualMs))} or less`;
      const reason = `it has been running for ${formatLength(tookMs)}${usually}`;
      return [
        [`${step.name} ${interval.startMs}`, { step: step.name, startMs: interval.startMs, kind: "slow", reason }],
      ];
    });
    return [...new Map(slow).values()];
  }
}
