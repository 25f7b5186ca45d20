// Plays many more refreshes than the tests do: npm run soak:ties -- [refreshes] [--postgres] [--seed <first>] [--loosen <pattern>]
// With --loosen it finds, for each loosened rule, the first seed that shows it.

import { randomInt } from "node:crypto";
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { parseArgs } from "node:util";
import { newDatabase, startPostgres } from "../support/processes.mjs";
import { loadFuzzer } from "./bundle.mjs";
import { LOOSENINGS } from "./loosenings.mjs";

const { values, positionals } = parseArgs({
  allowPositionals: true,
  options: { postgres: { type: "boolean" }, seed: { type: "string" }, loosen: { type: "string" } },
});
const [first, wanted] = [Number(values.seed ?? randomInt(1_000_000_000)), Number(positionals[0] ?? 50_000)];
const postgres = values.postgres ? await startPostgres() : undefined;
const dir = mkdtempSync(join(tmpdir(), "daybook-ties-"));
const loosenings =
  values.loosen === undefined ? [undefined] : LOOSENINGS.filter(({ name }) => new RegExp(values.loosen).test(name));
for (const [at, loosening] of loosenings.entries()) {
  const { withFuzzer } = await loadFuzzer(loosening);
  await withFuzzer(postgres ? await newDatabase(postgres.url) : join(dir, `${at}.duckdb`), async (fuzzer) => {
    const { counts, wrong } = fuzzer;
    for (let seed = first; counts.refreshes < wanted && !(loosening && wrong.length > 0); seed++)
      await fuzzer.playSeed(seed);
    console.log(
      loosening?.name ?? `From seed ${first}`,
      JSON.stringify(counts),
      ["", ...wrong, ...fuzzer.failures.slice(0, 3)].join("\n  "),
    );
    if (wrong.length > 0 === (loosening === undefined)) process.exitCode = 1;
  });
}
await postgres?.stop();
rmSync(dir, { recursive: true });
