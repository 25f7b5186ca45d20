import { model } from "daybook";
import { expect, test } from "vitest";
import { daySource, days, sandbox, values } from "../support/sandbox.ts";

test("a day's last nanosecond is read in that day, and a correction reopens it", async () => {
  const box = await sandbox();
  const steps = {
    raw: daySource({ v: "integer" }),
    timed: model({
      sql: "select v, timestamp_ns '2024-01-01 23:59:59.999999999' as t from {{ interval_rows('raw') }}",
    }),
    by_day: model({ sql: "select sum(v) as v from {{ interval_rows('timed', by='t') }}", opening: false }),
  };
  const daybook = await box.open(steps, { end: "2024-01-02" });
  for (const v of [10, 20]) {
    box.write(days("v", { 1: [1], 2: [v] }));
    await daybook.run();
    expect(await values(daybook, "select v from by_day order by _interval_start")).toEqual([[v + 1], [null]]);
  }
});
