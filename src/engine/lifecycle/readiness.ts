import { cached } from "../../collections.ts";
import type { State } from "../../plan/own-state.ts";
import type { Cell, Planner } from "../../plan/planner.ts";
import { Selection } from "../../plan/selection.ts";
import { nameIn, stepWithId, withAncestors } from "../../project/graph.ts";
import { hasTable, isWhole, type Step } from "../../project/step.ts";
import type { Read } from "../../reads/read.ts";
import { nameOf } from "../../time/format.ts";
import { ALL_TIME } from "../../time/interval.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

const MOVING: readonly State[] = ["pending", "stale", "failed", "running", "outdated", "missing"];

/** Says whether an interval is as a clean rebuild would have it, through all that it reads. Each answer is what holds it back, if anything does. */
export class Readiness {
  private readonly planner: Planner;
  private readonly ofCells = new Map<Cell, string | undefined>();

  private readonly ofSteps = new Map<Step, string | undefined>();

  constructor(planner: Planner) {
    this.planner = planner;
  }

  holdOn(cell: Cell): string | undefined {
    return cached(this.ofCells, cell, () => {
      if (cell.isClosed || cell.state === "skipped") return undefined;
      let hold = this.rebuildOf(cell.step) ?? (cell.state === "done" ? undefined : this.describe(cell));
      for (const read of cell.step.reads) hold ??= this.holdOnRead(cell, read);
      return hold;
    });
  }

  private holdOnRead({ interval }: Cell, read: Read): string | undefined {
    const { planner } = this;
    const upstream = stepWithId(planner.snapshot.pipeline, read.from);
    const needs = read.needs(interval, upstream.grid);
    if (needs === "nothing" || read.isIndirect) return undefined;
    // Any interval may bring a late row, or take a key from another.
    const isAnywhere = needs === "table" || isWhole(upstream) || read.by !== undefined || read.extent === "history";
    let hold = isAnywhere ? this.holdOnAll(upstream) : undefined;
    if (needs === "table" || isAnywhere) return hold;
    for (let index = needs.first; index <= needs.last; index++) {
      const cell = planner.cell(upstream, index);
      hold ??= cell && this.holdOn(cell);
    }
    return hold;
  }

  private holdOnAll(step: Step): string | undefined {
    return cached(this.ofSteps, step, () => {
      const { planner } = this;
      let hold: string | undefined;
      for (const each of [...withAncestors(planner.snapshot.pipeline, [step])].filter(hasTable)) {
        const moving = planner
          .openCellsOf(each)
          .find(
            ({ state, isHidden, entry }) =>
              (MOVING.includes(state) && !isHidden) || (state === "blocked" && entry?.built),
          );
        hold ??= this.rebuildOf(each) ?? (moving && this.describe(moving));
      }
      return hold;
    });
  }

  private rebuildOf(step: Step): string | undefined {
    const { ledger, rebuilds, pipeline } = this.planner.snapshot;
    return rebuilds.has(step.id) || ledger.records.has(step.id.rebuild)
      ? `"${nameIn(pipeline.name, step.id)}" is to be rebuilt`
      : undefined;
  }

  private describe({ step, interval, state }: Cell): string {
    const when = isWhole(step) ? "" : ` for ${nameOf(interval, step.grid.zone)}`;
    return `"${nameIn(this.planner.snapshot.pipeline.name, step.id)}" is ${state}${when}`;
  }
}

/** Has a snapshot look at all the input beneath some steps, whatever the command asked for. */
export async function lookBeneath(snapshot: LiveSnapshot, steps: readonly Step[]): Promise<void> {
  const everything = new Selection({ range: ALL_TIME });
  const all = [...withAncestors(snapshot.pipeline, steps)];
  await snapshot.refresh(all.filter(({ id }) => id.pipeline === snapshot.pipeline.name));
  for (const step of all) await snapshot.finder.listSelected(everything, step);
}
