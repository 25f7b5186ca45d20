// `npm run soak:ties` plays many more of these.
import { expect, test } from "vitest";
import { longTest, onEachWarehouse, sandbox } from "../support/sandbox.ts";
import { loadFuzzer } from "./bundle.mjs";
import { withFuzzer } from "./fuzz.ts";
import { LOOSENINGS } from "./loosenings.mjs";
import { generator } from "./queries.ts";

onEachWarehouse("drawn SQL", (engine) => {
  test("gives the same rows when it is redone by its ties as when it is run whole", async () => {
    await withFuzzer((await sandbox(engine)).warehouse, async (fuzzer) => {
      for (let seed = 1; seed <= (engine === "duckdb" ? 100 : 400); seed++) await fuzzer.playSeed(seed);
      expect(fuzzer.wrong).toEqual([]);
      expect(fuzzer.counts.changed).toBeGreaterThan(fuzzer.counts.queries / 2);
    });
  });

  longTest.each(LOOSENINGS.filter((each) => each.engine === engine))("shows wrong rows if $name", async (loosening) => {
    const wrongUnder = async (play) =>
      play((await sandbox(engine)).warehouse, async (fuzzer) => {
        const { seed, sql } = loosening;
        if (sql === undefined) await fuzzer.playSeed(seed);
        else for (let at = 0; at < 25 && fuzzer.wrong.length === 0; at++) await fuzzer.play(generator(at), sql, 4, "");
        return fuzzer.wrong.length;
      });
    expect(await wrongUnder(withFuzzer)).toBe(0);
    expect(await wrongUnder((await loadFuzzer(loosening)).withFuzzer)).toBeGreaterThan(0);
  });
});
