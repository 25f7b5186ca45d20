// What the table store promises, whichever engine is under it.
import { daily, model, pipeline, table } from "daybook";
import { expect, onTestFinished, test } from "vitest";
import { openWorkspace } from "../../src/api/open.ts";
import { shapeOf } from "../../src/plan/edits.ts";
import { transact as inTransaction } from "../../src/tables/deployment.ts";
import { stageSelects } from "../../src/tables/staged.ts";
import { TableStore } from "../../src/tables/store.ts";
import { writeRows } from "../../src/writers/rows.ts";
import { onEveryWarehouse, sandbox } from "../support/sandbox.ts";

const STEPS = {
  plain: model({ sql: "select 1" }),
  keyed: model({ sql: "select 1", key: "k" }),
  whole: table({ sql: "select 1" }),
};
const rowsOf = (...rows) => `select k, cast(v as text) as v from (values ${rows.join(", ")}) t (k, v)`;

async function storeFor(engine, name) {
  const box = await sandbox(engine);
  const spec = pipeline({ name: "p", timetable: daily(), start: "2024-01-01", steps: STEPS });
  const { deployments, warehouse } = await openWorkspace(spec, { warehouse: box.warehouse, lake: box.lake });
  onTestFinished(() => warehouse.close());
  const [deployment] = deployments;
  const step = deployment.pipeline.steps.get(name);
  const transact = (action, id = step.id) =>
    inTransaction(deployment, (transaction, connection) => {
      if (!transaction.record(id)) transaction.setRecord(id, { shape: shapeOf(step), subscriptions: {} });
      return action(new TableStore(connection, transaction), transaction, connection);
    });
  const counted = (causes) => causes.map(({ startMs, added, removed }) => [step.grid.indexOf(startMs), added, removed]);
  /** Gives `[day, added, removed]` for each day whose deliveries changed. */
  const write = (day, select, { id = step.id, after = () => {} } = {}) =>
    transact(async (_, transaction, connection) => {
      const interval = step.grid.at(day);
      const rows = select && (await stageSelects(connection, [[interval, select]]));
      const { checksums, change } = await writeRows(connection, transaction, { step, id, intervals: [interval], rows });
      const built = { definition: "d", rows: 0, ...checksums.get(interval.startMs) };
      transaction.put(id, { ...interval, state: "done", attempts: 1, atMs: 0, built });
      after();
      return counted(change.deliveries);
    }, id);
  const read = (list = "k, v") =>
    warehouse.use({ write: false }, async (connection) =>
      (await connection.read(`select ${list} from ${name} order by 1, 2`)).rows.join(" "),
    );
  return { step, transact, counted, write, read, ledger: () => deployment.store.ledger };
}

onEveryWarehouse("the table store", (engine) => {
  test("replaces an interval's own rows alone, and says whether they changed", async () => {
    const { write, read } = await storeFor(engine, "plain");
    expect(await write(0, rowsOf("(1, 'a')", "(1, 'a')"))).toEqual([[0, 2, 0]]);
    await write(1, rowsOf("(2, 'b')", "(3, 'c')"));
    expect(await write(1, rowsOf("(3, 'c')", "(2, 'b')"))).toEqual([]);
    expect(await write(0, rowsOf("(1, 'z')"))).toEqual([[0, 1, 2]]);
    expect(await read()).toBe("1,z 2,b 3,c");
    expect([await write(1, undefined), await read()]).toEqual([[[1, 0, 2]], "1,z"]);
  });

  test("keeps the latest delivery of a key in any order, and brings back the one before", async () => {
    const { write, read } = await storeFor(engine, "keyed");
    await write(2, rowsOf("(1, 'third')", "(null, 'late')"));
    await write(0, rowsOf("(1, 'first')", "(2, 'only')", "(null, 'early')"));
    await write(1, rowsOf("(1, 'second')"));
    expect(await read()).toBe("1,third 2,only ,late");
    await write(2, undefined);
    expect(await read()).toBe("1,second 2,only ,early");
    await expect(write(1, rowsOf("(5, 'x')", "(5, 'y')"))).rejects.toMatchObject({ code: "key_tie" });
  });

  test("leaves rows and ledger as they were if the transaction fails", async () => {
    const { write, read, ledger, step } = await storeFor(engine, "keyed");
    await write(0, rowsOf("(1, 'a')"));
    const before = structuredClone([ledger().entriesOf(step.id), ledger().records.get(step.id)]);
    const after = () => {
      throw new Error("in mid-write");
    };
    await expect(write(0, "select 1 as k, cast('b' as text) as v, 3 as w", { after })).rejects.toThrow("in mid-write");
    expect([await read(), ledger().entriesOf(step.id), ledger().records.get(step.id)]).toEqual(["1,a", ...before]);
    await expect(read("k, w")).rejects.toThrow(/"w"/);
  });

  test("adds columns, by name, and refuses rows that cannot live beside the old", async () => {
    const { write, read, transact, step } = await storeFor(engine, "plain");
    await write(0, rowsOf("(1, 'a')"));
    const columns = Object.entries({ w: "INTEGER", k: "INTEGER", v: "VARCHAR" }).map(([name, type]) => ({
      name,
      type,
    }));
    await transact((store) => store.reshape({ step, id: step.id }, columns));
    await write(1, "select cast('b' as text) as v, 7 as w, 2 as k");
    expect(await read("k, v, w")).toBe("1,a, 2,b,7");
    await expect(write(2, "select 3 as k, true as v, 1 as w")).rejects.toMatchObject({ code: "type_conflict" });
  });

  test("gives a whole table the columns of each result", async () => {
    const { write, read } = await storeFor(engine, "whole");
    await write(-1, rowsOf("(1, 'a')"));
    await write(-1, "select true as v, 2 as n");
    expect(await read("*")).toBe("true,2");
  });

  test("hides a rebuild until it is swapped in, and names only the intervals that differ", async () => {
    const { write, read, transact, counted, step, ledger } = await storeFor(engine, "keyed");
    await write(0, rowsOf("(1, 'a')"));
    await write(1, rowsOf("(2, 'b')"));
    await write(0, rowsOf("(1, 'a')"), { id: step.id.rebuild });
    await write(1, rowsOf("(2, 'new')"), { id: step.id.rebuild });
    expect(await read()).toBe("1,a 2,b");
    const changed = await transact(async (store) => counted(await (await store.swap(step, true)).rows()));
    expect([changed.map(([day]) => day), await read()]).toEqual([[1], "1,a 2,new"]);
    expect([ledger().records.has(step.id.rebuild), ledger().entriesOf(step.id).values().length]).toEqual([false, 2]);
    await transact((store) => store.drop(step.id));
    await expect(read()).rejects.toThrow(/keyed/);
  });
});
