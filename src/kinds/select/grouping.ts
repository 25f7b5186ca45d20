import { stepNamed } from "../../project/graph.ts";
import type { Pipeline, Step } from "../../project/step.ts";
import { inIntervals } from "../../sql/clauses.ts";
import type { Dialect } from "../../sql/dialect.ts";
import { INTERVAL_COLUMN, isSignificant, tokenize } from "../../sql/text.ts";
import type { Interval } from "../../time/interval.ts";

/** With fewer intervals, planning each one's SELECT costs less than the join. */
const LEAST_INTERVALS = 4;

/** Anything that looks across rows other than by a plain GROUP BY, or reads anything else. */
const BEYOND_PLAIN = new Set(
  "join over limit offset fetch union intersect except with qualify pivot unpivot sample tablesample unnest rollup cube grouping order on all window".split(
    " ",
  ),
);

/** Stands for the interval in SQL that is the same for each. */
const EACH_START = "_daybook_each._daybook_start";

/**
 * Whether a SELECT is a plain filter or GROUP BY of one table. An engine runs that for many intervals as one lateral
 * join, with the result of running it for each, and ten times as fast. An aggregate with no GROUP BY is left out:
 * deployments have got its answer for no rows wrong when they rewrite such a join.
 */
function isPlainSelect(sql: string): boolean {
  const words = tokenize(sql)
    .filter(isSignificant)
    .map((token) => token.text.toLowerCase());
  if (words[0] !== "select" || words.lastIndexOf("select") > 0 || words.some((word) => BEYOND_PLAIN.has(word)))
    return false;
  if (words.filter((word) => word === "from").length !== 1) return false;
  const group = words.indexOf("group");
  return group < 0
    ? !words.some((word) => word === "(" || word === "." || word === "having")
    : words[group + 1] === "by" && !words.slice(group).join(" ").includes("( )");
}

/** Whether a model's SQL is the same plain SELECT for every interval, of an upstream with the same intervals. */
export function runsAsOne(pipeline: Pipeline, step: Step): boolean {
  const [read, ...others] = step.reads.filter(({ isIndirect }) => isIndirect !== true);
  const { sql } = step.templates;
  if (
    sql === undefined ||
    sql.usesTime ||
    read?.sortsBy !== INTERVAL_COLUMN ||
    read.lookback !== undefined ||
    others.length > 0
  )
    return false;
  // Whatever else a template does could differ between intervals.
  const bare = sql.source.replace(/\{\{\s*interval_rows\(\s*["']\w+["']\s*\)\s*\}\}/, "t");
  return stepNamed(pipeline, read.step).grid === step.grid && !/\{[{%#]/.test(bare) && isPlainSelect(bare);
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
