import { present } from "../errors.ts";
import { optionOf } from "../project/step.ts";
import { untilAborted } from "../signals.ts";
import { claimAndCommit } from "./execution/claims.ts";
import type { Perform } from "./execution/execution.ts";
import { contextOf, logStack } from "./execution/run-context.ts";

export const runTask: Perform = (execution, cells) =>
  claimAndCommit(execution, cells, async ({ interval }) => {
    const run = present(optionOf(execution.step, "run"), "the task's function");
    await untilAborted(execution.signal, () => run(contextOf(execution, interval))).catch((error: unknown) =>
      logStack(execution, error),
    );
    return { rows: 0 };
  });
