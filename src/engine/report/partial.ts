import { nameIn, withAncestors } from "../../project/graph.ts";
import { hasTable, isView, isWhole, type Step } from "../../project/step.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";
import { isTrouble } from "./reports.ts";

/** Names each whole table that the run built or exported while intervals beneath it, however far, had no rows to give. A scheduler that `isCatchingUp` is about to load those that are pending. */
export async function describePartialTables(
  snapshot: LiveSnapshot,
  written: readonly Step[],
  isCatchingUp: boolean,
): Promise<string[]> {
  const { pipeline } = snapshot;
  const exports = written.filter((step) => step.output === "file");
  const beneath = (step: Step): Step[] => [...withAncestors(pipeline, [step])].filter((other) => other !== step);
  const tables = new Set(
    [...written, ...exports.flatMap(beneath)].filter(
      (step) => isWhole(step) && step.sql !== undefined && !isView(step),
    ),
  );
  const notes: string[] = [];
  for (const table of tables) {
    const inputs = beneath(table).filter(hasTable);
    await snapshot.finder.listUnloaded(inputs);
    const gaps = inputs.flatMap((step) => {
      const cells = snapshot
        .planner()
        .openCellsOf(step)
        .filter(({ state, isHidden }) => !isHidden && (isTrouble(state) || (state === "pending" && !isCatchingUp)));
      const names = listSome(
        cells.map(({ interval, state }) => `${nameOf(interval, step.grid.zone)} (${state})`),
        3,
      );
      return cells.length === 0 ? [] : `"${nameIn(pipeline.name, step.id)}" for ${names}`;
    });
    if (gaps.length === 0) continue;
    const made = exports.filter((step) => beneath(step).includes(table)).map(({ name }) => `"${name}"`);
    const exported = made.length === 0 ? "" : `, and ${listSome(made)} exported it so`;
    notes.push(
      `"${nameIn(pipeline.name, table.id)}" was built without ${listSome(gaps, 3)}${exported}. To hold it back instead, set complete: true.`,
    );
  }
  return notes;
}
