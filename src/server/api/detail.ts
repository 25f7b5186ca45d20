import { deletesIn } from "../../accounts/rows.ts";
import { logs } from "../../api/reading.ts";
import { writesTo } from "../../api/why.ts";
import { listOf } from "../../collections.ts";
import { statusOf } from "../../engine/report/status.ts";
import { isSkippable } from "../../engine/skip.ts";
import { explain } from "../../errors.ts";
import { compareFiles } from "../../plan/inputs.ts";
import type { Cell } from "../../plan/planner.ts";
import { awaitsFiles, hasTable, isWhole, templateContext } from "../../project/step.ts";
import { asSql } from "../../project/template/escape.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import { redact } from "../../secrets.ts";
import { inIntervals } from "../../sql/clauses.ts";
import { withReadableInstants } from "../../sql/dialect.ts";
import { countOf } from "../../tables/queries.ts";
import { readRejects } from "../../tables/rejects.ts";
import { Relations } from "../../tables/select/relations.ts";
import type { StoredTable } from "../../tables/stored.ts";
import { formatLocal, nameOf } from "../../time/format.ts";
import { isOpening } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { keyChangesAt } from "./figures.ts";
import { allowingLoss, problemFinder, rangeOfAction } from "./problems.ts";
import type { IntervalDetail, JobRequest } from "./shapes.ts";

const MOST_SHOWN = 20;

function renderedSql(relations: Relations, { step, interval }: Cell): string | null {
  const { sql } = step;
  try {
    if (sql === undefined) return null;
    return redact(
      step.origin !== undefined
        ? asSql(sql.template.render(templateContext(step, interval)))
        : relations.render(sql, interval),
    ).trim();
  } catch (error) {
    return `-- ${redact(explain(error))}\n${sql?.template.source}`;
  }
}

/** Only a re-run takes up an interval that is done, as one is whose files are gone or whose origin now has too few rows. */
function lossOf({ step, interval, state, reason, entry, input }: Cell): JobRequest | undefined {
  if (state !== "done")
    return state === "outdated" ? undefined : allowingLoss(step, interval, entry?.refusal ?? reason);
  const hasGone =
    awaitsFiles(step) && input !== undefined && compareFiles(entry?.built?.files ?? [], input.files).gone.length > 0;
  const refetch = step.origin !== undefined && allowingLoss(step, interval, entry?.refusal ?? "") !== undefined;
  if (isOpening(interval) || !(hasGone || refetch)) return undefined;
  return { action: "rerun", step: step.name, ...rangeOfAction(interval), allowLoss: true, ...(refetch && { refetch }) };
}

function actionsOn(cell: Cell): JobRequest[] {
  const { step, interval, state, input } = cell;
  const range = rangeOfAction(interval);
  const request = (action: JobRequest["action"]): JobRequest => ({ action, step: step.name, ...range });
  if (state === "running" || cell.isClosed) return [];
  const lacksInput = step.reading !== undefined && step.origin === undefined && !input?.files.length;
  // A missing file may have landed since the last look, but a loaded one that is gone cannot be read again.
  const canRun =
    state !== "blocked" && !(lacksInput && (state === "skipped" || (cell.wasBuilt && input !== undefined)));
  const run = isOpening(interval) ? (state === "done" ? [] : [request("backfill")]) : [request("rerun")];
  const canSkip =
    (state === "missing" || state === "failed") && isSkippable(cell) && (step.reading !== undefined || !hasTable(step));
  return [
    ...(canRun ? run : []),
    ...listOf(lossOf(cell)),
    ...("from" in range && canSkip ? [request("skip")] : []),
    ...("from" in range && state === "skipped" ? [request("unskip")] : []),
  ];
}

/** For a keyed table: how many of an interval's deliveries are in it now, and how many were deletes. */
async function keptOf(
  connection: Connection,
  stored: StoredTable | undefined,
  { step, interval, entry }: Cell,
): Promise<IntervalDetail["kept"]> {
  if (stored?.tables.superseded === undefined || isWhole(step) || entry?.built === undefined) return null;
  const where = inIntervals(connection.dialect, [interval]);
  const { deleted = 0 } = stored.tables.hasVersions ? {} : await deletesIn(connection, stored, where);
  return { rows: await countOf(connection, `select 1 from ${stored.tables.main} where ${where}`), deletes: deleted };
}

/** All that is known of one interval. */
export async function detailOf(loop: PipelineLoop, cell: Cell): Promise<IntervalDetail> {
  const { pipeline, warehouse, store } = loop.deployment;
  const { step, interval, entry, input } = cell;
  const { zone } = step.grid;
  const status = statusOf(loop.snapshot, cell);
  const [sql, rejects, kept, keys] = await warehouse.use({ write: false }, async (connection) => {
    const dialect = withReadableInstants(connection.dialect);
    const ledger = await store.refresh(connection);
    const relations = new Relations(connection, ledger, { pipeline, step, id: step.id }, dialect);
    const tables = entry?.built?.rejected ? relations.stored(step.id)?.tables : undefined;
    return [
      renderedSql(relations, cell),
      tables ? await readRejects(connection, tables, interval, MOST_SHOWN) : [],
      await keptOf(connection, relations.stored(step.id), cell),
      await keyChangesAt(connection, ledger, step, interval.startMs),
    ] as const;
  });
  const loaded = entry?.built?.files ?? [];
  const names = new Set([...(input?.files ?? []), ...loaded].map(({ name }) => name));
  const bounds =
    status.start === null
      ? { to: new Date(step.grid.at(0).startMs) }
      : { from: status.start, to: new Date(interval.startMs + 1) };
  const { attempts } = await logs(
    { ...loop.workspace, deployments: [loop.deployment] },
    { ...bounds, step: step.name, limit: MOST_SHOWN },
  );
  return {
    ...status,
    name: nameOf(interval, zone),
    local: {
      timezone: zone.name,
      start: status.start && formatLocal(interval.startMs, zone),
      end: status.end && formatLocal(interval.endMs, zone),
    },
    sought: input?.sought ?? null,
    files: [...names].slice(0, 200).map((name) => {
      const found = input?.files.find((file) => file.name === name);
      return {
        name,
        bytes: found?.size ?? null,
        isGone: found === undefined && input !== undefined,
        loaded: loaded.some(
          (file) =>
            file.name === name && (found === undefined || found.stamp === file.stamp || found.hash === file.hash),
        ),
      };
    }),
    problems: problemFinder(loop, step)([interval.startMs]),
    kept,
    keys,
    erased: entry?.built?.erased ?? 0,
    redone:
      entry?.built?.redone === undefined
        ? null
        : { rows: entry.built.redone.rows, due: entry.built.redone.due ?? null },
    rejects: rejects.map((row) =>
      Object.fromEntries(
        Object.entries(row).map(([name, value]) => [name, typeof value === "string" ? redact(value) : value]),
      ),
    ),
    sql,
    writes: await writesTo(loop.deployment, step, interval, MOST_SHOWN),
    log: attempts,
    actions: actionsOn(cell),
  };
}
