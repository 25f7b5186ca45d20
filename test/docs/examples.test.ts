import { once } from "node:events";
import { cpSync, statSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { createApi, eventsOn } from "../../examples/website/server.mjs";
import { brief, IS_FULL_RUN, ROOT, sandbox, start, values, visibleIn } from "../support/sandbox.ts";
import { hasShared, shared } from "../support/shared.ts";

const statsOf = (day) => {
  const users = eventsOn(day).map(({ user }) => user);
  return `date,user,events\n${[...new Set(users)]
    .sort()
    .map((user) => `${day},${user},${users.filter((each) => each === user).length}\n`)
    .join("")}`;
};

test.skipIf(!hasShared || !IS_FULL_RUN)("website.ts keeps each day of an API that forgets", async () => {
  const box = await sandbox();
  let [now, down] = ["2024-01-04", "2024-01-02"];
  const api = createApi({
    now: () => Date.parse(now),
    isDown: (url) => url.searchParams.get("start_date") === down,
  }).listen(0, "127.0.0.1");
  await once(api, "listening");
  onTestFinished(() => void api.close());
  const cli = async (...args) =>
    (
      await box.cli(
        ...args,
        "--file",
        shared("pipelines/website.ts"),
        "--json",
        "--now",
        now,
        "--var",
        `api=http://127.0.0.1:${api.address().port}`,
        "--var",
        `out=${box.dir}`,
      )
    ).json;

  expect(brief((await cli("run")).work.filter(({ state }) => state !== "done"))).toEqual([
    "events 01-02 failed",
    "stats 01-02 blocked",
    "stats_file 01-02 blocked",
  ]);
  const stamps = () =>
    ["events/2024-01-01.json", "stats/2024-01-01.csv"].map((name) => statSync(box.path(name)).ctimeMs);
  const before = stamps();
  down = undefined;
  expect(brief((await cli("run")).work)).toEqual([
    "events 01-02 done",
    "stats 01-02 done",
    "stats_file 01-02 done",
    "totals - done",
  ]);
  expect([stamps(), visibleIn(box.path("events"))]).toEqual([
    before,
    ["2024-01-01.json", "2024-01-02.json", "2024-01-03.json"],
  ]);

  now = "2024-02-01";
  box.remove("stats/2024-01-02.csv");
  expect((await cli("backfill", "--from", "2024-01-02", "--to", "2024-01-02", "--force")).ok).toBe(true);
  expect(box.read("stats/2024-01-02.csv")).toBe(statsOf("2024-01-02"));
  expect(await cli("verify", "--from", "2024-01-01", "--to", "2024-01-03")).toMatchObject({
    ok: true,
    leftOut: [expect.stringContaining("stats_file")],
  });
});

test("one command runs both website examples, and they agree", async () => {
  const box = await sandbox();
  // In a copy, since the example's extracts would belong to this warehouse from now on.
  const filter = (path) => !path.endsWith(".daybook");
  cpSync(join(ROOT, "examples/website"), box.path("examples/website"), { recursive: true, filter });
  symlinkSync(join(ROOT, "dist"), box.path("dist"));
  const command = [process.execPath, box.path("examples/website/start.mjs")];
  expect(
    (await start(box.dir, ["--warehouse", box.warehouse, "--var", `out=${box.path("a")}`], { command }).done).code,
  ).toBe(0);
  // The second pipeline wrote last, over the first's files.
  expect(box.read("a/stats/2024-01-05.csv")).toBe(statsOf("2024-01-05"));
  const rows = await box.byHand("select user, events::int as events from stats where date = '2024-01-05' order by 1");
  expect(`date,user,events\n${rows.map(({ user, events }) => `2024-01-05,${user},${events}\n`).join("")}`).toBe(
    statsOf("2024-01-05"),
  );
});

test("the orders example follows late, changed and deleted orders", async () => {
  const box = await sandbox();
  cpSync(join(ROOT, "examples/orders"), box.dir, { recursive: true });
  const daybook = await box.openSource(box.path("pipeline.ts"));
  await daybook.backfill({ from: "2024-03-29", to: "2024-03-30" });
  expect(await values(daybook, "select day, tier, revenue from revenue order by 1")).toEqual([
    ["2024-03-29", "basic", 140],
    ["2024-03-30", "basic", 25],
  ]);
  await daybook.run();
  expect(await values(daybook, "select day, tier, revenue from revenue order by 1")).toEqual([
    ["2024-03-29", "basic", 80],
    ["2024-03-30", "basic", 40],
    ["2024-03-31", "gold", 60],
  ]);
  expect((await values(daybook, "select orders from weekly_orders order by day")).flat()).toEqual([1, 3, 4, 4]);
});
