import { existsSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { seededRandom } from "../../src/collections.ts";
import { dayOf } from "../support/mirroring.ts";
import { BIN, IS_FULL_RUN, sandbox } from "../support/sandbox.ts";
import { placesWith } from "../support/traces.ts";
import { LINES, Oracle, PIPELINE } from "./lifecycle-oracle.ts";

const PEOPLE = ["ann", "bob", "cy", "dee", "eve"].map((name) => `${name}@x.test`);
const KILLER = [process.execPath, "--import", join(import.meta.dirname, "crashes/kill-at-write.mjs"), BIN];
const FIRST_SEED = Number(process.env.LIFECYCLE_SEED ?? 1);
const HISTORIES = Number(process.env.LIFECYCLE_HISTORIES ?? (IS_FULL_RUN ? 3 : 1));

const histories = [
  ...Array.from({ length: HISTORIES }, (_, at) => ["duckdb", FIRST_SEED + at]),
  ...(IS_FULL_RUN
    ? [
        ["postgres", FIRST_SEED + HISTORIES],
        ["lake", FIRST_SEED + HISTORIES + 1],
      ]
    : []),
];

test.each(histories)(
  "freezing, reopening, expiry and erasure keep the promise under kills, on %s, seed %d",
  { timeout: 240_000 },
  async (engine, seed) => {
    const [box, random, oracle] = [await sandbox(engine), seededRandom(seed), new Oracle()];
    const below = (count) => Math.floor(random() * count);
    const some = (most, make) => Array.from({ length: 1 + below(most) }, (_, at) => make(at));
    const person = () => PEOPLE[below(PEOPLE.length)];
    const numberOf = (name) =>
      existsSync(box.path(`.daybook/extracts/${name}`)) ? JSON.parse(box.read(`.daybook/extracts/${name}`)).number : 0;
    const story = [];
    const deliver = (day) => {
      const rows = [
        ...(oracle.events.get(day) ?? []),
        ...some(3, () => ({ who: person(), placed: Math.max(1, day - below(4)), amount: 1 + below(99) })),
      ];
      oracle.events.set(day, rows);
      box.write({
        [`in/${dayOf(day)}.csv`]: `who,placed,amount\n${rows.map(({ who, placed, amount }) => `${who},${dayOf(placed)},${amount}\n`).join("")}`,
      });
    };
    const opened = async (action) => {
      const daybook = await box.openSource(box.path("pipeline.ts"), { now: dayOf(oracle.today) });
      return action(daybook).finally(() => daybook.close());
    };
    /** It may be killed. Says whether it changed a record, and then has a run finish what it began. */
    const command = async (record, mostWrites, ...args) => {
      const [before, env] = [numberOf(record), { KILL_AT_WRITE: String(1 + below(mostWrites)) }];
      const { code, signal, stdout, stderr } = await box.start([...args, "--now", dayOf(oracle.today)], {
        command: KILLER,
        env,
      }).done;
      story.push(
        `${oracle.today}: ${args.join(" ")}, ${signal ? `killed at write ${env.KILL_AT_WRITE}` : `exit ${code}`}`,
      );
      if (signal === null) expect(code, story.join("\n") + stdout + stderr).toBe(0);
      const hasChanged = numberOf(record) > before;
      if (signal !== null)
        expect(await opened((daybook) => daybook.run()), story.join("\n")).toMatchObject({ ok: true });
      return hasChanged;
    };
    const compare = async () => {
      oracle.run();
      const rows = await opened((daybook) => daybook.query(LINES));
      expect(rows.map(({ line }) => line).sort(), story.join("\n")).toEqual(oracle.lines());
    };
    box.write({ "pipeline.ts": PIPELINE });
    while (oracle.today < 11) {
      for (let days = 1 + below(2); days > 0; days--) {
        const day = oracle.today++;
        deliver(day);
        oracle.calls.set(
          day,
          some(3, (n) => ({ who: person(), n })),
        );
        box.write({ [`in/${dayOf(day)}.json`]: JSON.stringify(oracle.calls.get(day)) });
      }
      // A correction comes only to a day that stays.
      if (oracle.today > 4 && below(2) === 0) deliver(oracle.today - 3);
      const users = [1, 2, 3]
        .filter((id) => id === 1 || below(4) > 0)
        .map((id) => ({ id, who: below(4) === 0 ? person() : PEOPLE[id], plan: below(2) }));
      oracle.reads.set(oracle.today - 1, users);
      box.write({ "in/users.json": JSON.stringify(users) });
      await command("p/lifecycle.json", 22, "run");
      await compare();
      const [choice, who, day] = [below(4), person(), oracle.today - 2 - below(3)];
      if (
        choice === 0 &&
        day >= 1 &&
        (await command("p/lifecycle.json", 5, "reopen", "--step", "sums", "--from", dayOf(day), "--to", dayOf(day)))
      )
        oracle.sealed.delete(day);
      if (choice === 1 && (await command(".erased/list.json", 24, "erase", `who=${who}`, "--yes", "--allow-loss")))
        oracle.erased.add(who);
      if (choice === 2 && engine === "duckdb") box.remove("warehouse.duckdb");
      if (choice === 2)
        expect((await opened((daybook) => daybook.run({ rebuild: "*" }))).ok, story.join("\n")).toBe(true);
      await compare();
    }
    expect(await opened((daybook) => daybook.audit()), story.join("\n")).toMatchObject({ ok: true });
    for (const who of oracle.erased) expect(await placesWith(box, who), story.join("\n")).toEqual([]);
  },
);
