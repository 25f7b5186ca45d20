import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import * as z from "zod/mini";
import { claimAndCommit } from "../engine/commit/claims.ts";
import { present, TransientError } from "../errors.ts";
import type { StepOptions, StepSpec } from "../project/options.ts";
import { is } from "../project/schema.ts";
import { templateContext } from "../project/step.ts";
import { asText } from "../project/template/escape.ts";
import { asShell } from "../project/template/shell.ts";
import { renderSource } from "../project/template/template.ts";
import { redact } from "../secrets.ts";
import type { Execution } from "../tables/task-context.ts";
import { clip } from "../text.ts";
import type { Interval } from "../time/interval.ts";
import { defineKind } from "./kind.ts";
import { EVERY_STEP, templatesIn } from "./shared-options.ts";

export interface ShellOptions<Name extends string = string> extends StepOptions<Name> {
  /** A template, run by `sh -e` in the pipeline's folder at least once for each interval. */
  readonly command: string;
  /** Further environment variables, as templates. */
  readonly env?: Readonly<Record<string, string>>;
}

declare module "../project/options.ts" {
  interface KindOptions<Name extends string> {
    shell: ShellOptions<Name>;
  }
}

/** Runs a command for the interval, at least once. */
export function shell<const Name extends string = never>(options: ShellOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "shell", options };
}

/** How long a command has to end by itself after SIGTERM, and its pipes to close after it ends. */
const GRACE_MS = 500;

/** If Daybook is killed, its end of descriptor 3 closes, and a watcher ends the command's whole group. */
const WATCHED = '(trap "" TERM; read -r done <&3 || kill -KILL 0) >/dev/null 2>&1 & exec sh -ec "$1" 3<&-';

function signalGroup(pid: number, signal: NodeJS.Signals): void {
  try {
    process.kill(-pid, signal);
  } catch {
    // They have all ended.
  }
}

async function runCommand(execution: Execution, interval: Interval, options: ShellOptions): Promise<void> {
  const { pipeline, step, signal, output } = execution;
  const context = templateContext(step, interval);
  const { command, env } = asShell(renderSource(options.command, { ...context, joinsValues: "always" }));
  for (const [name, source] of Object.entries(options.env ?? {})) env[name] = asText(renderSource(source, context));
  signal.throwIfAborted();
  // A group of its own, so that its children can be ended with it.
  const child = spawn("sh", ["-c", WATCHED, "sh", command], {
    cwd: pipeline.dir,
    env: { ...process.env, ...env },
    stdio: ["ignore", "pipe", "pipe", "pipe"],
    detached: true,
  });
  const pipes = [present(child.stdout, "stdout"), present(child.stderr, "stderr")];
  const drained = Promise.all(
    pipes.map((pipe) =>
      once(
        pipe.setEncoding("utf8").on("data", (text: string) => output.write(text)),
        "close",
      ),
    ),
  );
  const lifeline = (child.stdio[3] as Writable).on("error", () => undefined);
  const exited = once(child, "exit");
  try {
    const [code, killedBy] = await once(child, "exit", { signal });
    lifeline.end("done\n");
    await Promise.race([drained, sleep(GRACE_MS, undefined, { ref: false })]);
    if (code === 0) return;
    const last =
      redact(output.text ?? "")
        .trimEnd()
        .split("\n")
        .at(-1) ?? "";
    throw new TransientError({
      code: "command_failed",
      message: `The command ${code === null ? `was ended by ${killedBy}` : `exited with ${code}`}${last === "" ? "." : `: ${clip(last, 300).replace(/\.?$/, ".")}`}`,
      hint: "See `daybook logs` for its output.",
    });
  } catch (error) {
    if (!signal.aborted || child.pid === undefined) throw error;
    signalGroup(child.pid, "SIGTERM");
    await Promise.race([Promise.all([exited, drained]), sleep(GRACE_MS)]);
    signalGroup(child.pid, "SIGKILL");
    throw signal.reason;
  } finally {
    exited.catch(() => undefined);
    for (const pipe of pipes) pipe.destroy();
  }
}

defineKind("shell", {
  options: is.options({ command: is.text }, { ...EVERY_STEP, env: is.named(z.string("must be a string.")) }),
  // `env` may hold secrets.
  kept: ["command", "dependsOn"],
  compile: ({ command, env }, context) => ({
    grain: "interval",
    output: "none",
    templates: { defining: [...templatesIn(context, "command", command), ...templatesIn(context, "env", env)] },
  }),
  perform: (execution, cells, options) =>
    claimAndCommit(execution, cells, async ({ interval }) => {
      await runCommand(execution, interval, options);
      return { rows: 0 };
    }),
});
