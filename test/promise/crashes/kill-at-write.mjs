// Loaded before the command line. It kills the process just after the nth time that a file is put in place or removed.

import fs from "node:fs";
import { syncBuiltinESMExports } from "node:module";

let left = Number(process.env.KILL_AT_WRITE);

function count(path) {
  if (/\.daybook\/|warehouse\.duckdb$/.test(path) && !path.includes("/.daybook-") && --left === 0)
    process.kill(process.pid, "SIGKILL");
}

for (const name of ["rename", "link", "rm"]) {
  const real = fs.promises[name];
  fs.promises[name] = (...args) => real(...args).then(() => count(String(args[name === "rm" ? 0 : 1])));
}
const { renameSync } = fs;
fs.renameSync = (from, to) => {
  renameSync(from, to);
  count(String(to));
};
syncBuiltinESMExports();
