import { type RowDifference, TOLERANCE } from "../../drivers/row-difference.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { redactValue } from "../../secrets.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { quoteName } from "../../sql/text.ts";
import { boundsOf } from "../../time/interval.ts";
import type { Rows } from "../compare.ts";
import type { StepDiff } from "./report.ts";

/** One side of a comparison. */
export interface Side {
  readonly rows: Rows;
  readonly columns: readonly Column[];
}

const NUMERIC = /^(U?(TINYINT|SMALLINT|INTEGER|BIGINT|HUGEINT)|FLOAT|DOUBLE|DECIMAL\(.*\)|numeric(\(.*\))?)$/;
const KINDS = { extra: "added", lost: "removed", changed: "changed" } as const;

/** The columns to compare. A side with no table has no say. With none in common, every row differs. */
export function sharedColumns(before: Side, after: Side): string[] | undefined {
  const shared = after.columns.filter(({ name }) => columnNamed(before.columns, name)).map(({ name }) => name);
  return shared.length === 0 ? undefined : shared;
}

async function sumsOf({ rows, columns }: Side, names: readonly string[]): Promise<number[]> {
  const sums = names.map((name, at) => {
    const column = columnNamed(columns, name);
    return `${column !== undefined && NUMERIC.test(column.type) ? `sum(cast(${quoteName(column.name)} as double precision))` : "0"} as s${at}`;
  });
  const [row] = await rows.warehouse.use({ write: false }, async (connection) => {
    await connection.setZone(rows.zone);
    const select = rows.select(connection);
    return select === undefined || names.length === 0
      ? []
      : connection.rows<Record<string, number | null>>(`select ${sums.join(", ")} from (${select}) q limit 1`);
  });
  return names.map((_, at) => Number(row?.[`s${at}`] ?? 0));
}

/** What `diff` says of one step, once its rows have been compared. */
export async function describeStep(step: Step, before: Side, after: Side, found: RowDifference): Promise<StepDiff> {
  // On PostgreSQL another letter case is another name to those who query it.
  const lacking = (some: Side, other: Side): string[] =>
    some.columns.flatMap(({ name }) => (other.columns.some((each) => each.name === name) ? [] : name));
  const retyped = after.columns.flatMap(({ name, type }) =>
    (columnNamed(before.columns, name)?.type ?? type) === type ? [] : name,
  );
  const orderIn = (some: Side, other: Side): string[] =>
    some.columns.flatMap(({ name }) => (other.columns.some((each) => each.name === name) ? name : []));
  const orderBefore = orderIn(before, after);
  const moved = orderIn(after, before).filter((name, at) => name !== orderBefore[at]);
  const hasMoved = found.lost + found.extra + found.changed > 0;
  const numeric = after.columns
    .filter(({ name, type }) => NUMERIC.test(type) && (hasMoved || !columnNamed(before.columns, name)))
    .map(({ name }) => name);
  const [old, next] = [await sumsOf(before, numeric), await sumsOf(after, numeric)];
  const totals = numeric
    .map((column, at) => ({ column, before: old[at] ?? 0, after: next[at] ?? 0 }))
    .filter(
      (total) =>
        Math.abs(total.after - total.before) > TOLERANCE * Math.max(Math.abs(total.after), Math.abs(total.before)),
    );
  return {
    pipeline: step.pipeline.name,
    step: step.name,
    added: found.extra,
    removed: found.lost,
    changed: found.changed,
    columns: { added: lacking(after, before), dropped: lacking(before, after), retyped, moved, changed: found.columns },
    totals,
    intervals: isWhole(step)
      ? []
      : found.moved.map(({ startMs, rows }) => ({ start: boundsOf({ startMs, endMs: startMs }).start, rows })),
    // A row may hold a secret that the SQL selects, and a diff is often posted for review.
    samples: redactValue(found.samples).map(({ kind, row, expected }) => ({
      kind: KINDS[kind],
      row,
      ...(expected && { before: expected }),
    })),
    unbuilt: 0,
    error: null,
  };
}
