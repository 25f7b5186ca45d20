// Kills Temporal's workers on a lake, many more times than the tests do: npm run soak:lake -- [kills] [--commands]
import { mkdtempSync, rmSync } from "node:fs";
import { tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { parseArgs } from "node:util";
import { newDatabase, startPostgres, startS3, startTemporal } from "../../support/processes.mjs";
import { runChaos } from "./chaos.mjs";

const { values, positionals } = parseArgs({ allowPositionals: true, options: { commands: { type: "boolean" } } });
const dir = mkdtempSync(join(tmpdir(), "daybook-lake-"));
const [postgres, s3, temporal] = await Promise.all([
  startPostgres(),
  startS3(),
  values.commands ? undefined : startTemporal(),
]);
try {
  await runChaos({
    bin: resolve("dist/daybook.js"),
    dir,
    warehouse: await newDatabase(postgres.url),
    s3: s3.env,
    temporal: temporal?.address,
    kills: Number(positionals[0] ?? 200),
    random: Math.random,
    onRound: (tally) => console.log("Equal to a clean load after", tally),
  });
  console.log("No file is left over.");
} finally {
  await Promise.all([postgres, s3, temporal].map((each) => each?.stop()));
  rmSync(dir, { recursive: true });
}
