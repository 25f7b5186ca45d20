// The grants, indexes and comments that steps declare. Each run ends by making them true, whatever has become of them.

import { groupBy, listOf } from "../collections.ts";
import { FatalError, present } from "../errors.ts";
import { asFatal, describeFault } from "../faults.ts";
import type { Declared, StepRecord } from "../ledger/records.ts";
import { definitionsInUse } from "../plan/edits.ts";
import type { IndexOptions, SchemaOptions } from "../project/options.ts";
import { ownsTable, type Step } from "../project/step.ts";
import { columnNamed } from "../sql/columns.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { commentOn, designsOf, type TableDesign } from "../tables/ddl.ts";
import { transact } from "../tables/deployment.ts";
import { catalogName } from "../tables/names.ts";
import { suggest } from "../text.ts";
import type { Comment, Connection, TableAccess } from "../warehouses/warehouse.ts";
import { granteesOf } from "./grants.ts";
import type { Run } from "./run.ts";

const REASON = "its grants, indexes and comments";

interface Wanted {
  readonly step: Step;
  readonly design: TableDesign;
  /** By the column, and "" for the table. */
  readonly comments: ReadonlyMap<string, string>;
  readonly access: TableAccess;
}

function declaredOf({ comments, access: { grantees, indexes = [] } }: Wanted): Declared | undefined {
  return comments.size + grantees.length + indexes.length === 0
    ? undefined
    : { comments: [...comments.keys()], grantees };
}

function wantedOf(run: Run, connection: Connection, step: Step, record: StepRecord): Wanted {
  const { snapshot, journal, policy } = run;
  const design = present(designsOf(connection, step.id, record).main, "the table's design");
  const {
    description,
    descriptions = {},
    indexes = [],
  } = step.options as Step["options"] & SchemaOptions & IndexOptions;
  const isCurrent = definitionsInUse(snapshot.ledger, step.id).every((each) => each === step.definition);
  const columnOf = (name: string, option: string): string[] => {
    const found =
      name === INTERVAL_COLUMN && record.shape.holds === "intervals" ? name : columnNamed(design.columns, name)?.name;
    // An edit that is not applied may bring the column.
    if (found === undefined && isCurrent && !policy.reportsOnlyNews)
      journal.note(
        `\`${option}\` of "${step.name}" names "${name}", which is none of its columns. ${suggest(
          name,
          design.columns.map((each) => each.name),
        )}`,
      );
    return listOf(found) as string[];
  };
  const comments = new Map(description === undefined ? [] : [["", description]]);
  for (const [name, text] of Object.entries(descriptions))
    for (const column of columnOf(name, "descriptions")) comments.set(column, text);
  const formerGrantees = record.declared?.grantees ?? [];
  return {
    step,
    design,
    comments,
    access: {
      table: design.table,
      grantees: granteesOf(run, step, formerGrantees),
      formerGrantees,
      indexes: indexes
        .map((names) => names.flatMap((name) => columnOf(name, "indexes")))
        .filter((found, at) => found.length === indexes[at]?.length),
    },
  };
}

type Change = (connection: Connection) => Promise<unknown>;

function commentChanges({ design, comments }: Wanted, found: readonly Comment[]): Change[] {
  const change =
    (column: string, text?: string): Change =>
    (connection): Promise<void> =>
      commentOn(connection, design, column, text);
  const gone = found.filter(({ column }) => !comments.has(column) && design.declared?.comments.includes(column));
  return [
    ...gone.map(({ column }) => change(column)),
    ...[...comments].flatMap(([column, text]) =>
      found.some((each) => each.column === column && each.text === text) ? [] : change(column, text),
    ),
  ];
}

/** The changes that are needed, for each step that needs any or whose record is behind. */
async function changesOf(connection: Connection, all: readonly Wanted[]): Promise<[Wanted, Change[]][]> {
  const wanted = all.filter((each) => (declaredOf(each) ?? each.design.declared) !== undefined);
  if (wanted.length === 0) return [];
  const comments = groupBy(await connection.catalog.comments(), ({ table }) => catalogName(table));
  const access = await connection.catalog.accessChanges(wanted.map((each) => each.access));
  return wanted.flatMap((each): [Wanted, Change[]][] => {
    const { table, declared } = each.design;
    const changes = [
      ...commentChanges(each, comments.get(catalogName(table)) ?? []),
      ...(access.get(table) ?? []).map(
        (statement): Change =>
          (locked): Promise<number> =>
            locked.run(statement),
      ),
    ];
    return changes.length === 0 && JSON.stringify(declaredOf(each)) === JSON.stringify(declared)
      ? []
      : [[each, changes]];
  });
}

export async function keepDeclared(run: Run): Promise<void> {
  const { snapshot, selection, journal, signal } = run;
  const { deployment, ledger } = snapshot;
  const tablesOf = (connection: Connection, steps: readonly Step[]): Wanted[] =>
    steps.flatMap((step) => {
      const record = ledger.record(step.id);
      return record?.columns === undefined || record.shape.table !== undefined
        ? []
        : wantedOf(run, connection, step, record);
    });
  const hasGrants = snapshot.pipeline.spec.grants !== undefined;
  const declares = ({ id, options }: Step): boolean =>
    hasGrants ||
    ledger.record(id)?.declared !== undefined ||
    ["description", "descriptions", "grants", "indexes"].some((name) => name in options);
  const steps = run.steps.filter((step) => ownsTable(step) && declares(step) && selection.concerns(step));
  if (steps.length === 0) return;
  const due = await deployment.warehouse.use({ write: false, signal }, (connection) =>
    changesOf(connection, tablesOf(connection, steps)),
  );
  const apply = (some: readonly Step[]): Promise<void> =>
    transact(
      deployment,
      // They are worked out again under the lock, as another command may have made them.
      async (transaction, connection) => {
        for (const [wanted, changes] of await changesOf(connection, tablesOf(connection, some))) {
          const { id } = wanted.step;
          for (const change of changes) await change(connection);
          transaction.setRecord(id, {
            ...present(transaction.record(id), "the step's record"),
            declared: declaredOf(wanted),
          });
        }
      },
      signal,
    );
  const orFault = (error: unknown): string => {
    if (signal.aborted || asFatal(error) instanceof FatalError) throw error;
    return describeFault(error);
  };
  const changing = due.map(([{ step }]) => step);
  if (changing.length === 0 || (await apply(changing).catch(orFault)) === undefined) return;
  for (const step of changing) {
    const fault = await apply([step]).catch(orFault);
    if (fault !== undefined)
      journal.upkeepFailed(step, REASON, `Its rows are loaded, but ${REASON} could not be made: ${fault}`);
  }
}
