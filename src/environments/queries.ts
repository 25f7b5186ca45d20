// A query in an environment must not get the base's rows for a step that is the environment's own.

import { present, refusal } from "../errors.ts";
import { allRecords } from "../ledger/cache.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { Shape, StepRecord } from "../ledger/records.ts";
import type { StepId } from "../ledger/step-id.ts";
import { UNSET } from "../project/environment.ts";
import type { Pipeline } from "../project/step.ts";
import { upstreamOf } from "../reads/registry.ts";
import { askedBy } from "../sources/asking.ts";
import { namesAfterFrom } from "../sql/facts.ts";
import { catalogName, tablesOf } from "../tables/names.ts";
import { withOwnTables } from "../tables/select/overlay.ts";
import { routinesNamed } from "../tables/select/reach.ts";
import type { Connection } from "../warehouses/warehouse.ts";

export async function baseTablesOf(connection: Connection, sql: string): Promise<string[]> {
  const routines = await routinesNamed(connection, await connection.catalog.routines(), sql);
  // What does not bind as a SELECT reads no rows, or fails by itself.
  const reach = await connection.catalog
    .reachOf(`${sql.replace(/\$\d+/g, "null")}\n`, [...routines.values()])
    .catch(() => undefined);
  return reach?.inBase.map(catalogName) ?? [];
}

/** Its own steps, and as unbuilt those that read them in the base: a command for one pipeline knows nothing of its readers. */
async function ownAndReaders(
  connection: Connection,
  records: readonly [StepId, StepRecord][],
  edited: ReadonlySet<StepId>,
): Promise<Map<StepId, StepRecord>> {
  const own = new Map(records.filter(([id, { shape }]) => !shape.isBorrowed && !id.isRebuild));
  const { qualify, ledgerSchema } = present(connection.base, "the environment's base");
  const inBase = await allRecords({ ledger: connection.ledger, ledgerSchema: qualify(ledgerSchema) });
  for (const [id, { shape, subscriptions }] of inBase)
    if (edited.has(id) && !own.has(id)) own.set(id, { shape, subscriptions });
  for (const upstream of own.keys())
    for (const [id, { shape, subscriptions }] of inBase) {
      const reads = Object.values(subscriptions).flatMap((each) => each.reads);
      const isReader = reads.some((read) => !read.isIndirect && upstreamOf(read, id) === upstream);
      if (isReader && !own.has(id) && !id.isRebuild && shape.holds !== "nothing") own.set(id, { shape, subscriptions });
    }
  // It is by the base's name for its table that a query would miss it.
  for (const [id, { shape }] of inBase) {
    const record = own.get(id);
    if (record !== undefined) own.set(id, { ...record, shape: { ...record.shape, schema: shape.schema } });
  }
  return own;
}

/** A source that is read in place may be a view of a table that the environment has one of its own for. */
export async function refuseViewsInPlace(
  connection: Connection,
  base: Ledger,
  { graph }: Pipeline,
  own: ReadonlySet<StepId>,
): Promise<void> {
  for (const { id, name, source } of own.size === 0 ? [] : graph.values()) {
    const shape = source?.table === undefined ? undefined : base.record(id)?.shape;
    if (shape === undefined) continue;
    const inBase = (each: StepId, of: Shape): string => tablesOf(connection, each, { ...of, isBorrowed: true }).main;
    const reached = await baseTablesOf(
      connection,
      `select * from ${present(connection.base, "the environment's base").qualify(inBase(id, shape))}`,
    );
    const hidden = [...own].find((each) => {
      const record = base.record(each);
      return record && record.shape.table === undefined && reached.includes(catalogName(inBase(each, record.shape)));
    });
    if (hidden !== undefined)
      throw refusal(
        "direct-table",
        `"${name}" is a view of the table of "${hidden.name}", and so would not see the rows that it has in an environment.`,
        "Make that view a view() step.",
      );
  }
}

/** The steps that the environment built by an edit which has since been changed or undone, and their readers. */
function editedAgainAmong(
  own: ReadonlyMap<StepId, StepRecord>,
  edited: ReadonlySet<StepId>,
  graph: Pipeline["graph"],
  refiled: ReadonlySet<StepId>,
): Set<StepId> {
  const found = new Set<StepId>();
  for (const step of graph.values()) {
    const record = own.get(step.id);
    if (record === undefined || !edited.has(step.id)) continue;
    const isChanged =
      step.environment !== UNSET &&
      (!(step.definition in record.subscriptions) || (record.request ?? askedBy(step)) !== askedBy(step));
    const isInputChanged = step.reads.some(({ from }) => found.has(from) || (own.has(from) && !edited.has(from)));
    if (isChanged || refiled.has(step.id) || (step.source === undefined && isInputChanged)) found.add(step.id);
  }
  return found;
}

/** The statement as the environment runs it. `edited` has the steps that are its own by the file, built or not, among those of its `graph`, and `refiled` those whose file it has not loaded. */
export async function queryOfEnvironment(
  connection: Connection,
  statement: string,
  edited: ReadonlySet<StepId> = new Set(),
  graph: Pipeline["graph"] = new Map(),
  refiled: ReadonlySet<StepId> = new Set(),
): Promise<string> {
  const records = await allRecords(connection);
  const sql = withOwnTables(connection, records, statement);
  const [reached, named] = [await baseTablesOf(connection, sql), namesAfterFrom(sql)];
  const own = await ownAndReaders(connection, records, edited);
  const editedAgain = editedAgainAmong(own, edited, graph, refiled);
  for (const [id, { shape, columns }] of own) {
    if (shape.table !== undefined) continue;
    const table = catalogName(tablesOf(connection, id, { ...shape, isBorrowed: true }).main);
    const isNamed = named.some(({ schema, name }) =>
      schema === undefined ? shape.schema === "" && name === id.name.toLowerCase() : `${schema}.${name}` === table,
    );
    if ((columns === undefined || editedAgain.has(id)) && (isNamed || reached.includes(table)))
      throw refusal(
        "bad_query",
        `"${id.name}" is edited, or reads an edit, and the environment has yet to build it.`,
        "Run it there first, if the file still has it.",
      );
    if (columns !== undefined && isNamed && graph.has(id) && !edited.has(id))
      throw refusal(
        "bad_query",
        `The environment has a table of "${id.name}" from an edit that is now applied or undone, so it is not kept up.`,
        "Run it there again, or give the vars that it was built with.",
      );
    if (reached.includes(table))
      throw refusal(
        "bad_query",
        `It reads the warehouse's ${table}, by its old name or through a view or a function, and so cannot see the rows that "${id.name}" has in the environment.`,
        "Query the table itself, under the schema that the file gives it, or leave out --env.",
      );
  }
  return sql;
}
