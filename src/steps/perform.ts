import type { Step } from "../pipeline/model.ts";
import type { Perform } from "./job.ts";

/** Each kind's code is loaded when a step of that kind first has work. */
export async function performerOf(step: Step): Promise<Perform> {
  if (step.reading !== undefined) return (await import("./files.ts")).loadFiles;
  if (step.spec.kind === "exportFile") return (await import("./export-file.ts")).exportFiles;
  if (step.spec.kind === "task") return (await import("./task.ts")).runTask;
  if (step.spec.kind === "shell") return (await import("./shell.ts")).runShell;
  return (await import("./model.ts")).runSql;
}
