import { TRIAL_RELATION } from "../../project/analysis.ts";
import { stepNamed } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { inIntervals } from "../../sql/clauses.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { INTERVAL_COLUMN } from "../../sql/text.ts";
import type { Interval } from "../../time/interval.ts";

/** With fewer intervals, planning each one's SELECT costs less than the join. */
const LEAST_INTERVALS = 4;

/** Stands for the interval in SQL that is the same for each. */
const EACH_START = "_daybook_each._daybook_start";

/** Whether a model's SQL is the same plain SELECT for every interval, of an upstream with the same intervals. */
export function runsAsOne(pipeline: Pipeline, step: Step): boolean {
  const [read, ...others] = step.reads.filter(({ isIndirect }) => isIndirect !== true);
  const { sql } = step;
  if (sql === undefined || !sql.facts.isPlainSelect || sql.template.usesTime) return false;
  if (read?.sortsBy !== INTERVAL_COLUMN || read.lookback !== undefined || others.length > 0) return false;
  return sql.facts.tables[0]?.name === TRIAL_RELATION && stepNamed(pipeline, read.step).grid === step.grid;
}

/** One SELECT for all the intervals, if there are enough. `render` takes the filter on the upstream's rows. */
export function selectForEach(
  dialect: Dialect,
  intervals: readonly Interval[],
  render: (filter: string) => string,
): string | undefined {
  if (intervals.length < LEAST_INTERVALS) return undefined;
  const sql = render(`${inIntervals(dialect, intervals)} and ${INTERVAL_COLUMN} = ${EACH_START}`);
  const starts = intervals.map(({ startMs }) => `(${dialect.instant(startMs)})`).join(", ");
  return `select ${EACH_START} as ${INTERVAL_COLUMN}, q.* from (values ${starts}) _daybook_each (_daybook_start), lateral (${sql}) q order by 1`;
}
