import { MysqlSession } from "../../drivers/mysql/session.ts";
import { failure, messageOf } from "../../errors.ts";
import { fieldAt, textRowsAt } from "../../ingest/typing/text-rows.ts";
import { type Database, type Dump, type Query, withoutExcluded } from "../query.ts";
import { refuseWrongBounds } from "./bounds.ts";
import { awaitWriters, refuseLaggingReplica, refuseNoSnapshot, refuseUnknownZones } from "./guards.ts";
import { asMysql, backticked, tableOf } from "./sql.ts";
import { madeOf, timeColumnsOf } from "./times.ts";
import { passage } from "./values.ts";

/** Warnings of syntax that will go, which changes no value. */
const DEPRECATIONS = [1287, 1681, 3005, 3719, 3778, 4095, 4096];

async function primaryKeyOf(session: MysqlSession, table: string): Promise<string[]> {
  const parts = await session.rows(`show keys from ${tableOf(table)} where Key_name = 'PRIMARY'`);
  return parts.map(([, , , , column]) => String(column));
}

/** A table's columns come from the catalog, which has its invisible ones too. */
async function selectFor(session: MysqlSession, query: Query): Promise<string> {
  const { from, exclude = [] } = query;
  if (typeof from === "string") {
    // The catalog leaves out a column that may not be read, which would pass for dropped. This fails for it.
    await session.fieldsOf(`select * from ${tableOf(from)}`).catch((error: unknown) => {
      if (!/command denied/.test(messageOf(error))) throw error;
      const hint = "Grant SELECT on the whole table, or name the columns in `sql`.";
      throw failure("no_column", `Not every column of ${from} may be read: ${messageOf(error)}.`, hint);
    });
    const all = (await session.rows(`show columns from ${tableOf(from)}`)).map(([name]) => String(name));
    return `select ${withoutExcluded(all, query).map(backticked).join(", ")} from ${tableOf(from)}`;
  }
  const select = asMysql(from);
  if (exclude.length === 0) return select;
  const all = (await session.fieldsOf(select)).map(({ name }) => name);
  return `select ${withoutExcluded(all, query).map(backticked).join(", ")} from (${select}\n) q`;
}

/** The server writes each row as a line of CSV, which is several times quicker than to take its fields apart here. */
async function dump(session: MysqlSession, query: Query, isShared: boolean, path: string): Promise<Dump> {
  const select = await selectFor(session, query);
  if (isShared) await refuseNoSnapshot(session, query, select);
  await refuseUnknownZones(session, select);
  const times = await timeColumnsOf(session, select);
  if (query.bounds !== undefined) await refuseWrongBounds(session, query, query.bounds, select, times);
  const fields = await session.fieldsOf(select);
  const names = fields.map(({ name }) => name);
  const key = (await query.keyAmong?.(names, () => primaryKeyOf(session, String(query.from)))) ?? [];
  const passages = fields.map((field, at) => passage(field, fieldAt(at), query, madeOf(select, field.name, times)));
  const line = `concat(${passages.map(([csv]) => `${csv}, ','`).join(", ")}, '0\n')`;
  const header = `${[...names.keys()].map(fieldAt).join()},last\n`;
  const isWhole = await session.writeLines(`select ${line} from (${select}\n) q`, header, path);
  // MySQL goes on past a value that it had to cut or could not convert.
  const warning = (await session.rows("show warnings")).find(([, code]) => !DEPRECATIONS.includes(Number(code)));
  if (!isWhole)
    throw failure(
      "inexact_value",
      `A row is longer than the server's max_allowed_packet, so nothing was saved. Its longest column is ${await longestOf(session, select, names)}.`,
      "Raise that, or leave the column out.",
    );
  if (warning !== undefined)
    throw failure("inexact_value", `MySQL warns of the SQL, so nothing was saved: ${warning[2]}.`, "Fix the SQL.");
  return {
    key,
    rows: textRowsAt(
      path,
      passages.map(([, sql], at) => ({ name: names[at] ?? "", sql })),
    ),
  };
}

async function longestOf(session: MysqlSession, select: string, names: readonly string[]): Promise<string> {
  const list = names.map((name) => `max(length(${backticked(name)}))`).join(", ");
  const lengths = (await session.rows(`select ${list} from (${select}\n) q`)).flat().map(Number);
  return `"${names[lengths.indexOf(Math.max(...lengths))]}"`;
}

export const dumpMysql: Database = (url, queries, scratch, signal) =>
  MysqlSession.during(url, signal, async (session) => {
    const [first] = queries as [Query];
    await refuseLaggingReplica(session, first);
    if (first.bounds !== undefined) await awaitWriters(session, first);
    await session.rows("set transaction isolation level repeatable read");
    await session.rows("start transaction read only");
    // The snapshot is taken at the first read of a row. Each table is locked before that, so that none is swapped or emptied.
    for (const query of queries.length > 1 ? queries : [])
      await selectFor(session, query)
        .then((select) => session.fieldsOf(select))
        .catch(() => undefined);
    const dumps: (Dump | Error)[] = [];
    for (const query of queries) {
      const passOver = (error: Error): Promise<Error> | Error =>
        query === first || session.isBroken ? Promise.reject(error) : error;
      dumps.push(await dump(session, query, queries.length > 1, scratch.path(".csv")).catch(passOver));
    }
    return dumps;
  });
