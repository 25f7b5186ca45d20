import { groupBy, runsOf } from "../../collections.ts";
import type { Place } from "../../engine/report/reports.ts";
import type { Pipeline } from "../../project/step.ts";
import { nameOf } from "../../time/format.ts";
import { type Bounds, intervalOf } from "../../time/interval.ts";
import { type Zone, zoneNamed } from "../../time/zone.ts";

type Owner = Pick<Place, "pipeline" | "step">;

/** Names steps and intervals as a person would. */
export class Names {
  private readonly pipelines: readonly Pipeline[];

  constructor(pipelines: readonly Pipeline[]) {
    this.pipelines = pipelines;
  }

  /** The widest step's name. */
  get width(): number {
    return Math.max(
      ...this.pipelines.flatMap(({ name, steps }) =>
        [...steps.keys()].map((step) => this.step({ pipeline: name, step }).length),
      ),
    );
  }

  step({ pipeline, step }: Owner): string {
    return this.pipelines.length > 1 ? `${pipeline}.${step}` : step;
  }

  zone({ pipeline, step }: Owner): Zone {
    const found = this.pipelines.find(({ name }) => name === pipeline);
    return (found?.steps.get(step) ?? found)?.grid.zone ?? zoneNamed("UTC");
  }

  interval(place: Owner & Bounds): string {
    return nameOf(intervalOf(place), this.zone(place));
  }

  /** "2026-09-01", or "2026-09-01 to 2026-09-30". */
  span(run: readonly [Place, ...Place[]]): string {
    return run.length === 1
      ? this.interval(run[0])
      : `${this.interval(run[0])} to ${this.interval(run.at(-1) as Place)}`;
  }

  /** Each step's intervals in order, with neighbours that are alike joined. */
  runs<T extends Place>(items: readonly T[], likeness: (item: T) => string): [T, ...T[]][] {
    const isNext = (a: T, b: T): boolean =>
      a.start !== null && (a.end === b.start || a.start === a.end) && likeness(a) === likeness(b);
    return [...groupBy(items, (item) => `${item.pipeline} ${item.step}`).values()].flatMap((own) =>
      runsOf(
        own.toSorted((a, b) => intervalOf(a).startMs - intervalOf(b).startMs),
        isNext,
      ),
    );
  }
}

/** Reasons that differ only in the dates and numbers in them are alike. */
export function gist(state: string, reason: string | null): string {
  return state === "stale" || state === "failed"
    ? `${state} ${reason}`
    : `${state} ${reason?.replace(/\d+( [A-Z][a-z]{2}\b)?/g, "#")}`;
}
