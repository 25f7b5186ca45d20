import { spawn } from "node:child_process";
import { once } from "node:events";
import type { Writable } from "node:stream";
import { setTimeout as sleep } from "node:timers/promises";
import { present, TransientError } from "../errors.ts";
import { templateContext } from "../project/step.ts";
import { asText } from "../project/template/escape.ts";
import { asShell } from "../project/template/shell.ts";
import { renderSource } from "../project/template/template.ts";
import { redact } from "../secrets.ts";
import type { TaskContext } from "../tables/task-context.ts";
import { clip } from "../text.ts";
import type { Interval } from "../time/interval.ts";

interface CommandLine {
  readonly command: string;
  readonly env?: Readonly<Record<string, string>> | undefined;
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

export async function runCommand(task: TaskContext, interval: Interval, options: CommandLine): Promise<void> {
  const { pipeline, step, signal, output } = task;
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
