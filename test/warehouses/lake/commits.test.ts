// Races between two writers. In each, the second commits while the first has computed and not yet taken the lock.
import { subscribe, unsubscribe } from "node:diagnostics_channel";
import { model, table } from "daybook";
import { describe, expect, inject, onTestFinished, test, vi } from "vitest";
import { Commit } from "../../../src/warehouses/lake/commit.ts";
import { Transactions } from "../../../src/warehouses/lake/transactions.ts";
import { openLake } from "../../support/lake.ts";
import { sql } from "../../support/processes.mjs";
import { ageGarbage } from "../../support/pyiceberg.mjs";
import { daySource, days, sandbox, values } from "../../support/sandbox.ts";

const [T, U] = ['"main"."t"', '"main"."u"'];
const COLUMNS = [
  { name: "k", type: "VARCHAR" },
  { name: "v", type: "INTEGER" },
  { name: "_interval_start", type: "TIMESTAMP WITH TIME ZONE" },
];
const day = (n) => `timestamptz '2024-01-0${n} 00:00:00+00'`;
const put = (name, k, v, n) => (lake) => lake.edit.insert(name, COLUMNS, `select '${k}', ${v}, ${day(n)}`);

function conflicts() {
  const reasons = [];
  const hear = ({ conflict }) => conflict && reasons.push(conflict);
  subscribe("daybook:lake", hear);
  onTestFinished(() => unsubscribe("daybook:lake", hear));
  return reasons;
}

/** Has `other` run once, just before the next commit that `when` picks is prepared, or with `isPrepared` just after. */
function meanwhile(other, { when = () => true, isPrepared = false, times = 1 } = {}) {
  const { prepare } = Commit.prototype;
  let [left, isBusy] = [times, false];
  const spy = vi.spyOn(Commit.prototype, "prepare").mockImplementation(async function () {
    if (left === 0 || isBusy || this.wasLocked || !when(this.draft)) return prepare.call(this);
    [left, isBusy] = [left - 1, true];
    if (isPrepared) await prepare.call(this);
    await other().finally(() => (isBusy = false));
    return prepare.call(this);
  });
  onTestFinished(() => spy.mockRestore());
}

async function twoWriters() {
  const box = await sandbox("lake");
  const [first, second] = await Promise.all(
    [1, 2].map(async () => {
      const warehouse = await openLake(box);
      onTestFinished(() => warehouse.close());
      const write = (work) =>
        warehouse.use({ write: true }, (lake) =>
          lake.unlocked({
            look: async () => {},
            compute: () => work(lake),
            commit: () => lake.transaction(() => work(lake)),
          }),
        );
      return Object.assign(write, { warehouse });
    }),
  );
  await first(async (lake) => {
    for (const name of [T, U]) await lake.edit.create(name, COLUMNS);
    await lake.edit.insert(T, COLUMNS, `select k, 1, ${day(1)} from (values ('a'), ('z')) x (k)`);
  });
  const read = (name, list = "k, v") =>
    first.warehouse.use({ write: false }, async (lake) =>
      (await lake.read(`select ${list} from ${name} order by all`)).rows.join(" "),
    );
  return { box, first, second, read, reasons: conflicts() };
}

const sumOfDay = (n) => (lake) =>
  lake.edit.insert(U, COLUMNS, `select 'sum', sum(v), ${day(n)} from ${T} where _interval_start = ${day(n)}`);

/** Inserts a key unless the table has it. */
const insertNew = (k, v, n) => async (lake) => {
  const index = await lake.keyIndex({ table: T, key: [COLUMNS[0]] });
  const holders = await lake.rows(`select 1 from ${await index.holders(`select '${k}' as k`)}`);
  if (holders.length === 0) await put(T, k, v, n)(lake);
};

describe.skipIf(!inject("postgres"))("a commit to a lake", () => {
  test("stands beside those of other intervals and other keys, and is not computed again", async () => {
    const { first, second, read, reasons } = await twoWriters();
    meanwhile(() =>
      second((lake) => lake.edit.insert(T, COLUMNS, `select k, 2, ${day(2)} from (values ('b'), ('y')) x (k)`)),
    );
    await first(async (lake) => [await sumOfDay(1)(lake), await insertNew("m", 3, 3)(lake)]);
    expect([await read(T), await read(U), reasons]).toEqual(["a,1 b,2 m,3 y,2 z,1", "sum,2", []]);
  });

  test("is grafted again onto a table that moves just before the lock", async () => {
    const { first, second, read, reasons } = await twoWriters();
    meanwhile(() => second(put(T, "b", 2, 2)), { isPrepared: true });
    await first(put(T, "c", 3, 3));
    expect([await read(T), reasons]).toEqual(["a,1 b,2 c,3 z,1", []]);
  });

  test("is computed again if a column has been replaced", async () => {
    const { first, second, read } = await twoWriters();
    meanwhile(() =>
      second((lake) =>
        lake.edit.alter(T, [{ is: "retype", column: { name: "v", type: "DECIMAL(12,1)" }, keepsValues: true }]),
      ),
    );
    await first(put(T, "c", 3, 3));
    expect(await read(T)).toBe("a,1 c,3 z,1");
  });

  test("that alters a table is computed again after any change to it", async () => {
    const { first, second, read } = await twoWriters();
    meanwhile(() => second(put(T, "b", 2, 2)));
    await first((lake) => lake.edit.alter(T, [{ is: "rename", name: "v", to: "w" }]));
    expect(await read(T, "k, w")).toBe("a,1 b,2 z,1");
  });

  test.each([
    ["added to", put(T, "b", 5, 1), "sum,7"],
    ["deleted from", (lake) => lake.edit.delete(T, { where: "k = 'a'" }), "sum,1"],
  ])("is computed again if a row was %s the range that it read", async (_, change, sum) => {
    const { first, second, read } = await twoWriters();
    meanwhile(() => second(change));
    await first(sumOfDay(1));
    expect(await read(U)).toBe(sum);
  });

  test("is computed again if a view that it read has changed", async () => {
    const { first, second, read } = await twoWriters();
    const define = (v) => (lake) => lake.catalog.putView('"main"."w"', `select ${v} as v`);
    await first(define(1));
    meanwhile(() => second(define(2)));
    await first((lake) => lake.edit.insert(U, COLUMNS, `select 'w', v, ${day(1)} from w`));
    expect(await read(U)).toBe("w,2");
  });

  test("that compacts is given up if a row of its files was deleted", async () => {
    const { first, second, read } = await twoWriters();
    for (let v = 0; v < 16; v++) await first(put(T, "n", 0, 2));
    meanwhile(() => second((lake) => lake.edit.delete(T, { where: "k = 'a'" })));
    await first.warehouse.tidy();
    expect(await read(T, "k, count(*) over (partition by k)").then((text) => [...new Set(text.split(" "))])).toEqual([
      "n,16",
      "z,1",
    ]);
  });

  test("is computed again if a new file holds one of its keys", async () => {
    const { first, second, read } = await twoWriters();
    meanwhile(() => second(insertNew("m", 2, 2)));
    await first(insertNew("m", 3, 3));
    expect(await read(T)).toBe("a,1 m,2 z,1");
  });

  test("is computed again if the sweeper has taken its files", async () => {
    const { box, first, second, read } = await twoWriters();
    await second(put(U, "b", 2, 2));
    const sweep = async () => {
      await sql(box.warehouse, "update _daybook_lake.files set writer = null");
      await ageGarbage(box.warehouse);
      await second.warehouse.tidy();
    };
    meanwhile(sweep, { isPrepared: true });
    await first(put(T, "c", 3, 3));
    expect(await read(T)).toBe("a,1 c,3 z,1");
  });

  test("is in the end computed under the lock", async () => {
    const { first, second, read, reasons } = await twoWriters();
    meanwhile(() => second(put(T, "b", 10, 1)), { times: 99 });
    await first(sumOfDay(1));
    expect([await read(U), reasons.length]).toEqual(["sum,32", 3]);
  });

  test("marks a reader's interval that was done while it computed", async () => {
    const box = await sandbox("lake");
    const steps = {
      a: daySource({ v: "integer", t: "timestamp" }),
      by_day: model({ sql: "select sum(v) as v from {{ interval_rows('a', by='t') }}", opening: false }),
    };
    box.write(days("v,t", { 1: ["1,2024-01-01 10:00"], 2: ["10,2024-01-01 11:00"] }));
    const [first, second] = [
      await box.open(steps, { end: "2024-01-02" }),
      await box.open(steps, { end: "2024-01-02" }),
    ];
    await first.backfill({ from: "2024-01-01", to: "2024-01-01", step: "a" });
    meanwhile(() => second.backfill({ from: "2024-01-01", to: "2024-01-01", step: "by_day" }));
    await first.run();
    expect(await values(first, "select v from by_day order by _interval_start")).toEqual([[11], [null]]);
  });

  test("of an ordinary run is computed once, and with no lock", async () => {
    const [box, reasons] = [await sandbox("lake"), conflicts()];
    const steps = {
      a: daySource({ k: "text", v: "integer" }),
      kept: model({ sql: "select * from {{ interval_rows('a') }}", key: "k", accountsFor: "a" }),
      total: table({ sql: "select k, sum(v) as v from {{ ref('kept') }} group by k" }),
    };
    const { call } = Transactions.prototype;
    const locked = [];
    const spy = vi.spyOn(Transactions.prototype, "call").mockImplementation(function (what, isWrite, make) {
      return call.call(this, what, isWrite, (draft) => {
        if (this.isOpen && isWrite && what[0] !== "create") locked.push(what[0]);
        return make(draft);
      });
    });
    onTestFinished(() => spy.mockRestore());
    const daybook = await box.open(steps);
    for (const v of [1, 2]) {
      box.write(days("k,v", { 1: ["a,1", `b,${v}`], 2: ["a,2"], 3: [`c,${v}`] }));
      await daybook.run({ batch: 1 });
    }
    expect([await values(daybook, "select sum(v) from total"), reasons, locked]).toEqual([[[6]], [], []]);
  });
});
