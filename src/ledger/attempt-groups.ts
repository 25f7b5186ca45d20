import { quoteText } from "../sql/text.ts";
import type { Interval } from "../time/interval.ts";
import type { LedgerConnection } from "./connection.ts";
import type { Attempt } from "./records.ts";
import type { StepId } from "./step-id.ts";

/** The attempts at one step that ended in the same second, in the same way. */
export interface AttemptGroup {
  readonly pipeline: string;
  readonly count: number;
  /** The starts of the earliest and the latest of their intervals. */
  readonly firstMs: number;
  readonly lastMs: number;
  /** One of them, without its texts. */
  readonly sample: Attempt;
}

export interface AttemptSearch {
  readonly pipelines: readonly string[];
  readonly states: readonly Attempt["state"][];
  /** Part of `pipeline.step`, of an error or of the output, in any letter case. */
  readonly text: string;
  /** If the text names a day: each step's range for it. Intervals that start there match too. */
  readonly days: readonly (readonly [StepId, Interval])[];
  readonly offset: number;
  readonly most: number;
}

function holds(schema: string, { text, days }: AttemptSearch): string {
  if (text === "") return "true";
  // Errors are stored as JSON.
  const has = (value: string): string =>
    `strpos(lower(${value}), lower(${quoteText(JSON.stringify(text).slice(1, -1))})) > 0`;
  const onDay = days.map(
    ([{ pipeline, name }, { startMs, endMs }]) =>
      `a.pipeline = ${quoteText(pipeline)} and a.step = ${quoteText(name)} and a.start_ms >= ${startMs} and a.start_ms < ${endMs} or `,
  );
  return `(${onDay.join("")}${has("a.pipeline || '.' || a.step")} or exists (select 1 from ${schema}.samples s where s.kind = 'attempt'
    and s.pipeline = a.pipeline and s.version = a.version and s.start_ms = a.start_ms and ${has("s.texts")}))`;
}

/** Newest first. */
export async function attemptGroups(connection: LedgerConnection, search: AttemptSearch): Promise<AttemptGroup[]> {
  if (!connection.hasLedger) return [];
  const { ledgerSchema: schema } = connection;
  const rows = await connection.ledger.rows<{
    pipeline: string;
    step: string;
    n: number;
    first_ms: number;
    last_ms: number;
    attempt: string;
  }>(
    `select pipeline, step, count(*) as n, min(start_ms) as first_ms, max(start_ms) as last_ms, max(attempt) as attempt
    from ${schema}.attempts a
    where pipeline in (${search.pipelines.map(quoteText)}) and state in (${search.states.map(quoteText)}) and ${holds(schema, search)}
    group by pipeline, step, state, at_ms - at_ms % 1000
    order by at_ms - at_ms % 1000 desc, max(version) desc, pipeline, step, state limit ${search.most} offset ${search.offset}`,
  );
  return rows.map(({ pipeline, step, n, first_ms, last_ms, attempt }) => ({
    pipeline,
    count: n,
    firstMs: first_ms,
    lastMs: last_ms,
    sample: { ...JSON.parse(attempt), step },
  }));
}
