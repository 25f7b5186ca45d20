import { logs } from "../api/reading.ts";
import type { Workspace } from "../api/workspace.ts";
import { explain } from "../errors.ts";
import { scopeOf } from "../pipeline/model.ts";
import { redact } from "../pipeline/secrets.ts";
import { asSql } from "../pipeline/template/escape.ts";
import type { Cell } from "../plan/survey.ts";
import { objectsOf } from "../read/values.ts";
import { statusOf } from "../run/status.ts";
import { Relations } from "../steps/relations.ts";
import { formatLocal, nameOf } from "../time/format.ts";
import { formatInstant } from "../time/interval.ts";
import { inIntervals } from "../warehouse/sql.ts";
import type { Connection } from "../warehouse/warehouse.ts";
import type { Keeper } from "./keeper.ts";
import type { IntervalDetail } from "./shapes.ts";

const MOST_SHOWN = 20;

function renderedSql(relations: Relations, { engine }: Keeper, { step, interval }: Cell): string | null {
  const { sql } = step.templates;
  try {
    if (sql === undefined) return null;
    return redact(
      step.spec.kind === "database"
        ? asSql(sql.render(scopeOf(engine.pipeline, step, interval)))
        : relations.render(sql, interval),
    ).trim();
  } catch (error) {
    return `-- ${redact(explain(error))}\n${sql?.source}`;
  }
}

async function rejectsOf(
  connection: Connection,
  relations: Relations,
  { step, interval, entry }: Cell,
): Promise<IntervalDetail["rejects"]> {
  const table = relations.stored(step.name)?.tables.rejects;
  if (table === undefined || !entry?.built?.rejected) return [];
  const select = `select file, line, reason, "row" from ${table} where ${inIntervals(connection.dialect, [interval])} order by file, line limit ${MOST_SHOWN}`;
  return objectsOf(await connection.read(select));
}

/** All that is known of one interval. */
export async function detailOf(workspace: Workspace, keeper: Keeper, cell: Cell): Promise<IntervalDetail> {
  const { pipeline, warehouse, store } = keeper.engine;
  const { step, interval, entry, input } = cell;
  const { zone } = step.grid;
  const status = statusOf(keeper.outlook, cell);
  const [sql, rejects] = await warehouse.use({ write: false }, async (connection) => {
    // The same instants, written for a person.
    const dialect = { ...connection.dialect, instant: (ms: number): string => `timestamptz '${formatInstant(ms)}'` };
    const relations = new Relations(
      Object.create(connection, { dialect: { value: dialect } }),
      await store.refresh(connection),
      { pipeline, step, key: step.name },
    );
    return [renderedSql(relations, keeper, cell), await rejectsOf(connection, relations, cell)] as const;
  });
  const loaded = entry?.built?.files ?? [];
  const names = new Set([...(input?.files ?? []), ...loaded].map(({ name }) => name));
  const bounds =
    status.start === null
      ? { to: new Date(step.grid.at(0).startMs) }
      : { from: status.start, to: new Date(interval.startMs + 1) };
  const { attempts } = await logs(
    { ...workspace, engines: [keeper.engine] },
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
