// Which files a statement is given. A file that is taken away shows whether it was wanted.
import { rmSync } from "node:fs";
import { table } from "daybook";
import { describe, expect, inject, onTestFinished, test } from "vitest";
import { seededRandom } from "../../../src/collections.ts";
import { filesIn, openLake } from "../../support/lake.ts";
import { sandbox } from "../../support/sandbox.ts";

const COLUMNS = Object.entries({
  n: "BIGINT",
  u: "UTINYINT",
  s: "VARCHAR",
  d: "DATE",
  t: "TIMESTAMP WITH TIME ZONE",
  f: "DOUBLE",
}).map(([name, type]) => ({ name, type }));
const VALUES = {
  n: ["-9007199254740993", "-9007199254740992", "0", "9007199254740992", "9007199254740993"],
  u: ["0", "7", "255"],
  s: ["''", "'A'", "'a'", "'é'", "'😀'", "'\uffff'", "'\ufeffB'", `repeat('x', 64)`, `repeat('x', 70) || 'y'`],
  d: ["date '0001-01-01'", "date '1969-12-31'", "date '2024-01-01'"],
  t: [
    "timestamptz '0001-01-01 00:00:00.000001+00'",
    "timestamptz '0001-01-01 00:00:00+00'",
    "timestamptz '2024-01-01 00:00:00+00'",
  ],
  f: ["'nan'::double", "1", "'-inf'::double"],
};

async function lakeWith(work) {
  const box = await sandbox("lake");
  const warehouse = await openLake(box);
  onTestFinished(() => warehouse.close());
  await warehouse.use({ write: true }, async (lake) => {
    await lake.edit.create('"main"."t"', COLUMNS);
    await work(lake, box);
  });
}

describe.skipIf(!inject("postgres"))("a statement on a lake", () => {
  test("gives what a table of DuckDB's own does, whatever its filters", () =>
    lakeWith(async (lake) => {
      const random = seededRandom(29);
      const pick = (list) => list[Math.floor(random() * list.length)];
      await lake.createTemp("plain", "from t");
      for (let file = 0; file < 24; file++) {
        const row = () => `(${COLUMNS.map(({ name, type }) => `cast(${pick([...VALUES[name], "null"])} as ${type})`)})`;
        const rows = `from (values ${row()}, ${row()}) v`;
        await lake.edit.insert('"main"."t"', COLUMNS, rows);
        await lake.run(`insert into plain ${rows}`);
      }
      const test = (name = pick(Object.keys(VALUES)), [a, b] = [pick(VALUES[name]), pick(VALUES[name])]) =>
        pick([
          `${name} ${pick(["=", "<", "<=", ">", ">=", "<>"])} ${a}`,
          `${name} in (${a}, ${b})`,
          `${name} between ${a} and ${b}`,
          `${name} is not distinct from ${a}`,
          `(${name} is null or ${name} = ${a})`,
          "s collate nocase = 'a'",
        ]);
      for (let round = 0; round < 200; round++) {
        const where = pick([test(), `${test()} and ${test()}`, `${test()} or ${test()}`, `not (${test()})`]);
        const select = pick([
          (t) => `select count(*) from ${t} where ${where}`,
          (t) => `select count(*) from (select f from ${t} where ${where} limit 3)`,
          (t) => `select count(*) from (from ${t} limit 5 offset 44)`,
          (t) => `select count(*), count(b.n) from ${t} a left join (from ${t} where ${where}) b using (u)`,
          (t) =>
            `with w as materialized (from ${t}) select count(*) from w where ${where} union all select count(*) from w order by 1`,
        ]);
        expect((await lake.read(select("t"))).rows, select("t")).toEqual((await lake.read(select("plain"))).rows);
      }
    }));

  test("needs only the files that its filters, its limit or its keys leave", () =>
    lakeWith(async (lake, box) => {
      const put = (n) => lake.edit.insert('"main"."t"', ["n", "s", "d"], `select ${n}, 'k${n}', date '2024-01-0${n}'`);
      await put(1);
      const first = filesIn(box.lake);
      await put(2);
      rmSync(filesIn(box.lake).find((path) => path.endsWith(".parquet") && !first.includes(path)));
      await lake.catalog.putView('"main"."v"', "select d, n from t");
      for (const rest of ["t where d < '2024-01-02'", "t where s = 'k1'", "v where n in (0, 1)", "t limit 1"])
        expect((await lake.read(`select n from ${rest}`)).rows).toEqual([[1]]);
      await expect(lake.read("select n from t")).rejects.toMatchObject({ code: "lost_file" });
      await lake.edit.alter('"main"."t"', [{ is: "add", column: { name: "_interval_start", type: COLUMNS[4].type } }]);
      const index = await lake.keyIndex({ table: '"main"."t"', key: [COLUMNS[2]] });
      expect(
        await lake.rows(`select 1 as n from ${await index.holders("from (values ('k1'), ('k3')) k (s)")}`),
      ).toEqual([{ n: 1 }]);
    }));

  test("finds keys that bounds say nothing of by their hashes, and in a new file by reading it", () =>
    lakeWith(async (lake, box) => {
      await lake.edit.alter('"main"."t"', [{ is: "add", column: { name: "_interval_start", type: COLUMNS[4].type } }]);
      const put = (day) =>
        lake.edit.insert(
          '"main"."t"',
          ["s", "_interval_start"],
          `select unnest(['a', 'k${day}', 'z']), timestamptz '2024-01-0${day} 00:00:00+00'`,
        );
      const index = await lake.keyIndex({ table: '"main"."t"', key: [COLUMNS[2]] });
      const daysOf = (...keys) =>
        lake.transaction(async () => {
          const found = await lake.rows(
            `select day(_interval_start) as day from ${await index.holders(`select unnest(${JSON.stringify(keys).replaceAll('"', "'")}) as s`)} order by 1`,
          );
          return found.map(({ day }) => day);
        });
      await put(1);
      const [first] = filesIn(box.lake).filter((path) => path.endsWith(".parquet"));
      for (let day = 2; day <= 8; day++) await put(day);
      expect(await daysOf("k1", "k5")).toEqual([1, 5]);
      rmSync(first);
      await put(9);
      expect([await daysOf("k2", "k9", "new"), await daysOf("k9")]).toEqual([[2, 9], [9]]);
    }));

  test("in an environment never takes a bare name for production's table", async () => {
    const box = await sandbox("lake");
    const open = (v, env) => box.open({ t: table({ sql: `select ${v} as v` }) }, { schema: "Own", env });
    await (await open(90)).run();
    const trial = await open(91, "trial");
    await trial.run();
    expect(await trial.query("from own.t")).toEqual([{ v: 91 }]);
    await expect(trial.query("from t")).rejects.toThrow("does not exist");
  });

  test("about the catalog finds each table once, and one that DuckDB gives no plan of reads every file", () =>
    lakeWith(async (lake) => {
      await lake.edit.insert('"main"."t"', ["n"], "select 1");
      await lake.catalog.putView('"main"."v"', "select n from t");
      const listed = await lake.read("select table_name, table_type from information_schema.tables order by 1");
      expect(listed.rows).toEqual([
        ["t", "BASE TABLE"],
        ["v", "VIEW"],
      ]);
      await expect(lake.read("from t, information_schema.tables")).rejects.toThrow("cannot read both");
      expect(
        (await lake.read("select n, '01'::bit::varchar, '01'::bit is null from 't' where '01'::bit <> n::bit")).rows,
      ).toEqual([[1, "01", false]]);
    }));

  test("that hides a table's name fails, and does not take it for empty", () =>
    lakeWith(async (lake) => {
      await lake.edit.insert('"main"."t"', ["n"], "select 1");
      expect((await lake.read("select count(*) from query_table('t')")).rows).toEqual([[1]]);
      await expect(lake.read("select count(*) from query_table(chr(116))")).rejects.toThrow("could not tell");
    }));
});
