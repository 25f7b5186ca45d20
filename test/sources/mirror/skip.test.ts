import { renameSync } from "node:fs";
import { mirror, table } from "daybook";
import { expect, inject, test } from "vitest";
import { errorsOf, mirroring, ORDERS } from "../../support/mirroring.ts";
import { onEachWarehouse, sandbox } from "../../support/sandbox.ts";

const BAD = { sql: "select id, 'bad' as status from orders where id <> 2", key: "id" };
const GOOD = { sql: "select id, status from orders", key: "id" };
const day = (n) => ({ step: "orders", from: `2024-01-0${n}`, to: `2024-01-0${n}`, reason: "a bad deploy" });

onEachWarehouse("a mirror's bad read", (engine) => {
  const start = async () => {
    const state = await mirroring(engine, `${ORDERS}; insert into orders values (1, 'new'), (2, 'new')`, GOOD);
    await state.run(2);
    return state;
  };

  test.skipIf(!inject("postgres"))(
    "is named by diff, and once skipped leaves no version, here or in a rebuild",
    async () => {
      const state = await start();
      await state.run(2, undefined, { step: "past" }, BAD);
      expect((await state.daybook.diff()).notes).toEqual([
        expect.stringContaining('"orders" asks its origin otherwise'),
      ]);
      await state.run(3, "insert into orders values (3, 'new')", {}, BAD);
      await state.run(4);
      expect((await state.daybook.skip(day(2))).skipped).toHaveLength(1);
      const expected = ["1 new 2024-01-01 now", "2 new 2024-01-01 now", "3 new 2024-01-03 now"];
      expect([(await state.run(4)).ok, await state.versions(), (await state.daybook.audit()).ok]).toEqual([
        true,
        expected,
        true,
      ]);
      expect((await state.daybook.plan()).work).toEqual([]);

      const record = state.saved("skipped.json")[0];
      renameSync(record, `${record}.aside`);
      expect(errorsOf(await state.run(4))[0]).toContain("the record that this read was skipped, is gone");
      renameSync(`${record}.aside`, record);
      expect(await state.versions()).toEqual(expected);
      await state.run(4, undefined, {}, { into: await sandbox(engine) });
      expect(await state.versions()).toEqual(expected);
    },
  );

  test.skipIf(!inject("postgres"))(
    "that is the newest is taken out until the next, which loses nothing of it",
    async () => {
      const state = await start();
      await state.run(3, "update orders set status = 'paid'");
      await state.daybook.skip(day(2));
      expect([(await state.run(3)).ok, await state.rows()]).toEqual([true, "1,new 2,new"]);
      await state.run(4);
      expect((await state.versions()).slice(0, 2)).toEqual(["1 new 2024-01-01 2024-01-03", "1 paid 2024-01-03 now"]);
    },
  );
});

test.skipIf(!inject("postgres"))(
  "a new grant waits while a mirror's newest read is skipped, and a diff names a new key",
  async () => {
    const box = await sandbox("postgres");
    const role = `eu_${box.warehouse.split("/").at(-1)}`;
    await box.byHand(`create role ${role}; create schema ops; create table ops.o as select 1 as id, 'us' as region`);
    const open = (n, where, more, key = "id") =>
      box.open(
        {
          orders: mirror({ url: box.warehouse, sql: `select * from ops.o where ${where}`, key }),
          r: table({ sql: "select id from {{ ref('orders') }} o", ...more }),
        },
        { now: `2024-01-0${n}` },
      );
    await (await open(2, "true")).run();
    expect((await (await open(2, "true", {}, ["id", "region"])).diff()).notes).toEqual([
      expect.stringContaining("asks its origin otherwise"),
    ]);
    const filtered = await open(3, "region = 'eu'");
    await filtered.run();
    await filtered.skip(day(2));
    const mayReadOn = async (n) => {
      await (await open(n, "region = 'eu'", { grants: { select: [role] } })).run();
      return (await box.byHand(`select has_table_privilege('${role}', 'r', 'select') as may`))[0].may;
    };
    expect([await mayReadOn(3), await mayReadOn(4)]).toEqual([false, true]);
  },
);
