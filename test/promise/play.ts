import { deepStrictEqual, ok } from "node:assert";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { cronInterval, daily, every, files, model, open, pipeline, table } from "daybook";
import { DAYS, draw } from "./draw.ts";
import { expectedTables } from "./oracle.ts";

const iso = (ms) => new Date(ms).toISOString();

function stepOf(step, { zone: timezone, hasHistory, keyType }) {
  const timetable = {
    1: cronInterval("0 0,12 * * *", { timezone }),
    2: daily({ timezone }),
    4: every("P2D", { timezone }),
  }[step.span];
  if (step.kind === "lookup") return table({ path: "rate.csv", columns: { v: "integer" } });
  if (step.kind === "source") {
    const columns = { k: keyType, v: "integer", ver: "integer", at: "timestamp" };
    return files({
      path: "in/{{ ts_nodash }}.csv",
      columns,
      timetable,
      ...(hasHistory ? { history: "history.csv" } : {}),
    });
  }
  if (step.kind === "keyed") {
    return model({
      sql: "select * from {{ interval_rows('raw') }}",
      key: "k",
      ties: "any",
      accountsFor: "raw",
      timetable,
      ...(step.keep ? { keep: { [step.keep]: "ver" } } : {}),
    });
  }
  const lookback = step.lookback ? `, lookback='P${step.lookback}D'` : "";
  const call = {
    by: `interval_rows('${step.from}', by='at'${lookback})`,
    asOf: `rows_as_of('${step.from}')`,
    whole: `ref('${step.from}')`,
  }[step.kind];
  const rate = step.usesRate ? " * (select v from {{ ref('rate') }})" : "";
  const past =
    step.kind === "past" ? "{% if is_incremental() %} + (select coalesce(sum(v), 0) from {{ this }}) {% endif %}" : "";
  const sql = `select count(*) as n, ${step.extra ? "1 as extra, " : ""}cast(coalesce(sum(v), 0) * ${step.factor}${rate}${past} as bigint) as v
    from {{ ${call ?? `interval_rows('${step.from}'${lookback})`} }}`;
  return step.kind === "whole"
    ? table({ sql })
    : model({ sql, timetable, ...(step.kind === "past" ? { dependsOnPast: true } : {}) });
}

const sorted = (rows) => rows.map((row) => JSON.stringify(Object.entries(row).sort())).sort();

/** Plays one seeded history through Daybook, catches up, and throws unless every table is as the oracle says. */
export async function playHistory(seed, dir, warehouse) {
  const drawn = draw(seed);
  const { at } = drawn;
  const landed = new Map();
  let { steps } = drawn;
  let rate = 1;
  let nowMs = 0;
  mkdirSync(join(dir, "in"), { recursive: true });
  writeFileSync(join(dir, "rate.csv"), "v\n1\n");
  const reopen = () => {
    const specs = Object.fromEntries(steps.map((step) => [step.name, stepOf(step, drawn)]));
    const spec = pipeline({
      name: `p${seed}`,
      schema: `s${seed}`,
      timetable: daily({ timezone: drawn.zone }),
      start: drawn.start,
      steps: specs,
    });
    return open(spec, { dir, warehouse, now: () => new Date(nowMs) });
  };
  let daybook = await reopen();
  // A refusal is a right answer to a drawn call that makes no sense. Any other fault is not.
  const unlessRefused = (promise, codes) => promise.catch((error) => ok(codes.includes(error.code), error));

  try {
    for (const { op, nowHalf, ...given } of drawn.ops) {
      if (nowHalf !== undefined) nowMs = at(nowHalf);
      if (op === "land") {
        landed.set(given.half, given.rows);
        const name = given.half < 0 ? "history.csv" : `in/${iso(at(given.half)).replace(/[-:]|\..*/g, "")}.csv`;
        writeFileSync(
          join(dir, name),
          `k,v,ver,at\n${given.rows.map((row) => `${row.k ?? ""},${row.v},${row.ver ?? ""},${iso(row.at)}\n`).join("")}`,
        );
      } else if (op === "rate") {
        rate = given.value;
        writeFileSync(join(dir, "rate.csv"), `v\n${rate}\n`);
      } else if (op === "edit") {
        steps = steps.map((step) => (step.name === given.step ? { ...step, ...given.change } : step));
        const previous = daybook;
        daybook = await reopen();
        await previous.close();
      } else if (op === "skip") {
        await unlessRefused(daybook.skip({ step: "raw", from: iso(at(0)), to: iso(nowMs), reason: "late" }), [
          "nothing_to_skip",
        ]);
      } else {
        const options = { ...given, allowLoss: true };
        const running =
          given.from === undefined
            ? daybook.run(options)
            : daybook.backfill({ ...options, from: iso(at(given.from)), to: iso(at(given.to)) });
        const report = await unlessRefused(running, ["needs_rebuild", "empty_range"]);
        deepStrictEqual(report?.work.filter((item) => item.state === "failed" && item.end !== null) ?? [], []);
        ok(report?.audit.ok ?? true, "a run counted rows as lost");
      }
    }

    nowMs = at(2 * DAYS);
    const report = await daybook.run({ allowLoss: true, applyChanges: true });
    deepStrictEqual(
      report.work.filter((item) => item.state !== "done"),
      [],
    );
    for (const [name, rows] of Object.entries(expectedTables(drawn, steps, landed, rate))) {
      const expected = rows.map(({ half, ...row }) => ({
        ...row,
        ...(drawn.keyType === "text" && typeof row.k === "number" ? { k: String(row.k) } : {}),
        ...(row.at === undefined ? {} : { at: iso(row.at).replace(".000", "") }),
        ...(half === undefined
          ? {}
          : { _interval_start: half < 0 ? "0001-01-01T00:00:00Z" : iso(at(half)).replace(".000", "") }),
      }));
      deepStrictEqual(
        sorted(await daybook.query(`select * from s${seed}.${name}`)),
        sorted(expected),
        `table ${name} differs`,
      );
    }
    deepStrictEqual((await daybook.plan()).work, []);
  } catch (error) {
    error.message = `Seed ${seed}: ${error.message}\n${JSON.stringify(steps)}`;
    throw error;
  } finally {
    await daybook.close();
  }
}
