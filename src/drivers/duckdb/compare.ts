import { nameList } from "../../sql/clauses.ts";
import type { Column } from "../../sql/column.ts";
import { columnNamed } from "../../sql/columns.ts";
import { objectsOf, type Row } from "../../sql/results.ts";
import { INTERVAL_COLUMN, quoteName } from "../../sql/text.ts";
import { type RowDifference, type RowFiles, type Sample, TOLERANCE } from "../row-difference.ts";
import { DUCKDB } from "./dialect.ts";
import { type Duck, pathList } from "./duck.ts";
import { exactBytes } from "./fingerprint.ts";

const SAMPLE_SIZE = 3;

function isClose({ name, type }: Column): string {
  const [a, b] = [`a.${quoteName(name)}`, `e.${quoteName(name)}`];
  if (!/^(DOUBLE|FLOAT)$/.test(type))
    return `${exactBytes([{ name, type }], "a.")} = ${exactBytes([{ name, type }], "e.")}`;
  // No order of a sum turns one whole number into another, and ids and epoch times are large.
  const areWhole = `${a} = trunc(${a}) and ${b} = trunc(${b}) and abs(${a}) < 1e15`;
  return `(${a} is not distinct from ${b} or coalesce(not (${areWhole}) and abs(${a} - ${b}) <= ${TOLERANCE} * greatest(abs(${a}), abs(${b}), 1), false))`;
}

export async function differences(duck: Duck, files: RowFiles): Promise<RowDifference> {
  const sides = [files.actual, files.expected].flatMap((path, side) =>
    path === undefined
      ? []
      : `select *, ${side} as _daybook_side from read_parquet(${pathList([path])}, hive_partitioning = false)`,
  );
  await duck.run(`create or replace temp table both_sides as ${sides.join(" union all by name ")}`);
  const columns = (await duck.describe("both_sides")).filter(
    ({ name }) =>
      name !== INTERVAL_COLUMN &&
      name !== "_daybook_side" &&
      (files.only?.some((each) => each.toLowerCase() === name.toLowerCase()) ?? true),
  );
  const key = files.key?.flatMap((name) => columnNamed(columns, name) ?? []);
  // Rows are paired by their key, or else by all that is exact in them, and then in order.
  const exact = columns.filter(({ type }) => !/^(DOUBLE|FLOAT)$/.test(type));
  const pairedBy =
    key ?? (files.asWholes ? (exact.length > 0 ? exact : columns) : [...exact, { name: INTERVAL_COLUMN, type: "" }]);
  const side = (number: number): string =>
    `(select *, row_number() over (partition by ${nameList(pairedBy)} order by ${nameList(columns)}) as _daybook_nth from both_sides where _daybook_side = ${number})`;
  const rowOf = (alias: string): string =>
    `struct_pack(${columns.map(({ name }) => `${quoteName(name)} := ${alias}.${quoteName(name)}`).join(", ")})`;
  await duck.run(
    `create or replace temp table differing as
     select case when a._daybook_nth is null then 'lost' when e._daybook_nth is null then 'extra' else 'changed' end as kind,
       coalesce(a.${INTERVAL_COLUMN}, e.${INTERVAL_COLUMN}) as at, ${rowOf("a")} as actual, ${rowOf("e")} as expected,
 [${columns.map((column) => `not ${isClose(column)}`).join(", ")}] as differs
     from ${side(0)} a full join ${side(1)} e
       on a._daybook_nth = e._daybook_nth and ${pairedBy.map(({ name }) => `a.${quoteName(name)} is not distinct from e.${quoteName(name)}`).join(" and ")}
     where a._daybook_nth is null or e._daybook_nth is null or not (${columns.map(isClose).join(" and ")})`,
  );
  const isByWholes = key === undefined && files.asWholes === true;
  if (isByWholes)
    await duck.run(`insert into differing select * replace ('lost' as kind) from differing where kind = 'changed';
      update differing set kind = 'extra' where kind = 'changed'`);
  // With no key, a row that went and one that came in the same interval count as one that changed.
  const swapped = key === undefined && !isByWholes ? "least(lost, extra)" : "0";
  const [counts] = await duck.rows<{ lost: number; extra: number; changed: number }>(
    `select coalesce(sum(lost - ${swapped}), 0) as lost, coalesce(sum(extra - ${swapped}), 0) as extra, coalesce(sum(changed + ${swapped}), 0) as changed
     from (select count(*) filter (kind = 'lost') as lost, count(*) filter (kind = 'extra') as extra, count(*) filter (kind = 'changed') as changed from differing group by "at")`,
  );
  const rows = objectsOf(
    await duck.result(
      `select kind, actual, expected from differing order by "at", row_number() over (partition by kind, "at" order by actual, expected), kind limit ${SAMPLE_SIZE}`,
    ),
  );
  const sumOf = (side: string, kind: string, { name, type }: Column): string =>
    `sum(md5_number(${exactBytes([{ name, type }], `${side}.`)})::bignum) filter (kind = '${kind}')`;
  const tests = columns.map((column, at) =>
    key === undefined
      ? `${sumOf("actual", "extra", column)} <> ${sumOf("expected", "lost", column)}`
      : `bool_or(differs[${at + 1}]) filter (kind = 'changed')`,
  );
  const [{ flags = [] } = {}] = await duck.rows<{ flags?: (boolean | null)[] }>(
    `select [${tests.join(", ")}] as flags from differing`,
  );
  const moved = await duck.rows<{ startMs: number; rows: number }>(
    `select ${DUCKDB.epochMs('"at"')} as "startMs", count(*) as rows from differing group by 1 order by 2 desc, 1 limit ${SAMPLE_SIZE}`,
  );
  await duck.run("drop table both_sides; drop table differing");
  const samples = (rows as { kind: Sample["kind"]; actual: Row; expected: Row }[]).map(({ kind, actual, expected }) =>
    kind === "changed" ? { kind, row: actual, expected } : { kind, row: kind === "lost" ? expected : actual },
  );
  return {
    lost: 0,
    extra: 0,
    changed: 0,
    ...counts,
    samples,
    moved,
    columns: columns.filter((_, at) => flags[at]).map(({ name }) => name),
  };
}
