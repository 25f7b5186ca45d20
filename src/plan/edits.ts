import { sqlTypeOf } from "../pipeline/columns.ts";
import { hasTable, isWhole, type Pipeline, type Step } from "../pipeline/model.ts";
import { describeInterval, isOpening } from "../time/interval.ts";
import { type Column, type Entry, holdsWork, type Ledger, type Shape } from "./ledger.ts";

export function shapeOf(pipeline: Pipeline, step: Step): Shape {
  if (!hasTable(step)) return { holds: "nothing", schema: "", key: "" };
  const { keying } = step;
  const key =
    keying === undefined
      ? ""
      : JSON.stringify([keying.columns.toSorted(), keying.keep, step.isHighWaterMark]).toLowerCase();
  return { holds: isWhole(step) ? "whole" : "intervals", schema: pipeline.schema ?? "", key };
}

export function declaredColumnsOf(step: Step): Column[] | undefined {
  return step.reading?.columns?.map(({ name, type }) => ({ name, type: sqlTypeOf(type) }));
}

export function columnNamed<T extends { name: string }>(columns: readonly T[], name: string): T | undefined {
  return columns.find((column) => column.name.toLowerCase() === name.toLowerCase());
}

/** Why rows with the `next` columns cannot live beside the table's, if they cannot. An added column can. */
export function columnConflict(
  table: readonly Column[],
  next: readonly Column[],
  mayOmit: boolean = false,
): string | undefined {
  for (const column of table) {
    const match = columnNamed(next, column.name);
    if (match === undefined && !mayOmit) return `the column "${column.name}" was dropped`;
    if (match !== undefined && match.type !== column.type)
      return `the column "${column.name}" changed from ${column.type} to ${match.type}`;
  }
  return undefined;
}

/** Entries of intervals that the step's timetable no longer makes. */
export function offGrid(step: Step, ledger: Ledger, key: string = step.name): Entry[] {
  return isWhole(step) ? [] : [...ledger.entriesOf(key).values()].filter((entry) => !step.grid.has(entry));
}

/** Why a step's new definition cannot live beside its old rows, as far as the ledger can tell. */
export function conflictOf(pipeline: Pipeline, step: Step, ledger: Ledger): string | undefined {
  const record = ledger.records.get(step.name);
  if (record === undefined) return undefined;
  const shape = shapeOf(pipeline, step);
  if (shape.holds !== record.shape.holds) return "it is now another kind of step";
  if (shape.schema !== record.shape.schema) return "its schema changed";
  if (shape.key !== record.shape.key) return "its key, or the row that it keeps, changed";
  const moved = offGrid(step, ledger).find(holdsWork);
  if (moved !== undefined) {
    return isOpening(moved)
      ? "its start moved"
      : `its boundaries moved: ${describeInterval(moved)} is no longer one of its intervals`;
  }
  const declared = declaredColumnsOf(step);
  return declared === undefined ? undefined : columnConflict(record.columns ?? [], declared);
}
