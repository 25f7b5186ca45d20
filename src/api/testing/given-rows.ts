import { writeFile } from "node:fs/promises";
import { stringify } from "lossless-json";
import { cached, listOf } from "../../collections.ts";
import { selectInlineRows } from "../../drivers/embedded.ts";
import { present, refusal } from "../../errors.ts";
import { stageFiles } from "../../ingest/stage.ts";
import { localStore } from "../../ingest/stores/local.ts";
import type { StepRecord } from "../../ledger/records.ts";
import type { StepId } from "../../ledger/step-id.ts";
import { shapeOf } from "../../plan/edits.ts";
import { startNamed } from "../../plan/ranges.ts";
import { readingOf } from "../../project/columns.ts";
import { withAncestors } from "../../project/graph.ts";
import { intervalAt, type Step } from "../../project/step.ts";
import { Binder } from "../../proof/bind.ts";
import type { Scratch } from "../../scratch.ts";
import { type Column, DELETED } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import type { Row } from "../../sql/results.ts";
import { quoteName } from "../../sql/text.ts";
import { type Deployment, deploy, transact } from "../../tables/deployment.ts";
import { hasRows } from "../../tables/queries.ts";
import { bringRows, keepStaged, type StagedRows, stageSelects } from "../../tables/staged.ts";
import { suggest } from "../../text.ts";
import type { Interval } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { NewRows } from "../../writers/placement.ts";
import { writeRows } from "../../writers/rows.ts";
import { viewFrom } from "../binding.ts";
import { stepIn } from "./choice.ts";

/** For each step: a list, which goes in the interval that is run, or lists by the interval that they came in. */
export type GivenRows = Readonly<Record<string, readonly Row[] | Readonly<Record<string, readonly Row[]>>>>;

/** A field that is no column would be dropped, and leave the column that was meant NULL. */
function refuseMisspelt(step: Step, columns: readonly string[], rows: readonly Row[]): void {
  const lacking = (names: readonly string[], others: readonly string[]): string[] =>
    names.filter((name) => !others.some((other) => other.toLowerCase() === name.toLowerCase()));
  for (const fields of rows.map(Object.keys)) {
    const [[stray], absent] = [lacking(fields, columns), lacking(columns, fields)];
    if (stray !== undefined && absent.length > 0)
      throw refusal("bad_option", `"${step.name}" has no column "${stray}".`, suggest(stray, absent));
  }
}

const isText = (known: readonly Column[], name: string): boolean => columnNamed(known, name)?.type === "VARCHAR";

function withMarkedTexts(row: Row, known: readonly Column[]): Row {
  const marked = (value: unknown): unknown =>
    value === null || value === undefined
      ? null
      : `_${value instanceof Date ? value.toISOString() : typeof value === "string" ? value : stringify(value)}`;
  return Object.fromEntries(
    Object.entries(row).map(([name, value]) => [name, isText(known, name) ? marked(value) : value]),
  );
}

function nullsFor({ dialect }: Connection, columns: readonly Column[]): string[] {
  return columns.map(({ name, type }) => `cast(null as ${dialect.typeSql(type)}) as ${quoteName(name)}`);
}

/** Each of a relation's columns in its `known` type, unless that would round a value: an edit beneath may have changed it. */
async function listAs(connection: Connection, relation: string, known: readonly Column[]): Promise<string> {
  const [list, own]: [string[], Column[]] = [[], await connection.columnsOf(relation)];
  for (const { name, type } of own) {
    const value = quoteName(name);
    const given = isText(known, name) ? `substr(cast(${value} as varchar), 2)` : value;
    const cast = `cast(${given} as ${connection.dialect.typeSql(columnNamed(known, name)?.type ?? type)})`;
    const isRounded =
      type === "DOUBLE" &&
      (await hasRows(connection, `select 1 from ${relation} g where cast(${cast} as double precision) <> ${value}`));
    list.push(`${isRounded ? value : cast} as ${value}`);
  }
  return [
    ...list,
    ...nullsFor(
      connection,
      known.filter(({ name }) => !columnNamed(own, name)),
    ),
  ].join(", ");
}

/** JSON has no infinity or NaN, so those go as text. */
function jsonLinesOf(step: Step, rows: readonly Row[]): string {
  const spelt = (_: string, value: unknown): unknown =>
    typeof value === "number" && !Number.isFinite(value) ? String(value) : value;
  if (rows.some((row) => Object.values(row).some(ArrayBuffer.isView)))
    throw refusal(
      "bad_option",
      `The rows for "${step.name}" hold bytes, which cannot be given inline.`,
      "Give them as text.",
    );
  return rows.map((row) => `${stringify(row, spelt)}\n`).join("");
}

/** Inline rows take a source's declared types through the real reader. Any other step's are those of its table, which are `known`, or are guessed. */
async function typedRows(
  connection: Connection,
  step: Step,
  interval: Interval,
  rows: readonly Row[],
  path: string,
  known: readonly Column[],
): Promise<StagedRows> {
  const columns = step.reading?.columns?.map((column) => ({
    ...column,
    from: [],
    formats: [],
    optional: true,
    nulls: undefined,
  }));
  // Text that looks like a time or a UUID would be guessed to be one, and spelt otherwise. So it goes behind a mark.
  const guarded = columns === undefined ? rows.map((row) => withMarkedTexts(row, known)) : rows;
  await writeFile(path, jsonLinesOf(step, guarded));
  refuseMisspelt(
    step,
    (columns ?? known).map(({ name }) => name),
    rows,
  );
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

  if (rows.length === 0 && known.length > 0)
    return stageSelects(connection, [[interval, `select ${nullsFor(connection, known)}`]], "no rows");
  if (rows.length === 0)
    throw refusal("bad_option", `"${step.name}" declares no columns, so it needs at least one row to take them from.`);
  await connection.setZone(step.grid.zone.name);
  await (await connection.files.reader()).duck.setZone(step.grid.zone.name);
  const given = await connection.files.bring(await selectInlineRows(guarded, path), "_daybook_given");
  const relation = await given.relation();
  return stageSelects(connection, [
    [interval, `select ${await listAs(connection, relation, known)} from ${relation} g`],
  ]);
}

/** Rows given for a mirror are new or changed ones. With no origin to name its key, that is `key` or else the first column. */
function asCopy({ options }: Step, { relation, columns }: StagedRows): Pick<NewRows, "rows" | "key"> {
  const { key = columns[0]?.name } = options as { key?: string | readonly string[] };
  return { key: listOf(key), rows: { relation: `(select *, false as ${DELETED.name} from ${relation})`, columns } };
}

export async function put(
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

/** The columns that a step's SQL would give, if those of all that it reads are declared. */
async function boundColumnsOf({ pipeline, warehouse, store }: Deployment, step: Step): Promise<readonly Column[]> {
  if (step.sql === undefined || step.origin !== undefined) return [];
  const beneath = withAncestors(pipeline, [step]);
  return warehouse.use({ write: true }, async (connection) => {
    const binder = new Binder(connection, false);
    for (const each of pipeline.graph.values())
      if (beneath.has(each)) await binder.bind(viewFrom(pipeline, each), store.ledger, each);
    return binder.known.get(step.id) ?? [];
  });
}

export async function giveRows(
  deployment: Deployment,
  given: GivenRows,
  usualMs: number,
  scratch: Scratch,
  records: ReadonlyMap<StepId, StepRecord>,
): Promise<void> {
  for (const [name, lists] of Object.entries(given)) {
    const step = stepIn(deployment.pipeline, name);
    // An edit beneath it may have changed its types.
    const isAsBuilt = [...withAncestors(deployment.pipeline, [step])].every(
      ({ id, definition }) => records.get(id)?.subscriptions[definition] !== undefined,
    );
    let known = (isAsBuilt && records.get(step.id)?.columns) || (await boundColumnsOf(deployment, step));
    const spellings = new Map((step.reading?.columns ?? known).map(({ name }) => [name.toLowerCase(), name]));
    // SQL takes names in any case for one.
    const speltAlike = (row: Row): Row =>
      Object.fromEntries(
        Object.entries(row).map(([name, value]) => [cached(spellings, name.toLowerCase(), () => name), value]),
      );
    const groups = Array.isArray(lists)
      ? [[usualMs, lists.map(speltAlike)] as const]
      : Object.entries(lists).map(
          ([start, rows]) => [startNamed(deployment.pipeline, start), rows.map(speltAlike)] as const,
        );
    // Types are guessed once, so that each interval has the same.
    const all = groups.flatMap(([, rows]) => rows);
    if (groups.length > 1 && all.length > 0 && known.length === 0 && step.reading?.columns === undefined)
      ({ columns: known } = await deployment.warehouse.use({ write: true }, (connection) =>
        typedRows(connection, step, intervalAt(step, 0), all, scratch.path(".jsonl"), []),
      ));
    for (const [startMs, rows] of groups) {
      const own = intervalAt(step, Math.max(0, step.grid.indexOf(startMs)));
      await put(deployment, step, own, (connection) =>
        typedRows(connection, step, own, rows, scratch.path(".jsonl"), known),
      );
    }
  }
}
