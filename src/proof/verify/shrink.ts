import { countKeys } from "../../accounts/keys.ts";
import { cached } from "../../collections.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { ownsTable, type Step } from "../../project/step.ts";
import { compare, type Difference, fingerprint } from "../compare.ts";
import { type Lab, rangesOf } from "./lab.ts";
import { movesInOrder } from "./scenarios.ts";

/** How many longer orders are tried for one failure, after the short ones have shown nothing. */
const MOST_TRIES = 12;

export interface ReplayResult extends Difference {
  readonly error: string | undefined;
}

export function isBad({ lost, extra, changed, error }: ReplayResult): boolean {
  return lost + extra + changed > 0 || error !== undefined;
}

/** Runs exactly these intervals in this order, and compares each step with the same intervals run oldest first. */
export async function replay(lab: Lab, order: readonly number[]): Promise<Map<Step, ReplayResult>> {
  const ranges = rangesOf(order);
  const clean = await lab.play([], ranges);
  const trial = await lab.play(movesInOrder(order), ranges);
  const outcomes = new Map<Step, ReplayResult>();
  for (const step of lab.pipeline.steps.values()) {
    if (!ownsTable(step)) continue;
    const difference = await compare(
      trial.deployment,
      clean.deployment,
      step,
      await fingerprint(clean.deployment, step),
    );
    const count =
      step.accountsFor &&
      (await trial.deployment.warehouse.use({ write: false }, (connection) =>
        countKeys(connection, new LiveSnapshot(trial.deployment), step, ranges).catch(() => undefined),
      ));
    const error = trial.failures.find((item) => item.step === step.name)?.error ?? undefined;
    outcomes.set(step, { ...difference, lost: count?.lost ?? difference.lost, error });
  }
  await lab.discard(clean);
  await lab.discard(trial);
  return outcomes;
}

/** Looks for the shortest order of intervals that still shows a step's failure. Replays are shared between failures. */
export class Shrinker {
  private readonly lab: Lab;
  private readonly starts: readonly number[];
  private readonly replays = new Map<string, Promise<Map<Step, ReplayResult>>>();
  private readonly shortest = new Map<Step, readonly number[]>();

  constructor(lab: Lab, starts: readonly number[]) {
    this.lab = lab;
    this.starts = starts;
  }

  /** `order` is the scenario's, and `suspects` the intervals whose rows were wrong. Absent if no plain order shows it. */
  async shrink(
    step: Step,
    order: readonly number[],
    suspects: readonly number[],
  ): Promise<readonly number[] | undefined> {
    const isPartOf = (candidate: readonly number[]): boolean => {
      let at = -1;
      return candidate.every((startMs) => {
        at = order.indexOf(startMs, at + 1);
        return at >= 0;
      });
    };
    const known = this.shortest.get(step);
    if (known !== undefined && isPartOf(known)) return known;
    const near = [...suspects.filter((startMs) => this.starts.includes(startMs)), ...this.starts].slice(0, 2);
    const pairs = near.flatMap((one) => {
      const at = order.lastIndexOf(one);
      return [
        [order[at - 1], one],
        [one, order[at + 1]],
      ].filter((pair): pair is number[] => !pair.includes(undefined));
    });
    let found: readonly number[] | undefined;
    for (const candidate of [...near.map((one) => [one]), ...pairs])
      found ??= (await this.shows(step, candidate)) ? candidate : undefined;
    found ??= await this.whittle(step, order);
    if (found !== undefined) this.shortest.set(step, found);
    return found;
  }

  private async shows(step: Step, order: readonly number[]): Promise<boolean> {
    const outcome = (await cached(this.replays, order.join(), () => replay(this.lab, order))).get(step);
    return outcome !== undefined && isBad(outcome);
  }

  /** Drops ever smaller parts of the order for as long as the failure stays. */
  private async whittle(step: Step, order: readonly number[]): Promise<readonly number[] | undefined> {
    if (!(await this.shows(step, order))) return undefined;
    let best = order;
    let tries = 0;
    for (let size = Math.ceil(best.length / 2); size >= 1; size = Math.floor(size / 2)) {
      for (
        let at = best.length - size;
        at >= 0 && best.length > size && tries++ < MOST_TRIES;
        at = Math.min(at, best.length) - size
      ) {
        const candidate = best.toSpliced(at, size);
        if (await this.shows(step, candidate)) best = candidate;
      }
    }
    return best;
  }
}
