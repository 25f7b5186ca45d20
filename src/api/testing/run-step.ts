import { writeFile } from "node:fs/promises";
import { stringify } from "lossless-json";
import { listOf } from "../../collections.ts";
import { selectInlineRows } from "../../drivers/embedded.ts";
import { failure, present, refusal } from "../../errors.ts";
import { stageFiles } from "../../ingest/stage.ts";
import { localStore } from "../../ingest/stores/local.ts";
import { shapeOf } from "../../plan/edits.ts";
import { startNamed } from "../../plan/ranges.ts";
import { readingOf } from "../../project/columns.ts";
import type { PipelineSource } from "../../project/project.ts";
import { intervalAt, intervalHolding, isWhole, type Step } from "../../project/step.ts";
import { writtenName } from "../../reads/registry.ts";
import { Scratch } from "../../scratch.ts";
import { DELETED } from "../../sql/column.ts";
import { objectsOf, type Row } from "../../sql/results.ts";
import { type Deployment, deploy, transact } from "../../tables/deployment.ts";
import { Relations, sqlOf } from "../../tables/select/relations.ts";
import { selectRows } from "../../tables/select/rows.ts";
import { bringRows, keepStaged, type StagedRows, stageSelects } from "../../tables/staged.ts";
import { rowsOfIntervals, storedOf } from "../../tables/stored.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { redoValues } from "../../writers/per/redo.ts";
import type { NewRows } from "../../writers/placement.ts";
import { writeRows } from "../../writers/rows.ts";
import { openWorkspace } from "../open.ts";
import { type Choice, sole, stepIn } from "./choice.ts";

export interface RunStepOptions extends Choice {
  /** The interval, named by its start. A `table` step has none. */
  readonly interval?: string | Date;
  /** Rows for each step that it reads: a list, which goes in `interval`, or lists by the interval that they came in. */
  readonly rows?: Readonly<Record<string, readonly Row[] | Readonly<Record<string, readonly Row[]>>>>;
}

/** Inline rows take a source's declared types through the real reader. Any other step's are guessed from the rows. */
async function typedRows(
  connection: Connection,
  step: Step,
  interval: Interval,
  rows: readonly Row[],
  path: string,
): Promise<StagedRows> {
  const columns = step.reading?.columns?.map((column) => ({
    ...column,
    from: [],
    formats: [],
    optional: true,
    nulls: undefined,
  }));
  await writeFile(path, rows.map((row) => `${stringify(row)}\n`).join(""));
  if (columns !== undefined) {
    const files = [{ ...present(await localStore.stat(path), "the rows' file"), name: `the rows of "${step.name}"` }];
    const reading = { ...readingOf({ format: "jsonl", timezone: step.reading?.timezone }), columns };
    return stageFiles(
      connection.files,
      { ...step, reading, sheetAt: undefined },
      [{ interval, files }],
      undefined,
      async (staged) => {
        return keepStaged(connection, await bringRows(connection, staged, staged.rows));
      },
    );
  }
  if (rows.length === 0)
    throw refusal("bad_option", `"${step.name}" declares no columns, so it needs at least one row to take them from.`);
  await connection.setZone(step.grid.zone.name);
  return stageSelects(connection, [[interval, await selectInlineRows(rows, path)]]);
}

/** Rows given for a mirror are new or changed ones. With no origin to name its key, that is `key` or else the first column. */
function asCopy({ options }: Step, { relation, columns }: StagedRows): Pick<NewRows, "rows" | "key"> {
  const { key = columns[0]?.name } = options as { key?: string | readonly string[] };
  return { key: listOf(key), rows: { relation: `(select *, false as ${DELETED.name} from ${relation})`, columns } };
}

async function put(
  deployment: Deployment,
  step: Step,
  interval: Interval,
  select: (connection: Connection) => Promise<StagedRows | undefined>,
): Promise<void> {
  // Each pipeline writes its own part of the ledger, and the rows given for an external table or a view need a table made for them.
  const owner = deploy({ ...deployment.pipeline, name: step.id.pipeline }, deployment.warehouse, deployment.clock);
  await transact(owner, async (transaction, connection) => {
    if (transaction.record(step.id) === undefined)
      transaction.setRecord(step.id, {
        shape: shapeOf({ ...step, source: undefined, output: "table" }),
        subscriptions: {},
      });
    const rows = await select(connection);
    await writeRows(connection, transaction, {
      step,
      id: step.id,
      intervals: [interval],
      ...(step.keying?.isFromSource && rows ? asCopy(step, rows) : { rows }),
    });
  });
}

async function giveRows(
  deployment: Deployment,
  given: RunStepOptions["rows"] = {},
  usualMs: number,
  scratch: Scratch,
): Promise<void> {
  for (const [name, lists] of Object.entries(given)) {
    const step = stepIn(deployment.pipeline, name);
    const groups = Array.isArray(lists)
      ? [[usualMs, lists] as const]
      : Object.entries(lists).map(([start, rows]) => [startNamed(deployment.pipeline, start), rows] as const);
    for (const [startMs, rows] of groups) {
      const own = intervalAt(step, Math.max(0, step.grid.indexOf(startMs)));
      await put(deployment, step, own, (connection) => typedRows(connection, step, own, rows, scratch.path(".jsonl")));
    }
  }
}

/** Runs one model, table or export's SQL for an interval on rows given inline, in a scratch warehouse, and gives its rows. */
export async function runStep(source: PipelineSource, name: string, options: RunStepOptions = {}): Promise<Row[]> {
  const workspace = await openWorkspace(source, { ...options, warehouse: "unused.duckdb" });
  const pipeline = sole(workspace.pipelines);
  const step = stepIn(pipeline, name);
  if (step.templates.sql === undefined || step.reading !== undefined)
    throw refusal("bad_option", `"${name}" has no SQL to run.`, "runStep() takes a model, a table or an export.");
  if (!isWhole(step) && options.interval === undefined)
    throw refusal("bad_option", "runStep() needs the `interval`, named by its start.");
  const startMs =
    options.interval === undefined
      ? step.grid.at(0).startMs
      : startNamed({ ...pipeline, grid: step.grid, steps: new Map() }, options.interval);
  const interval = intervalHolding(step, startMs);
  const absent = step.reads.find(
    (read) => !read.isOwnPast && read.isIndirect !== true && options.rows?.[writtenName(read)] === undefined,
  );
  if (absent !== undefined)
    throw failure(
      "no_rows",
      `"${name}" reads "${writtenName(absent)}", and \`rows\` has none for it.`,
      "Give a list, even an empty one.",
    );

  const warehouse = workspace.warehouse.environment();
  const deployment = deploy(pipeline, warehouse, workspace.clock);
  const target = { pipeline, step, id: step.id };
  try {
    await Scratch.during((scratch) => giveRows(deployment, options.rows, startMs, scratch));
    const inZone = async (connection: Connection): Promise<Relations> => {
      await connection.setZone(step.grid.zone.name);
      return new Relations(connection, await deployment.store.refresh(connection), target);
    };
    if (step.per !== undefined)
      await transact(deployment, async (transaction, connection) => {
        await connection.setZone(step.grid.zone.name);
        transaction.setRecord(step.id, { shape: shapeOf(step), subscriptions: {} });
        await redoValues(connection, transaction, target);
      });
    else if (step.output === "table")
      await put(deployment, step, interval, async (connection) =>
        selectRows(connection, await inZone(connection), target, [interval]),
      );
    return await warehouse.use({ write: true }, async (connection) => {
      const relations = await inZone(connection);
      const stored = storedOf(connection, deployment.store.ledger, step.id);

      const sql =
        stored === undefined
          ? relations.render(sqlOf(step), interval)
          : rowsOfIntervals(connection, stored, [interval.startMs], false);
      return objectsOf(await connection.read(sql));
    });
  } finally {
    await warehouse.close();
    await workspace.warehouse.close();
  }
}
