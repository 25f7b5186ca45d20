import { files } from "daybook";
import { expect, test } from "vitest";
import { sandbox, values } from "../support/sandbox.ts";

test("a file that grows stays in its interval when a copy of it arrives at the same time", async () => {
  const box = await sandbox();
  const raw = files({
    path: "in/*.csv",
    byArrival: true,
    reusedNames: "correction",
    copies: "once",
    columns: { id: "integer" },
  });
  box.write({ "in/a.csv": "id\n1\n" });
  await (await box.open({ raw }, { now: "2024-01-02" })).run();
  box.write({ "in/a.csv": "id\n1\n2\n", "in/a (1).csv": "id\n1\n2\n" });
  const daybook = await box.open({ raw }, { now: "2024-01-03" });
  expect((await daybook.run()).ok).toBe(true);
  expect(await values(daybook, "select id, day(_interval_start) from raw order by 1")).toEqual([
    [1, 1],
    [2, 1],
  ]);
});
