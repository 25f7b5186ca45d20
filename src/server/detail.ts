import { logs } from "../api/reading.ts";
import type { Workspace } from "../api/workspace.ts";
import type { Connection } from "../engines/warehouse.ts";
import { explain } from "../errors.ts";
import { Relations } from "../kinds/select/relations.ts";
import type { Cell } from "../plan/planner.ts";
import { templateContext } from "../project/step.ts";
import { asSql } from "../project/template/escape.ts";
import { statusOf } from "../run/report/status.ts";
import { redact } from "../secrets.ts";
import { inIntervals } from "../sql/clauses.ts";
import { objectsOf } from "../sql/results.ts";
import { formatLocal, nameOf } from "../time/format.ts";
import { formatInstant } from "../time/interval.ts";
import type { PipelineLoop } from "./pipeline-loop.ts";
import type { IntervalDetail } from "./shapes.ts";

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

async function rejectsOf(
  connection: Connection,
  relations: Relations,
  { step, interval, entry }: Cell,
): Promise<IntervalDetail["rejects"]> {
  const table = relations.stored(step.id)?.tables.rejects;
  if (table === undefined || !entry?.built?.rejected) return [];
  const select = `select file, line, reason, "row" from ${table} where ${inIntervals(connection.dialect, [interval])} order by file, line limit ${MOST_SHOWN}`;
  return objectsOf(await connection.read(select));
}

/** All that is known of one interval. */
export async function detailOf(workspace: Workspace, loop: PipelineLoop, cell: Cell): Promise<IntervalDetail> {
  const { pipeline, warehouse, store } = loop.deployment;
  const { step, interval, entry, input } = cell;
  const { zone } = step.grid;
  const status = statusOf(loop.snapshot, cell);
  const [sql, rejects] = await warehouse.use({ write: false }, async (connection) => {
    // The same instants, written for a person.
    const dialect = { ...connection.dialect, instant: (ms: number): string => `timestamptz '${formatInstant(ms)}'` };
    const relations = new Relations(
      Object.create(connection, { dialect: { value: dialect } }),
      await store.refresh(connection),
      { pipeline, step, id: step.id },
    );
    return [renderedSql(relations, cell), await rejectsOf(connection, relations, cell)] as const;
  });
  const loaded = entry?.built?.files ?? [];
  const names = new Set([...(input?.files ?? []), ...loaded].map(({ name }) => name));
  const bounds =
    status.start === null
      ? { to: new Date(step.grid.at(0).startMs) }
      : { from: status.start, to: new Date(interval.startMs + 1) };
  const { attempts } = await logs(
    { ...workspace, deployments: [loop.deployment] },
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
        loaded: loaded.some(
          (file) =>
            file.name === name && (found === undefined || found.stamp === file.stamp || found.hash === file.hash),
        ),
      };
    }),
    rejects,
    sql,
    log: attempts,
  };
}
