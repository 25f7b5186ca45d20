// Runs a step's SQL, and its checks, once for each value of a batch, as one lateral join.

import type { AnalysedSql } from "../../project/analysis.ts";
import { checksOfScope, type Step, type StepCheck } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import { nameList } from "../../sql/clauses.ts";
import { columnNamed } from "../../sql/columns.ts";
import { quoteName } from "../../sql/text.ts";
import { sampleOf } from "../../tables/queries.ts";
import { type Relations, sqlOf } from "../../tables/select/relations.ts";
import { ALL_TIME } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { valueList, valueName } from "../changes.ts";
import { addDue } from "../incremental/record.ts";
import { BATCH, type NullPattern } from "./batches.ts";
import type { PerLayout } from "./layout.ts";

const ROWS = "_daybook_per_rows";
const FOUND = "_daybook_per_found";
const FLAGGED = "_daybook_flagged";
/** The row of the batch that the SQL is being run for. */
const EACH = "_daybook_each";

/** Values for which a check found rows or, with no `check`, for which the SQL selected another value. */
export interface Flagged {
  readonly check: StepCheck | undefined;
  readonly values: number;
  readonly sample: string;
}

export interface BatchContext {
  readonly connection: Connection;
  readonly relations: Relations;
  readonly step: Step;
  readonly layout: PerLayout;
  /** The table of due values, in which flagged ones stay. */
  readonly due: string;
  readonly pattern: NullPattern;
}

function runForEach(context: BatchContext, into: string, sql: AnalysedSql, own?: string): Promise<number> {
  const { connection, relations, layout, pattern } = context;
  const select = relations.render(sql, ALL_TIME, { own, hasValue: (columns) => pattern.filter(columns, EACH) });
  const values = `select ${valueList(layout.per.length)} from ${BATCH} where _daybook_rows > 0`;
  return connection.createLateralTemp(into, `select ${EACH}.*, q.* from (${values}) ${EACH}, lateral (${select}) q`);
}

/** Takes note of the values in `FOUND`. Unless `check` only warns, they leave the batch, and so keep their old rows. */
async function flag(context: BatchContext, check: StepCheck | undefined): Promise<Flagged> {
  const { connection, layout, pattern, due } = context;
  const found = await connection.columnsOf(FOUND);
  const [working, returned] = [found.slice(0, layout.per.length), found.slice(layout.per.length)];
  const values = await connection.createTemp(FLAGGED, `select distinct ${nameList(working)} from ${FOUND}`);
  const first = `select * from ${FOUND} order by ${nameList(working)} limit 1`;
  const named = layout.per.map(({ name }, at) => `${valueName(at)} as ${quoteName(name)}`);
  const [value] = await sampleOf(connection, `select ${named.join(", ")} from (${first}) f`, layout.per);
  const [row] = await sampleOf(connection, first, returned);
  await addDue(connection, due, layout.per, FLAGGED);
  for (const table of check?.isWarning ? [] : [BATCH, ROWS])
    await connection.run(`delete from ${table} t using ${FLAGGED} f where ${pattern.matches(working, "t.", "f")}`);
  return { check, values, sample: redact(`${row} for ${value}`) };
}

/** Gives a SELECT of the table's rows for the values that are left in the batch, and what was flagged on the way. */
export async function selectBatch(context: BatchContext): Promise<{ rows: string; flagged: Flagged[] }> {
  const { connection, step, layout, pattern } = context;
  const { dialect } = connection;
  await runForEach(context, ROWS, sqlOf(step));
  const flagged: Flagged[] = [];

  const differences = layout.per.flatMap(({ name, type }, at) => {
    const own = columnNamed(layout.selected, name);
    if (own === undefined) return [];
    return `${type === "VARCHAR" ? dialect.plainText(quoteName(own.name)) : quoteName(own.name)} is distinct from ${valueName(at)}`;
  });
  const strays = `select * from ${ROWS} where ${differences.join(" or ")}`;
  if (differences.length > 0 && (await connection.createTemp(FOUND, strays)) > 0)
    flagged.push(await flag(context, undefined));

  const added = layout.per.flatMap(({ name }, at) =>
    columnNamed(layout.selected, name) ? [] : `${valueName(at)} as ${quoteName(name)}`,
  );
  const rows = `select ${[...added, nameList(layout.selected)].join(", ")} from ${ROWS}`;
  const working = layout.per.map(({ type }, at) => ({ name: valueName(at), type }));
  for (const check of checksOfScope(step, "rows")) {
    for (const statement of dialect.lookUpIndex(ROWS, working)) await connection.run(statement);
    const own = `${rows} where ${pattern.matches(working, "", EACH)}`;
    if ((await runForEach(context, FOUND, check, own)) > 0) flagged.push(await flag(context, check));
  }
  return { rows, flagged };
}
