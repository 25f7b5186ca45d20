// SQL may read more than its templates ask for: a table by its name, or through a view, a macro or a table function. Whatever
// is no step's is watched: an interval keeps its fingerprint, and is stale once that differs.

import { listOf } from "../../collections.ts";
import { failure } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { LEDGER_SCHEMA } from "../../ledger/format.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import type { StepId } from "../../ledger/step-id.ts";
import type { AnalysedSql } from "../../project/analysis.ts";
import { TRIAL_RELATION } from "../../project/analysis.ts";
import { nameIn, withAncestors } from "../../project/graph.ts";
import type { Pipeline, Step, StepCheck } from "../../project/step.ts";
import { hasTable } from "../../project/step.ts";
import { directRead } from "../../reads/direct.ts";
import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { uniteFacts, wordsIn } from "../../sql/facts.ts";
import { quoteName } from "../../sql/text.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection, Reach, Routines } from "../../warehouses/warehouse.ts";
import { digestOfTable } from "../checksums.ts";
import { designsOf } from "../ddl.ts";
import type { Target } from "../names.ts";
import { catalogName } from "../names.ts";
import { storedOf } from "../stored.ts";
import { refuseHiddenTables } from "./overlay.ts";
import { Relations, sqlOf } from "./relations.ts";
import { EmptyRelations } from "./stand-ins.ts";

const WRITES = /\b((insert|merge)\s+into|delete\s+from|update\s+\S+(\s+\w+){0,2}\s+set)\b/i;

/** By a table's quoted name, or by a routine's name and `()`. */
export type Watched = Readonly<Record<string, string>>;

interface Reader extends Target {
  readonly pipeline: Pipeline;
  readonly routines: (connection: Connection) => Promise<Routines>;
}

/** It leaves the connection in UTC. */
export async function fingerprintOfWatched(connection: Connection, name: string): Promise<string> {
  await connection.setZone("UTC");
  if (name.endsWith("()")) return shortHash(await connection.catalog.routineText(name.slice(0, -2)));
  return digestOfTable(connection, name, await connection.catalog.readableColumns(name));
}

/** The routines of others that some SQL names, and those that they name, with their SQL. */
export async function routinesNamed(
  connection: Connection,
  { names }: Routines,
  sql: string,
  words: ReadonlySet<string> = wordsIn(sql),
): Promise<Map<string, string>> {
  const found = new Map<string, string>();
  const callers = [{ sql, words }];
  for (const caller of callers) {
    for (const name of names.map((each) => each.toLowerCase())) {
      const parts = [...wordsIn(quoteName(name))];
      // An operator's name has no words.
      const isNamed = parts.length === 0 ? caller.sql.includes(name) : parts.every((word) => caller.words.has(word));
      if (found.has(name) || !isNamed) continue;
      const text = await connection.catalog.routineText(name);
      found.set(name, text);
      callers.push({ sql: text, words: new Set(text.toLowerCase().match(/[\p{L}\p{N}_]+/gu)) });
    }
  }
  return found;
}

/** The step whose table it is, if that is one in the pipeline's file. */
function stepOwning(connection: Connection, ledger: Ledger, { graph }: Pipeline, table: string): Step | undefined {
  return [...graph.values()].find(({ id }) => {
    const record = ledger.record(id);
    const designs = Object.values(record ? designsOf(connection, id, record) : {});
    return designs.some((design) => design && catalogName(design.table) === catalogName(table));
  });
}

/** A step's table must be read after that step has run. */
export function refuseUnorderedTables(
  connection: Connection,
  ledger: Ledger,
  { pipeline, step }: Omit<Reader, "routines">,
  reach: Reach,
): void {
  for (const table of reach.tables) {
    const owner = stepOwning(connection, ledger, pipeline, table);
    if (owner === undefined) continue;
    if (owner.id === step.id ? step.isHighWaterMark : [...withAncestors(pipeline, [step])].includes(owner)) continue;
    const name = nameIn(pipeline.name, owner.id);
    throw failure(
      "direct-table",
      `It reads ${catalogName(table)}, which "${name}" writes, and Daybook would not know to run that first.`,
      `Read it with {{ ref('${name}') }}, or add dependsOn: ["${name}"].`,
    );
  }
}

/** The names of what some SQL reads that no mark would tell of. `select` gives it with a stand-in for each step that it asks for. */
async function watchableIn(
  connection: Connection,
  ledger: Ledger,
  reader: Reader,
  all: readonly AnalysedSql[],
  selects: (relations: Relations) => string[],
): Promise<string[]> {
  const { pipeline, step } = reader;
  if (all.length === 0) return [];
  const facts = uniteFacts(all.map((sql) => sql.facts));
  const texts = all.flatMap(({ template, variants }) => [template.source, ...variants.map(({ sql }) => sql)]);
  const routines = await routinesNamed(connection, await reader.routines(connection), texts.join("\n"), facts.words);
  const [writer] = [...routines].find(([, text]) => WRITES.test(text)) ?? [];
  if (writer !== undefined && connection.base !== undefined && !step.options.silence?.includes("outside-read"))
    throw failure(
      "outside-read",
      `It calls ${writer}(), which writes to a table, and an environment must not write to its warehouse.`,
      'Move that write to a task. If it is to a temporary table, set silence: ["outside-read"].',
    );
  const takesQuery = facts.hasTableFunction || [...facts.words].some((word) => word.includes("_to_xml"));
  if (routines.size === 0 && !takesQuery && facts.tables.every(({ name }) => name === TRIAL_RELATION)) return [];
  const columns = {
    get: (id: StepId): readonly Column[] | undefined => ledger.record(id === step.id ? reader.id : id)?.columns,
  };
  const relations = new EmptyRelations(connection, ledger, pipeline, step, columns);
  const names = [...routines].flatMap(([name, text]) => (text === "" ? [] : `${name}()`));
  const isFollowed = (table: string): boolean => {
    const owner = stepOwning(connection, ledger, pipeline, table);
    const isMain =
      owner !== undefined &&
      catalogName(storedOf(connection, ledger, owner.id)?.tables.main ?? "") === catalogName(table);
    return (
      owner?.id === step.id ||
      (isMain && step.reads.some(({ from, how }) => from === owner.id && how === directRead.how))
    );
  };
  await connection.setZone(step.grid.zone.name);
  for (const select of selects(relations)) {
    const reach = await connection.catalog.reachOf(relations.complete(connection.dialect, select), [
      ...routines.values(),
    ]);
    const isSilenced = step.options.silence?.includes("outside-read");
    if (reach.isPartial && !isSilenced)
      throw failure(
        "outside-read",
        "It calls a function that works out a table's name, and nothing would be redone when that table changes.",
        'Name the table in an external() step, put that in `dependsOn`, and set silence: ["outside-read"].',
      );
    const [file] = isSilenced ? [] : reach.fileReaders;
    if (file !== undefined)
      throw failure(
        "outside-read",
        `It reads files with ${file}(), and nothing would be redone when they change.`,
        "Load them with table({ path }) or files(), or name the view that reads them in an external() step.",
      );
    refuseHiddenTables(connection, ledger, pipeline, reach);
    // A check of the whole table is made when every step has run.
    if (all.some((sql) => (sql as StepCheck).scope !== "table"))
      refuseUnorderedTables(connection, ledger, reader, reach);
    names.push(
      ...reach.watchable.filter((table) => !isFollowed(table) && !catalogName(table).startsWith(LEDGER_SCHEMA)),
    );
  }
  return names;
}

/** Where its SQL branches on the interval, each may name other tables. */
function distinctFor({ template }: AnalysedSql, intervals: readonly Interval[]): readonly Interval[] {
  return template.scan.isUniform ? intervals.slice(0, 1) : intervals;
}

/** What a step's SQL and its `deletedWhen` read that must be watched. */
export function watchedBySql(
  connection: Connection,
  ledger: Ledger,
  reader: Reader,
  intervals: readonly Interval[],
): Promise<string[]> {
  const { sql, origin, engine, condition, keying } = reader.step;
  if (sql === undefined || (origin ?? engine) !== undefined) return Promise.resolve([]);
  return watchableIn(connection, ledger, reader, [sql, ...listOf(condition)], (relations) =>
    distinctFor(sql, intervals).map((interval) => {
      const isIncremental = new Relations(connection, ledger, reader).isIncremental(sql, interval);
      const select = relations.render(sql, interval, { isIncremental });
      return condition === undefined
        ? select
        : `select *, (${keying?.deletedWhen}) as _daybook_deletes from (${select}) n`;
    }),
  );
}

/** The same for some of its checks, once its table is there for `this` to stand for. */
export function watchedByChecks(
  connection: Connection,
  ledger: Ledger,
  reader: Reader,
  checks: readonly StepCheck[],
  intervals: readonly Interval[],
): Promise<string[]> {
  const { step } = reader;
  return watchableIn(connection, ledger, reader, checks, (relations) =>
    checks.flatMap((check) =>
      distinctFor(check, intervals).flatMap((interval) => {
        const stored = relations.stored(step.id);
        const own = hasTable(step)
          ? stored && `select ${nameList(stored.columns)} from ${stored.tables.main}`
          : relations.render(sqlOf(step), interval);
        return own === undefined ? [] : relations.render(check, interval, { own });
      }),
    ),
  );
}

/** No mark would have an origin asked again when such a table changes. */
export async function refuseTablesBehindItems(
  connection: Connection,
  ledger: Ledger,
  reader: Reader,
  items: AnalysedSql,
  interval: Interval,
): Promise<void> {
  const names = await watchableIn(connection, ledger, reader, [items], (relations) => [
    relations.render(items, interval),
  ]);
  const table = names.find((name) => !name.endsWith("()"));
  if (table !== undefined && !reader.step.options.silence?.includes("outside-read"))
    throw failure(
      "outside-read",
      `\`forEach\` reaches the table ${catalogName(table)} through a function, so nothing would be asked for when that changes.`,
      "Put that SQL in a model or a table, and read that.",
    );
}
