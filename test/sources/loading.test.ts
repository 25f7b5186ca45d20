import { files, source } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, duck, onEachWarehouse, sandbox, values } from "../support/sandbox.ts";

onEachWarehouse("sources", (engine) => {
  test.each([1, 10])(
    "Parquet columns are united by name, and a type conflict fails its interval (batches of %i)",
    async (batch) => {
      const box = await sandbox(engine);
      for (const [day, list] of [
        [1, "1 as a, [1, 2] as l, ''::text as e"],
        [2, "'x' as b, 2 as a"],
        [3, "'3' as a"],
      ])
        await duck(`copy (select ${list}) to '${box.path(`2024-01-0${day}.parquet`)}'`);
      const daybook = await box.open({ t: files({ path: "{{ ds }}.parquet" }) });
      expect((await daybook.run({ batch })).work.map(({ error }) => error)).toEqual([
        null,
        null,
        expect.stringMatching(/"a" changed from INTEGER to VARCHAR/),
      ]);
      expect(await values(daybook, "select a, b, l, e from t order by a")).toEqual([
        [1, null, [1, 2], ""],
        [2, "x", null, null],
      ]);
    },
  );

  test.each(["oldest", "newest"])("a blank column keeps its type, %s first", async (order) => {
    const box = await sandbox(engine);
    box.write(days("id,d", { 1: ["1,2024-05-05"], 2: ["2,"], 3: [] }));
    const daybook = await box.open({ t: daySource({ id: "integer", d: "date" }) });
    expect((await daybook.run({ order, batch: 1 })).ok).toBe(true);
    expect(await values(daybook, "select d + 1 from t order by id")).toEqual([["2024-05-06"], [null]]);
  });

  test("a half-written file, once finished, loads whole; a corrupt one leaves the table as it was", async () => {
    const box = await sandbox(engine);
    const daybook = await box.open({ t: daySource({ a: "integer", b: "integer" }) }, { end: "2024-01-01" });
    for (const [text, ok, total] of [
      ["a,b\n1,2", true, 2],
      ["a,b\n1,22\n3,4\n", true, 26],
      ["a,b\n1,22\n3", false, 26],
    ]) {
      box.write({ "in/2024-01-01.csv": text });
      expect([(await daybook.run()).ok, await values(daybook, "select sum(b) from t")]).toEqual([ok, [[total]]]);
    }
  });

  test("a file that goes while its interval's others stay is named, until its rows are given up", async () => {
    const box = await sandbox(engine);
    box.write({ "2024-01-01.csv": "a\n1\n", "2024-01-01 (1).csv": "a\n1\n2\n" });
    const daybook = await box.open(
      { t: files({ path: "{{ ds }}*.csv", columns: { a: "integer" } }) },
      { end: "2024-01-01" },
    );
    await daybook.run();
    box.remove("2024-01-01.csv");
    const told = [expect.stringMatching(/rows of 2024-01-01.csv.*--force --allow-loss/)];
    expect([(await daybook.run()).notes, (await daybook.status()).warnings]).toEqual([told, told]);
    const report = await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", force: true, allowLoss: true });
    expect([report.notes.slice(1), await values(daybook, "select a from t order by a")]).toEqual([[], [[1], [2]]]);
  });

  test("one file's way of writing dates is no evidence for another's", async () => {
    const box = await sandbox(engine);
    box.write(days("d", { 1: ["13/02/2024"], 2: ["01/02/2024"], 3: ["02/13/2024"] }));
    const report = await (await box.open({ t: daySource({ d: "date" }, { badRows: "reject" }) })).run();
    expect(report.work.map(({ state }) => state)).toEqual(["done", "failed", "done"]);
  });

  test("bad rows can be set aside, and are counted; an undeclared column is told of once", async () => {
    const box = await sandbox(engine);
    box.write(
      days("id,t,more", {
        1: ["1,2024-01-01 10:00,", "x,2024-01-01 10:00,", "3,2024-01-02 00:00,"],
        2: ["4,2024-01-02,"],
        3: [],
      }),
    );
    const daybook = await box.open({
      t: daySource({ id: "integer", t: "timestamp" }, { time: "t", badRows: "reject" }),
    });
    const report = await daybook.run({ batch: 1 });
    expect(report).toMatchObject({
      ok: true,
      notes: [expect.stringContaining("more")],
      audit: { steps: [{ arrived: 4, loaded: 2, rejected: 2, lost: 0 }] },
    });
    await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", force: true });
    expect(await values(daybook, 'select file, line, reason, "row" from t_rejects order by line')).toEqual([
      ["in/2024-01-01.csv", 3, expect.stringContaining('"id" holds "x"'), { id: "x", t: "2024-01-01 10:00" }],
      ["in/2024-01-01.csv", 4, expect.stringContaining("outside the interval"), { id: "3", t: "2024-01-02 00:00" }],
    ]);
    expect((await daybook.audit()).steps).toMatchObject([{ arrived: 4, loaded: 2, rejected: 2, lost: 0 }]);
  });

  test("source() saves what it yields whole or not at all, and is not asked twice", async () => {
    const asked = [];
    async function* read({ start }) {
      asked.push(start.getUTCFullYear());
      yield [{ n: 9007199254740993n, t: new Date("2020-01-01") }];
      if (asked.length === 2) throw new Error("cut off");
    }
    const daybook = await (await sandbox(engine)).open(
      { t: source({ read, history: true, columns: { n: "bigint", t: "timestamp" } }) },
      { end: "2024-01-01" },
    );
    expect((await daybook.run()).work.map(({ error }) => error)).toEqual([null, "cut off"]);
    await daybook.run();
    await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", force: true });
    expect(asked).toEqual([1, 2024, 2024]);
    expect(await values(daybook, "select n, t from t")).toEqual(
      Array(2).fill(["9007199254740993", "2020-01-01T00:00:00Z"]),
    );
  });
});

test("source() is asked for rows only as the file takes them", async () => {
  const box = await sandbox();
  const { readdirSync, statSync } = await import("node:fs");
  let unwritten = 0;
  function* read() {
    for (let row = 0; row < 2000; row++) {
      const written = readdirSync(box.path("saved")).reduce(
        (bytes, name) => bytes + statSync(box.path(`saved/${name}`)).size,
        0,
      );
      unwritten = Math.max(unwritten, row * 10_000 - written);
      yield { text: "x".repeat(10_000) };
    }
  }
  const daybook = await box.open(
    { t: source({ read, saveAs: "saved/{{ ds }}.jsonl", columns: { text: "text" } }) },
    { end: "2024-01-01" },
  );
  expect((await daybook.run()).work[0].rows).toBe(2000);
  expect(unwritten).toBeLessThan(2_000_000);
});
