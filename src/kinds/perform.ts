import type { Step } from "../project/step.ts";
import type { Perform } from "./execution/execution.ts";

/** Each kind's code is loaded when a step of that kind first has work. */
export async function performerOf(step: Step): Promise<Perform> {
  if (step.reading !== undefined) return (await import("./load/load.ts")).loadFiles;
  if (step.spec.kind === "exportFile") return (await import("./export-file.ts")).exportFiles;
  if (step.spec.kind === "task") return (await import("./task.ts")).runTask;
  if (step.spec.kind === "shell") return (await import("./shell/command.ts")).runShell;
  return (await import("./select/run.ts")).runSql;
}
