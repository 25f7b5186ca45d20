import { rowsInTable } from "../../accounts/rows.ts";
import { groupBy, sum } from "../../collections.ts";
import { present } from "../../errors.ts";
import type { State } from "../../plan/own-state.ts";
import type { Step } from "../../project/step.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { OPENING } from "../../time/grid.ts";
import { DAY_MS, formatInstant, type Interval } from "../../time/interval.ts";
import type { Calendar, RowsByDay } from "./shapes.ts";

const BY_URGENCY: readonly State[] = [
  "failed",
  "missing",
  "blocked",
  "running",
  "stale",
  "waiting",
  "pending",
  "outdated",
  "skipped",
  "done",
  "expired",
];

/** Days go by number, since formatting a date for each of five years of hours is slow. */
function byDay(step: Step, indexes: readonly number[]): [string, number[]][] {
  const { grid } = step;
  const dated = indexes.filter((index) => index !== OPENING);
  const days = groupBy(dated, (index) => Math.floor(grid.zone.wallMs(grid.at(index).startMs) / DAY_MS));
  return [...days].map(([day, own]) => [formatInstant(day * DAY_MS).slice(0, 10), own]);
}

/** `rangeOf` gives the days to show, as a step's own zone has them. */
export function calendarOf(loop: PipelineLoop, only: string | undefined, rangeOf: (step: Step) => Interval): Calendar {
  const planner = loop.view();
  return {
    steps: [...loop.deployment.pipeline.steps.values()]
      .filter(({ name }) => name === (only ?? name))
      .map((step) => {
        const stateAt = (index: number): State =>
          planner.isCompactedAndDone(step, index) && !planner.snapshot.rebuilds.has(step.id)
            ? "done"
            : planner.asShown(present(planner.cell(step, index), "the cell")).state;
        const days = byDay(step, planner.indexesOf(step, rangeOf(step))).map(([day, own]) => {
          const states = new Set(own.map(stateAt));
          const start = formatInstant(step.grid.at(own[0] as number).startMs);
          return { day, state: BY_URGENCY.find((state) => states.has(state)) ?? "done", intervals: own.length, start };
        });
        return {
          name: step.name,
          opening: planner.cell(step, OPENING)?.isHidden === false ? stateAt(OPENING) : null,
          days,
        };
      }),
  };
}

/** The rows that a source's files held, against those that are in its table now. */
export async function rowsByDay(loop: PipelineLoop, step: Step, range: Interval): Promise<RowsByDay> {
  const { warehouse, store } = loop.deployment;
  const inTable = await warehouse.use({ write: false }, async (connection) =>
    rowsInTable(connection, await store.refresh(connection), step, range),
  );
  const days = byDay(step, loop.view().indexesOf(step, range)).map(([day, indexes]) => {
    const own = indexes.flatMap((index) => loop.view().cell(step, index) ?? []);
    const rejected = sum(own, ({ entry }) => entry?.built?.rejected ?? 0);
    const arrived = sum(own, ({ entry }) => entry?.built?.rows ?? 0) + rejected;
    return { day, arrived, loaded: sum(own, ({ interval }) => inTable.get(interval.startMs) ?? 0), rejected };
  });
  return { days };
}
