// Starts the API, and runs both pipelines against it as if it were 6 January 2024.
import { spawn } from "node:child_process";
import { once } from "node:events";
import { fileURLToPath } from "node:url";
import { createApi } from "./server.mjs";

const NOW = "2024-01-06";
const path = (name) => fileURLToPath(new URL(name, import.meta.url));
const server = createApi({ now: () => Date.parse(NOW) }).listen(0, "127.0.0.1");
await once(server, "listening");
for (const file of ["pipeline.ts", "by-hand.ts"]) {
  console.log(`\n${file}`);
  const args = [
    "run",
    "--file",
    path(file),
    "--now",
    NOW,
    "--var",
    `api=http://127.0.0.1:${server.address().port}`,
    ...process.argv.slice(2),
  ];
  const [code] = await once(
    spawn(process.execPath, [path("../../dist/daybook.js"), ...args], { stdio: "inherit" }),
    "exit",
  );
  process.exitCode ||= code;
}
server.close();
console.log("\nThe dated files are in examples/website/data/.");
