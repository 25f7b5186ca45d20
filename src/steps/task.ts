import { present } from "../errors.ts";
import { optionOf } from "../pipeline/model.ts";
import { untilAborted } from "../signals.ts";
import { claimAndCommit } from "./claims.ts";
import { contextOf, logStack } from "./context.ts";
import type { Perform } from "./job.ts";

export const runTask: Perform = (job, cells) =>
  claimAndCommit(job, cells, async ({ interval }) => {
    const run = present(optionOf(job.step, "run"), "the task's function");
    await untilAborted(job.signal, () => run(contextOf(job, interval))).catch((error: unknown) => logStack(job, error));
    return { rows: 0 };
  });
