import type { OpenOptions } from "../api/options.ts";
import type { Workspace } from "../api/workspace.ts";
import { refusal } from "../errors.ts";
import { Names } from "./show/names.ts";
import { Progress } from "./show/progress.ts";
import { shellWord, Terminal } from "./terminal.ts";

/** The flags that every command takes. */
export interface CommonFlags {
  readonly file: string;
  readonly pipeline?: string;
  readonly warehouse?: string;
  readonly lake?: string;
  readonly trino?: string;
  readonly env?: string;
  readonly var?: readonly string[];
  readonly now?: string;
  readonly json?: boolean;
  readonly lockTimeout?: string;
  readonly memoryLimit?: string;
  readonly adopt?: boolean;
  readonly temporal?: string | true;
}

/** What a command gives back: its exit code, and the document that `--json` prints. */
export interface Ending {
  readonly code: number;
  readonly json?: unknown;
}

export type Command<Flags = object> = (
  context: Context,
  flags: CommonFlags & Flags,
  ...args: string[]
) => Promise<Ending>;

function varsOf(pairs: readonly string[] = []): Record<string, string> {
  return Object.fromEntries(
    pairs.map((pair) => {
      const at = pair.indexOf("=");
      if (at < 1) throw refusal("bad_option", `--var takes NAME=VALUE, and got "${pair}".`);
      return [pair.slice(0, at), pair.slice(at + 1)];
    }),
  );
}

/** What a command works with. */
export class Context {
  /** Words for a person. With `--json` they go to stderr. */
  readonly out: Terminal;
  readonly progress: Progress;
  readonly signal: AbortSignal;
  /** A service takes a signal as its cue to wind down and exit 0, and a second one ends it at once. */
  isService = false;
  resumeHint = "Run the same command again to go on from here.";
  private readonly flags: CommonFlags;
  private workspace: Workspace | undefined;

  constructor(flags: CommonFlags, signal: AbortSignal) {
    this.flags = flags;
    this.signal = signal;
    this.out = new Terminal(flags.json ? process.stderr : process.stdout);
    this.progress = new Progress(this.out);
    if (flags.temporal)
      this.resumeHint =
        "The workers go on. `daybook follow <workflow>` follows them again, and `daybook cancel <workflow>` stops them.";
  }

  get names(): Names {
    return this.progress.names;
  }

  get options(): OpenOptions {
    const { pipeline, warehouse, lake, trino, env, now, lockTimeout, memoryLimit, adopt, temporal } = this.flags;
    return {
      pipeline,
      warehouse,
      lake,
      trino,
      env,
      now,
      lockTimeout,
      memoryLimit,
      adopt,
      temporal,
      vars: varsOf(this.flags.var),
      onEvent: this.progress.onEvent,
    };
  }

  async open(file: string = this.flags.file, overrides: OpenOptions = {}): Promise<Workspace> {
    await this.close();
    const { openWorkspace } = await import("../api/open.ts");
    this.workspace = await openWorkspace(file, { ...this.options, ...overrides });
    this.progress.names = new Names(this.workspace.pipelines);
    return this.workspace;
  }

  /** A command line that repeats this one's choice of pipeline and warehouse. A URL is left out, for its password. */
  commandLine(words: readonly string[], pipeline: string | undefined = this.flags.pipeline): string {
    const { file, warehouse, env, now } = this.flags;
    const given = {
      file: file === "pipeline.ts" ? undefined : file,
      pipeline,
      warehouse: warehouse?.includes("://") ? undefined : warehouse,
      env,
      now,
    };
    const flags = Object.entries(given).flatMap(([name, value]) => (value === undefined ? [] : [`--${name}`, value]));
    return ["daybook", ...words, ...flags, ...(this.flags.var ?? []).flatMap((pair) => ["--var", pair])]
      .map(shellWord)
      .join(" ");
  }

  async close(): Promise<void> {
    await this.workspace?.warehouse.close();
    this.workspace = undefined;
  }
}
