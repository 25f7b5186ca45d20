import { writeFile } from "node:fs/promises";
import { basename } from "node:path";
import { intervalsWithAbsentKeys } from "../../accounts/keys.ts";
import { readByValue } from "../../accounts/source-keys.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { baseTablesOf } from "../../environments/queries.ts";
import { failure, present, refusal } from "../../errors.ts";
import { stageFiles } from "../../ingest/stage.ts";
import { localStore } from "../../ingest/stores/local.ts";
import type { TaskOptions } from "../../kinds/task.ts";
import { allRecords } from "../../ledger/cache.ts";
import { contextOf } from "../../origins/function/context.ts";
import { Output } from "../../output.ts";
import { shapeOf } from "../../plan/edits.ts";
import { startNamed } from "../../plan/ranges.ts";
import { explainAbsence } from "../../plan/reasons.ts";
import { stepWithId } from "../../project/graph.ts";
import type { PipelineSource } from "../../project/project.ts";
import type { FoundFile } from "../../project/source.ts";
import type { Pipeline } from "../../project/step.ts";
import { hasTable, intervalHolding, isWhole, type Step } from "../../project/step.ts";
import type { Read } from "../../reads/read.ts";
import { writtenName } from "../../reads/registry.ts";
import { throughRead } from "../../reads/through.ts";
import { Scratch, scratchPath } from "../../scratch.ts";
import { sourceOf } from "../../sources/source.ts";
import { objectsOf, type Row } from "../../sql/results.ts";
import { deploy, transact } from "../../tables/deployment.ts";
import { runChecks } from "../../tables/select/checks.ts";
import { watchedBySql } from "../../tables/select/reach.ts";
import { Relations, sqlOf } from "../../tables/select/relations.ts";
import { selectRows } from "../../tables/select/rows.ts";
import { bringRows, keepStaged } from "../../tables/staged.ts";
import { rowsOfIntervals, storedOf } from "../../tables/stored.ts";
import type { TaskContext } from "../../tables/task-context.ts";
import { ALL_TIME, type Interval, overlaps } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { redoValues } from "../../writers/per/redo.ts";
import { projectFrom } from "../open.ts";
import type { OpenOptions } from "../options.ts";
import { namedLocation, workspaceOf } from "../workspace.ts";
import { type Choice, sole, stepIn } from "./choice.ts";
import { type GivenRows, giveRows, put } from "./given-rows.ts";

export interface RunStepOptions extends Choice, Pick<OpenOptions, "warehouse"> {
  /** The interval, named by its start. A `table` step has none. */
  readonly interval?: string | Date;
  /** Rows for each step that it reads: a list, which goes in `interval`, or lists by the interval that they came in. */
  readonly rows?: GivenRows;
  /** For a source: the content of files, by their names, to load in place of its own input. */
  readonly files?: Readonly<Record<string, string | Uint8Array>>;
  /** Is given what a function logs. */
  readonly log?: (text: string) => void;
}

async function runSql(task: TaskContext, interval: Interval): Promise<void> {
  const { step } = task;
  // It refuses a view or a function that leads to a step's table in the warehouse.
  await task.warehouse.use({ write: true }, (connection) =>
    watchedBySql(connection, task.store.ledger, task, [interval]),
  );
  if (step.per !== undefined)
    await transact(task, async (transaction, connection) => {
      await connection.setZone(step.grid.zone.name);
      transaction.setRecord(step.id, { shape: shapeOf(step), subscriptions: {} });
      await redoValues(connection, transaction, task);
    });
  else if (step.output === "table")
    await put(task, step, interval, async (connection) => {
      await connection.setZone(step.grid.zone.name);
      return selectRows(connection, new Relations(connection, task.store.ledger, task), task, [interval]);
    });
}

/** The files that are given, or else the origin's answer or those at its `path`. Nothing is saved beside its extracts. */
async function inputOf(
  task: TaskContext,
  interval: Interval,
  { files }: RunStepOptions,
  scratch: Scratch,
): Promise<readonly FoundFile[]> {
  const { step } = task;
  const saved = async (name: string, write: (path: string) => Promise<void>): Promise<FoundFile> => {
    const path = scratch.path(`-${basename(name)}`);
    await write(path);
    return { ...present(await localStore.stat(path), "the file"), name };
  };
  const { origin, keepsRecord } = sourceOf(step);
  if (files !== undefined)
    return Promise.all(Object.entries(files).map(([name, content]) => saved(name, (path) => writeFile(path, content))));
  if (origin !== undefined)
    return [await saved(`answer.${step.extracts?.format}`, (path) => origin.fetch(task, interval, path))];
  const snapshot = new LiveSnapshot(task);
  if (!keepsRecord) await snapshot.finder.list(step, [interval]);
  const input = snapshot.inputs.get(step.id)?.get(interval.startMs);
  if (input?.files.length || input?.isOptional) return input.files;
  const why = input === undefined ? "its files go into intervals as they arrive" : explainAbsence(input);
  throw failure("no_rows", `"${step.name}" has no input: ${why}.`, "Give it some in `files`.");
}

async function load(task: TaskContext, interval: Interval, options: RunStepOptions): Promise<void> {
  const { step } = task;
  await Scratch.during(async (scratch) => {
    const files = await inputOf(task, interval, options, scratch);
    if (files.length > 0)
      await put(task, step, interval, (connection) =>
        stageFiles(connection.files, step, [{ interval, files }], undefined, async (staged) =>
          staged.columns.length === 0
            ? undefined
            : keepStaged(connection, await bringRows(connection, staged, staged.rows)),
        ),
      );
  });
}

/** A function's queries must not find the warehouse's own tables in place of rows that were not given. */
async function refuseBaseTables({ name }: Step, connection: Connection, sql: string): Promise<void> {
  const [table] = await baseTablesOf(connection, sql);
  if (table !== undefined)
    throw failure("no_rows", `"${name}" queries ${table}, and \`rows\` has none for it.`, "Give a list for its step.");
}

/** The views whose SQL runs as part of a step's, over the rows that are given for their inputs. */
function viewsSeenThrough({ graph }: Pipeline, { reads }: Step): Step[] {
  return [...graph.values()].filter(({ id }) => reads.some(({ from, how }) => from === id && how === throughRead.how));
}

/** Makes the checks that are left, if their other tables were given. SQL has had those of its rows. */
function checkLoaded(task: TaskContext, interval: Interval): Promise<unknown> {
  const { step, store } = task;
  return task.warehouse.use({ write: true }, async (connection) => {
    const ledger = await store.refresh(connection);
    const stored = storedOf(connection, ledger, step.id);
    // The interval's rows are the whole table here.
    const checks = step.checks
      .filter(({ scope }) => scope === "table" || step.reading !== undefined)
      .filter(({ reads }) => reads.every(({ from }) => ledger.records.has(from)))
      .map((check) => ({ ...check, scope: "rows" as const }));
    if (stored === undefined) return undefined;
    const own = rowsOfIntervals(connection, stored, [interval.startMs], false);
    return runChecks(connection, new Relations(connection, ledger, task), { ...step, checks }, interval, own);
  });
}

/** A run fails for such keys. With `by`, a row's key may be owed by another interval. */
async function demandKeys(task: TaskContext, interval: Interval): Promise<void> {
  const { step, store, pipeline } = task;
  if (step.accountsFor === undefined || readByValue(step) !== undefined) return;
  const absent = await task.warehouse.use({ write: true }, async (connection) =>
    intervalsWithAbsentKeys(connection, { pipeline, ledger: await store.refresh(connection) }, step),
  );
  if (absent.some((each) => overlaps(each, interval)))
    throw failure(
      "check_failed",
      `"${step.name}" accounts for "${step.accountsFor.step}", and its SQL loses keys of it.`,
    );
}

function rowsOf(task: TaskContext, interval: Interval): Promise<Row[]> {
  const { step, store } = task;
  return task.warehouse.use({ write: true }, async (connection) => {
    await connection.setZone(step.grid.zone.name);
    const stored = storedOf(connection, await store.refresh(connection), step.id);
    if (stored === undefined && step.reading !== undefined) return [];
    const sql =
      stored === undefined
        ? new Relations(connection, store.ledger, task).render(sqlOf(step), interval)
        : rowsOfIntervals(connection, stored, [interval.startMs], false);
    return objectsOf(await connection.read(sql));
  });
}

function demandRunnable(pipeline: Pipeline, step: Step, options: RunStepOptions): void {
  const { name } = step;
  const loads = step.reading !== undefined && !step.keying?.isFromSource;
  const runsCode = (step.runsFunction || step.sql !== undefined) && step.reading === undefined;
  if (!(loads || (runsCode && step.output !== "receiver")))
    throw refusal(
      "bad_option",
      `"${name}" is made with ${step.kind}(), which runStep() cannot run.`,
      "It takes a model, a table, a view, an export, a task, or a source with files or extracts.",
    );
  if (options.files !== undefined && !loads)
    throw refusal("bad_option", `"${name}" loads no files, so it takes no \`files\`.`);
  if (Array.isArray(options.rows?.[name]))
    throw refusal(
      "bad_option",
      `A list of rows for "${name}" itself would go in the interval that is run.`,
      `Give its past by interval, as in { ${name}: { "2026-03-01": [...] } }.`,
    );
  if (!isWhole(step) && options.interval === undefined)
    throw refusal("bad_option", "runStep() needs the `interval`, named by its start.");
  const passed = step.reads
    .flatMap((read) => (read.how === throughRead.how ? read : (read.via ?? [])))
    .map(writtenName);
  const isReadWhole = (view: string): boolean =>
    step.reads.some((read) => writtenName(read) === view && read.how !== throughRead.how && !read.isIndirect);
  const unused = passed.find((view) => options.rows?.[view] !== undefined && !isReadWhole(view));
  if (unused !== undefined)
    throw refusal(
      "bad_option",
      `"${name}" runs the SQL of the view "${unused}" itself, and would not see its \`rows\`.`,
      "Give them for the view's inputs.",
    );
  // A function may query whatever it waits for, and must not find the warehouse's own table in its place.
  const isQueried = (read: Read): boolean =>
    read.isIndirect !== true ||
    (step.runsFunction === true && options.files === undefined && hasTable(stepWithId(pipeline, read.from)));
  const absent = step.reads.find(
    (read) =>
      !read.isOwnPast &&
      read.how !== throughRead.how &&
      isQueried(read) &&
      options.rows?.[writtenName(read)] === undefined,
  );
  if (absent !== undefined)
    throw failure(
      "no_rows",
      `"${name}" reads "${writtenName(absent)}", and \`rows\` has none for it.`,
      "Give a list, even an empty one.",
    );
}

/**
 * Runs one step for an interval on rows that are given inline, in an environment that it then removes. It gives the step's
 * rows, or what a task's function returns.
 */
export async function runStep<Result = Row[]>(
  source: PipelineSource,
  name: string,
  options: RunStepOptions = {},
): Promise<Result> {
  const { rows = {} } = options;
  const project = await projectFrom(source, options, [name, ...Object.keys(rows)]);
  const pipeline = sole(project.pipelines);
  const step = stepIn(pipeline, name);
  demandRunnable(pipeline, step, options);
  const startMs =
    options.interval === undefined
      ? step.grid.at(0).startMs
      : startNamed({ ...pipeline, grid: step.grid, steps: new Map() }, options.interval);
  const interval = intervalHolding(step, startMs);

  // With no warehouse named, it overlays one that is not there.
  const workspace = await workspaceOf(project, { warehouse: namedLocation(options) ?? scratchPath(".duckdb") });
  const warehouse = workspace.warehouse.environment();
  const task: TaskContext = {
    ...deploy(pipeline, warehouse, project.clock),
    step,
    id: step.id,
    signal: new AbortController().signal,
    nowMs: project.clock(),
    allowLoss: false,
    hasSideEffects: false,
    output: new Output(),
    routines: (connection) => connection.catalog.routines(),
    vetQuery: (connection, sql) => refuseBaseTables(step, connection, sql),
    note: () => undefined,
    failLater: () => undefined,
  };
  try {
    const records = await workspace.warehouse.use({ write: false }, async (connection) =>
      connection.hasLedger ? allRecords(connection) : [],
    );
    await Scratch.during((scratch) => giveRows(task, rows, startMs, scratch, new Map(records)));
    await warehouse.use({ write: false }, (connection) => task.store.refresh(connection));
    for (const view of viewsSeenThrough(pipeline, step)) {
      await runSql({ ...task, step: { ...view, output: "table" }, id: view.id }, ALL_TIME);
      await warehouse.use({ write: false }, (connection) => task.store.refresh(connection));
    }
    if (step.output === "none") return (await (step.options as TaskOptions).run(contextOf(task, interval))) as Result;
    await (step.reading === undefined ? runSql(task, interval) : load(task, interval, options));
    await checkLoaded(task, interval);
    await demandKeys(task, interval);
    return (await rowsOf(task, interval)) as Result;
  } finally {
    if (task.output.text !== undefined) options.log?.(task.output.text);
    await warehouse.close();
    await workspace.warehouse.close();
  }
}
