import type { Command } from "./context.ts";

export type Flag = readonly [syntax: string, description: string, kind?: "required" | "number" | "list" | "repeated"];

interface CommandSpec {
  readonly usage: string;
  readonly summary: string;
  readonly example: string;
  readonly flags: readonly Flag[];
  /** Each command's code is loaded only when it is run. */
  readonly load: () => Promise<Command<never>>;
}

export const COMMON_FLAGS: readonly Flag[] = [
  ["--file <path>", "the pipeline's file (default: pipeline.ts)"],
  ["--pipeline <name>", "only this pipeline of the file"],
  [
    "--warehouse <where>",
    "a DuckDB path or a postgres:// URL (default: DAYBOOK_WAREHOUSE, or warehouse.duckdb beside the file)",
  ],
  [
    "--lake <where>",
    "with PostgreSQL: keep the tables as Apache Iceberg at s3://bucket/prefix, or in a folder (default: DAYBOOK_LAKE)",
  ],
  ["--trino <url>", 'with a lake: the cluster for steps that have engine: "trino" (default: DAYBOOK_TRINO)'],
  [
    "--env <name>",
    "work in an environment: an overlay that builds what is new or edited, and only reads the warehouse",
  ],
  ["--var <name=value>", "set a var; may be repeated", "repeated"],
  ["--now <time>", "act as if it were this date or instant"],
  ["--json", "print one JSON document on stdout, and progress on stderr"],
  [
    "--lock-timeout <duration>",
    "how long to wait for a process that holds the DuckDB file, or is running an interval (default: PT2M)",
  ],
  [
    "--memory-limit <size>",
    "the most memory that DuckDB takes, such as 2GB (default: DAYBOOK_MEMORY_LIMIT, or 60% of the machine's)",
  ],
  [
    "--adopt",
    "take over another warehouse's extracts, exports and tasks, or share a DuckDB file that has other tables",
  ],
];

const FROM = ["--from <time>", "where the range begins: a date, or an instant"] as const;
const TO = ["--to <time>", "where the range ends: its last date, or an instant"] as const;
const RANGE: Flag[] = [FROM, TO];
const NEEDED_RANGE: Flag[] = [
  [...FROM, "required"],
  [...TO, "required"],
];
const STEP = [
  "--step <name>",
  "only these steps: a name, a glob or tag:name; +x adds its inputs, x+ its readers; may be repeated",
] as const;
const EXCLUDE: Flag = ["--exclude <name>", "not these steps, in the same forms", "list"];
const STEPS: Flag[] = [[...STEP, "list"], EXCLUDE];
const PORT: Flag = ["--port <n>", "the page's port (default: 8787)", "number"];
const FORCE: Flag = ["--force", "also re-run intervals that are done"];
const REFETCH: Flag = ["--refetch", "fetch again the intervals that already have an extract"];
const APPLY: Flag = ["--apply-changes", "rebuild history whose definition has changed"];
const CONCURRENCY: Flag = [
  "--concurrency <n>",
  "how many of a step's fetches, tasks or commands run at once (default: 1, or the step's own)",
  "number",
];
const PUBLISH: Flag = ["--publish <file>", "keep a copy of a DuckDB warehouse's tables there, for others to open"];
const TEMPORAL: Flag = ["--temporal [host:port]", "the Temporal server that workers use (default: TEMPORAL_ADDRESS)"];
const RUNNING: Flag[] = [
  ["--order <order>", "which intervals go first: oldest, newest or random (default: oldest)"],
  ["--seed <n>", "repeat a random order", "number"],
  ...STEPS,
  ["--no-follow", "with --step: leave what it makes stale in other steps for the next run"],
  ["--no-side-effects", "leave out exports, tasks and commands, and leave another warehouse's extracts untouched"],
  REFETCH,
  APPLY,
  ["--rebuild <step>", "full refresh: build a step's table from scratch", "list"],
  [
    "--allow-loss",
    "give up loaded rows whose input is gone or is now empty, in the steps that --step or --rebuild names",
  ],
  ["--batch <n>", "the most intervals in one commit, which steps then do not share", "number"],
  CONCURRENCY,
  TEMPORAL,
  ["--detach", "with --temporal: start the work, and do not follow it"],
];

export const COMMANDS: readonly CommandSpec[] = [
  {
    usage: "run",
    summary: "load and build everything that is due",
    example: "daybook run --apply-changes",
    flags: [...RUNNING, PUBLISH],
    load: async () => (await import("./commands/run.ts")).run,
  },
  {
    usage: "backfill",
    summary: "load and build a date range",
    example: "daybook backfill --from 2026-09-01 --to 2026-09-30 --order newest",
    flags: [...NEEDED_RANGE, FORCE, ...RUNNING],
    load: async () => (await import("./commands/backfill.ts")).backfill,
  },
  {
    usage: "plan",
    summary: "say what run would do, and why; writes nothing",
    example: "daybook plan --from 2026-09-01 --to 2026-09-07 --force",
    flags: [...RANGE, ...STEPS, FORCE, REFETCH, APPLY],
    load: async () => (await import("./commands/plan.ts")).plan,
  },
  {
    usage: "status",
    summary: "show a calendar of each step",
    example: "daybook status --step events --from 2026-09-01",
    flags: [...RANGE, ...STEPS],
    load: async () => (await import("./commands/status.ts")).status,
  },
  {
    usage: "audit",
    summary: "reconcile: read the inputs again, and count what arrived against what loaded",
    example: "daybook audit --from 2026-09-01 --to 2026-09-30",
    flags: [
      ...RANGE,
      ["--origin", "also ask databases and APIs again, and count the rows that the extracts lack"],
      ["--recompute", "also run each table's SQL whole, and compare the result with its rows"],
    ],
    load: async () => (await import("./commands/audit.ts")).audit,
  },
  {
    usage: "verify",
    summary: "test idempotency: replay a range in several orders, and compare the tables",
    example: "daybook verify --from 2026-09-01 --to 2026-09-07",
    flags: [
      ...NEEDED_RANGE,
      ["--seed <n>", "the seed of the shuffled scenario (default: 1)", "number"],
      ["--scenario <name>", "only this scenario; may be repeated", "list"],
      ["--replay <starts>", "run just these intervals, in this order, separated by commas", "list"],
      ["--no-shrink", "do not search for the shortest order that shows each failure"],
    ],
    load: async () => (await import("./commands/verify.ts")).verify,
  },
  {
    usage: "diff",
    summary: "show what --apply-changes would do to each table, or how an --env differs; writes nothing",
    example: "daybook diff --from 2026-09-01 --to 2026-09-07",
    flags: [
      ...RANGE,
      ...STEPS,
      ["--against <schema>", "instead compare each table with the one of its name there; may be repeated", "list"],
    ],
    load: async () => (await import("./commands/diff.ts")).diff,
  },
  {
    usage: "env",
    summary: "list the warehouse's environments, or remove one",
    example: "daybook env --drop pr_42",
    flags: [["--drop <name>", "remove this one, with its tables and what it has fetched"]],
    load: async () => (await import("./commands/env.ts")).env,
  },
  {
    usage: "drop <step>",
    summary: "remove the table and the ledger of a step that is no longer in the file",
    example: "daybook drop old_orders --copies",
    flags: [["--copies", "remove its extracts and sealed rows too"]],
    load: async () => (await import("./commands/drop.ts")).drop,
  },
  {
    usage: "check",
    summary: "lint the pipeline and validate its SQL; needs no data",
    example: "daybook check --strict",
    flags: [
      ["--strict", "exit 1 on warnings too"],
      ["--dbt <dir>", "instead find the models of a dbt project that can lose or double rows"],
    ],
    load: async () => (await import("./commands/check.ts")).check,
  },
  {
    usage: "intervals",
    summary: "print each pipeline's first intervals",
    example: "daybook intervals --count 5",
    flags: [["--count <n>", "how many (default: 10)", "number"]],
    load: async () => (await import("./commands/intervals.ts")).intervals,
  },
  {
    usage: "query <sql>",
    summary: "run a SELECT on the warehouse",
    example: 'daybook query "select count(*) from events" --csv',
    flags: [
      ["--csv", "print CSV"],
      ["--no-escape-formulas", "with --csv: leave text that a spreadsheet would take for a formula as it is"],
    ],
    load: async () => (await import("./commands/query.ts")).query,
  },
  {
    usage: "skip",
    summary: "go on without an input that will never come, or discard a mirror's bad read",
    example: 'daybook skip --step landed --from 2026-09-10 --to 2026-09-10 --reason "the exporter was down"',
    flags: [...NEEDED_RANGE, ...STEPS, ["--reason <text>", "why the input will never come", "required"]],
    load: async () => (await import("./commands/skip.ts")).skip,
  },
  {
    usage: "reopen",
    summary: "recompute a frozen range, and seal it again",
    example: "daybook reopen --step close --from 2026-08-01 --to 2026-08-31",
    flags: [...NEEDED_RANGE, [...STEP, "list"], ["--allow-loss", "give up seals whose input has expired too"]],
    load: async () => (await import("./commands/reopen.ts")).reopen,
  },
  {
    usage: "erase [kind=value...]",
    summary: "remove people from all that Daybook keeps; without --yes, say what that would do",
    example: "daybook erase customer=2 email=ann@example.com --yes",
    flags: [
      ["--from-file <path>", "a file with a kind=value on each line, which keeps them out of the shell's history"],
      ["--yes", "do it; it cannot be undone"],
      ["--allow-loss", "go on even if that takes most of a table's rows"],
    ],
    load: async () => (await import("./commands/erase.ts")).erase,
  },
  {
    usage: "logs",
    summary: "show each attempt's output and error",
    example: "daybook logs --step landed --failed",
    flags: [
      ...RANGE,
      ...STEPS,
      ["--failed", "only attempts that failed"],
      ["--limit <n>", "how many of the latest (default: 50)", "number"],
    ],
    load: async () => (await import("./commands/logs.ts")).logs,
  },
  {
    usage: "why <step>",
    summary: "show lineage: the files, extracts or edits behind each write to an interval",
    example: "daybook why revenue --at 2026-09-01",
    flags: [
      ["--at <time>", "a date or an instant inside the interval; a whole table needs none"],
      ["--limit <n>", "how many of the latest (default: 20)", "number"],
    ],
    load: async () => (await import("./commands/why.ts")).why,
  },
  {
    usage: "demo [dir]",
    summary: "backfill a made-up month the study's four ways, and count the rows that each loses",
    example: "daybook demo my-demo",
    flags: [["--serve", "skip the study, and open the page on that month with some problems in it"], PORT],
    load: async () => (await import("./commands/demo.ts")).demo,
  },
  {
    usage: "init [dir]",
    summary: "write a small working project, or one for files or a dbt project that you have",
    example: "daybook init --from 'exports/*.csv'",
    flags: [
      ["--from <glob>", "your files, with a date or a time in their paths"],
      ["--from-dbt <dir>", "a dbt project, after `dbt compile --full-refresh`"],
    ],
    load: async () => (await import("./commands/init.ts")).init,
  },
  {
    usage: "serve",
    summary: "run each interval as it falls due, and show a page of what is loaded",
    example: "daybook serve --port 8787 --poll PT30S",
    flags: [
      PORT,
      ["--host <address>", "the address to listen on; any but loopback needs a token (default: 127.0.0.1)"],
      ["--token <token>", "the token that requests must bear (default: DAYBOOK_TOKEN)"],
      ["--poll <duration>", "how often to look for landed and changed files (default: PT30S)"],
      ["--keep-logs <duration>", "how long attempts and their output are kept (default: P30D)"],
      PUBLISH,
      CONCURRENCY,
      TEMPORAL,
    ],
    load: async () => (await import("./commands/serve.ts")).serve,
  },
  {
    usage: "worker",
    summary: "take work from Temporal, on this machine",
    example: "daybook worker --temporal temporal.internal:7233 --warehouse postgres://db.internal/warehouse",
    flags: [TEMPORAL, ["--concurrency <n>", "how many pieces of work it takes at once (default: 4)", "number"]],
    load: async () => (await import("./commands/worker.ts")).worker,
  },
  {
    usage: "follow <workflow>",
    summary: "follow a run that workers are carrying out, to its end",
    example: "daybook follow daybook-events-3f9c1a2b --temporal temporal.internal:7233",
    flags: [TEMPORAL],
    load: async () => (await import("./commands/follow.ts")).follow,
  },
  {
    usage: "cancel <workflow>",
    summary: "stop a run that workers are carrying out; what was committed stays",
    example: "daybook cancel daybook-events-3f9c1a2b --temporal temporal.internal:7233",
    flags: [TEMPORAL],
    load: async () => (await import("./commands/cancel.ts")).cancel,
  },
];
