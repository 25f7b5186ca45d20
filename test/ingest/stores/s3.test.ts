import { S3 } from "@aws-sdk/client-s3";
import { expect, inject, onTestFinished } from "vitest";
import { findProgram, sql, startS3, until } from "../../support/processes.mjs";
import { pipelineFile } from "../../support/projects.ts";
import { brief, longTest, sandbox } from "../../support/sandbox.ts";

longTest.skipIf(!findProgram("weed"))("S3 holds inputs, history, markers, extracts and exports", async () => {
  const { env, stop } = await startS3();
  onTestFinished(stop);
  const credentials = { accessKeyId: env.AWS_ACCESS_KEY_ID, secretAccessKey: env.AWS_SECRET_ACCESS_KEY };
  const s3 = new S3({ endpoint: env.AWS_ENDPOINT_URL, region: env.AWS_REGION, credentials, forcePathStyle: true });
  const put = (Key, Body) => s3.putObject({ Bucket: "lake", Key, Body });
  const get = async (Key) => (await s3.getObject({ Bucket: "lake", Key })).Body.transformToString();
  await until(() => s3.createBucket({ Bucket: "lake" }));
  await until(() => put("old/all.csv", "id\n0\n"));
  for (let part = 1; part <= 1005; part++) await put(`in/2024-01-01/${part}.csv`, "id\n1\n");
  await Promise.all([put("in/2024-01-01/_SUCCESS", ""), put("in/2024-01-02/a.csv", "id\n5\n")]);

  const box = await sandbox();
  const steps = (bucket) => `
    raw: files({ path: "s3://${bucket}/in/{{ ds }}/*.csv", history: "s3://${bucket}/old/*.csv", marker: "_SUCCESS", copies: "all", columns: { id: "integer" } }),
    saved: source({ read: () => [{ id: 7 }], saveAs: "s3://${bucket}/saved/{{ ds }}.jsonl", columns: { id: "integer" } }),
    out: exportFile({ sql: "select sum(id) as total from {{ interval_rows('raw') }}", path: "s3://${bucket}/out/{{ ds }}.csv" })`;
  const use = (bucket) =>
    box.write({
      "pipeline.ts": pipelineFile(steps(bucket), 'timetable: daily(), start: "2024-01-01", end: "2024-01-02"'),
    });
  const run = async () => (await box.start(["run", "--json"], { env }).done).json;
  use("no-such-bucket");
  expect((await run()).error.message).toContain("NoSuchBucket");
  use("lake");
  expect(brief((await run()).work.filter(({ state }) => state !== "done"))).toEqual([
    "raw 01-02 missing",
    "out 01-02 blocked",
  ]);
  expect([await get("out/2024-01-01.csv"), await get("saved/2024-01-02.jsonl")]).toEqual([
    "total\n1005\n",
    '{"id":7}\n',
  ]);

  await put("in/2024-01-02/_SUCCESS", "");
  await run();
  await Promise.all([put("in/2024-01-02/a.csv", "id\n6\n"), put("old/all.csv", "id\n0\n")]);
  expect([brief((await run()).work), await get("out/2024-01-02.csv")]).toEqual([
    ["raw 01-02 done", "out 01-02 done"],
    "total\n6\n",
  ]);

  if (inject("postgres")) {
    // One warehouse writes a mirror's chain, and others replay it.
    const { warehouse: url } = await sandbox("postgres");
    await sql(url, "create table t (id int primary key); insert into t values (1), (2)");
    const boxes = [await sandbox(), await sandbox(), await sandbox()];
    for (const each of boxes)
      each.write({
        "pipeline.ts": pipelineFile(`t: mirror({ url: "${url}", table: "t", saveAs: "s3://lake/mirror" })`),
      });
    const runAll = (some, now) =>
      Promise.all(some.map(async (each) => (await each.start(["run", "--now", now], { env }).done).code));
    expect(await runAll(boxes.slice(2), "2024-01-02")).toEqual([0]);
    await sql(url, "update t set id = 3 where id = 1");
    expect(await runAll(boxes.slice(1, 2), "2024-01-03")).toEqual([2]);
    expect(await runAll(boxes.slice(2), "2024-01-03")).toEqual([0]);
    await sql(url, "drop table t");
    await runAll(boxes.slice(0, 2), "2024-01-03");
    for (const each of boxes) expect(await each.byHand("select id from t order by 1")).toEqual([{ id: 2 }, { id: 3 }]);
    const { Contents } = await s3.listObjectsV2({ Bucket: "lake", Prefix: "mirror/chain/" });
    expect(Contents.filter(({ Key }) => Key.endsWith(".json")).length).toBe(2);
  }

  // Two warehouses that see a file on different days share one record of its arrival.
  const undated =
    't: files({ path: "s3://lake/drop/*.csv", byArrival: true, saveAs: "s3://lake/record", columns: { id: "integer" } })';
  const [one, other] = [await sandbox(), await sandbox()];
  const runAt = (each, now) => each.start(["run", "--now", now], { env }).done;
  for (const each of [one, other])
    each.write({ "pipeline.ts": pipelineFile(undated, 'timetable: daily(), start: "2024-01-01"') });
  await runAt(one, "2024-01-02");
  await put("drop/a.csv", "id\n1\n");
  await runAt(one, "2024-01-03");
  await runAt(other, "2024-01-06");
  for (const each of [one, other])
    expect((await each.cli("query", "select * from t", "--json")).json).toEqual([
      { id: 1, _interval_start: "2024-01-02T00:00:00Z" },
    ]);
});
