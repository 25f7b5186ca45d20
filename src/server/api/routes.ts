import { readFile } from "node:fs/promises";
import { type Context, Hono } from "hono";
import { bodyLimit } from "hono/body-limit";
import { secureHeaders } from "hono/secure-headers";
import { diff } from "../../api/diffing.ts";
import { env } from "../../api/environments.ts";
import type { Workspace } from "../../api/workspace.ts";
import { builtFile } from "../../assets.ts";
import { Mutex } from "../../collections.ts";
import { statusOf } from "../../engine/report/status.ts";
import { DaybookError, messageOf, refusal } from "../../errors.ts";
import { rangeFor } from "../../plan/ranges.ts";
import type { Step } from "../../project/step.ts";
import type { PipelineLoop } from "../../runners/serve/pipeline-loop.ts";
import type { Scheduler } from "../../runners/serve/scheduler.ts";
import { redact, redactValue } from "../../secrets.ts";
import { formatInstant, type Interval, OPENING_MS } from "../../time/interval.ts";
import { beginningMs, parseMoment } from "../../time/range.ts";
import { parseRequest } from "../jobs/actions.ts";
import type { Jobs } from "../jobs/jobs.ts";
import type { Metrics } from "../metrics.ts";
import { calendarOf, standingFinder } from "./calendar.ts";
import { detailOf } from "./detail.ts";
import { rowsByDay } from "./figures.ts";
import { guard, refuse } from "./guard.ts";
import { historyOf } from "./history.ts";
import type { IntervalList, JobRequest, Overview } from "./shapes.ts";
import { stepDetailOf } from "./step-detail.ts";
import { summaryOf } from "./summary.ts";

const MAX_BODY_BYTES = 16 * 1024;
const MAX_LISTED = 10_000;
const STATUSES: Readonly<Record<string, 404 | 409>> = { not_found: 404, edited: 409 };

const PAGE: Record<string, [file: string, type: string]> = {
  "/": ["index.html", "text/html; charset=utf-8"],
  "/app.js": ["app.js", "text/javascript; charset=utf-8"],
  "/app.css": ["app.css", "text/css; charset=utf-8"],
  "/icon.svg": ["icon.svg", "image/svg+xml"],
};

async function requestIn(context: Context): Promise<JobRequest> {
  // A form on another site can send text, but not this type.
  if (!context.req.header("content-type")?.startsWith("application/json"))
    throw refusal("bad_request", "The body must be sent as application/json.");
  return parseRequest(await context.req.json().catch(() => undefined));
}

function apiOf(scheduler: Scheduler, jobs: Jobs): Hono {
  // Each builds tables, so they go one at a time.
  const diffs = new Mutex();
  const loopIn = (context: Context): PipelineLoop => scheduler.loop(context.req.param("pipeline") ?? "");
  const stepIn = (context: Context): Step => {
    const step = loopIn(context).deployment.pipeline.steps.get(context.req.param("step") ?? "");
    if (step === undefined) throw refusal("not_found", `There is no step "${context.req.param("step")}".`);
    return step;
  };

  const pausing =
    (isPaused: boolean) =>
    async (context: Context): Promise<Response> => {
      await loopIn(context).setPaused(isPaused);
      scheduler.wake();
      return context.json(summaryOf(loopIn(context)));
    };
  // Dates are the step's own days here, as they are in its calendar.
  const rangeIn = (context: Context, { grid }: Step = stepIn(context)): Interval =>
    rangeFor({ ...loopIn(context).deployment.pipeline, grid }, context.req.query());

  return new Hono()
    .get("/pipelines", (context) => {
      const now = formatInstant(scheduler.workspace.clock());
      return context.json({
        now,
        loadError: scheduler.loadError ?? null,
        publishError: scheduler.publishError ?? null,
        environment: scheduler.workspace.environment?.name ?? null,
        pipelines: scheduler.loops.map(summaryOf),
        jobs: jobs.list(),
      } satisfies Overview);
    })
    .get("/pipelines/:pipeline", (context) => context.json(summaryOf(loopIn(context))))
    .get("/pipelines/:pipeline/calendar", (context) =>
      context.json(calendarOf(loopIn(context), context.req.query("step"), (step) => rangeIn(context, step))),
    )
    .get("/pipelines/:pipeline/steps/:step", async (context) =>
      context.json(await stepDetailOf(loopIn(context), stepIn(context))),
    )
    .get("/pipelines/:pipeline/steps/:step/rows", async (context) =>
      context.json(await rowsByDay(loopIn(context), stepIn(context), rangeIn(context))),
    )
    .get("/pipelines/:pipeline/steps/:step/intervals", (context) => {
      const loop = loopIn(context);
      const cells = loop.view().shownCellsOf(stepIn(context), rangeIn(context));
      const standingOf = standingFinder(loop, stepIn(context));
      const intervals = cells
        .slice(0, MAX_LISTED)
        .map((cell) => ({ ...standingOf([cell.index]), ...statusOf(loop.snapshot, loop.view().asShown(cell)) }));
      return context.json({ intervals, total: cells.length } satisfies IntervalList);
    })
    .get("/pipelines/:pipeline/steps/:step/intervals/:start", async (context) => {
      const [loop, step, start] = [loopIn(context), stepIn(context), context.req.param("start")];
      const startMs = start === "opening" ? OPENING_MS : beginningMs(parseMoment(start), step.grid.zone);
      const cell = startMs > loop.deployment.clock() ? undefined : loop.view().cellAt(step, startMs);
      if (cell?.interval.startMs !== startMs)
        throw refusal("not_found", `No interval of "${step.name}" that is due starts at ${start}.`);
      return context.json(await detailOf(loop, loop.view().asShown(cell)));
    })
    .post("/pipelines/:pipeline/pause", pausing(true))
    .post("/pipelines/:pipeline/resume", pausing(false))
    .post("/pipelines/:pipeline/diff", async (context) => {
      const { workspace, deployment } = loopIn(context);
      const own: Workspace = { ...workspace, pipelines: [deployment.pipeline], deployments: [deployment] };
      const { signal } = context.req.raw;
      return context.json(redactValue(await diffs.run(() => diff(own, { signal }), signal)));
    })
    .post("/pipelines/:pipeline/plan", async (context) =>
      context.json(await jobs.plan(loopIn(context), await requestIn(context))),
    )
    .post("/pipelines/:pipeline/jobs", async (context) =>
      context.json(jobs.start(loopIn(context), await requestIn(context)), 202),
    )
    .get("/history", async (context) =>
      context.json(await historyOf(scheduler.workspace, jobs.list(), context.req.query())),
    )
    .get("/environments", async (context) => context.json(await env(scheduler.workspace, {})))
    .get("/jobs/:id", (context) => context.json(jobs.get(context.req.param("id"))))
    .post("/jobs/:id/cancel", (context) => context.json(jobs.cancel(context.req.param("id"))));
}

export function appOf(scheduler: Scheduler, jobs: Jobs, metrics: Metrics, token: string | undefined): Hono {
  const own = ["'self'"];
  const app = new Hono()
    .use(
      secureHeaders({
        strictTransportSecurity: false,
        contentSecurityPolicy: { defaultSrc: own, frameAncestors: ["'none'"], baseUri: ["'none'"], formAction: own },
      }),
    )
    .use(guard(token))
    .use(
      bodyLimit({
        maxSize: MAX_BODY_BYTES,
        onError: (context) => refuse(context, 413, "too_large", `A body may have at most ${MAX_BODY_BYTES} bytes.`),
      }),
    )
    .route("/api/v1", apiOf(scheduler, jobs))
    .get("/healthz", (context) => context.json({ ok: true }))
    .get("/readyz", (context) => {
      const reason = scheduler.unreadiness;
      return reason === undefined ? context.json({ ok: true }) : context.json({ ok: false, reason }, 503);
    })
    .get("/metrics", async (context) => {
      const startOf = (name: string): number => scheduler.loop(name).deployment.pipeline.grid.at(0).startMs;
      const text = await metrics.render(scheduler.loops.map(summaryOf), scheduler.workspace.clock(), startOf);
      return context.body(text, 200, { "content-type": metrics.registry.contentType });
    });
  for (const [path, [file, type]] of Object.entries(PAGE)) {
    app.get(path, async (context) =>
      context.body(await readFile(builtFile(`web/${file}`), "utf8"), 200, {
        "content-type": type,
        "cache-control": "no-cache",
      }),
    );
  }
  return app
    .notFound((context) => refuse(context, 404, "not_found", "There is nothing at this path."))
    .onError((error, context) => {
      const known = error instanceof DaybookError ? error : undefined;
      const status = STATUSES[known?.code ?? ""] ?? (known?.exitCode === 2 ? 400 : 500);
      return refuse(context, status, known?.code ?? "unexpected", redact(messageOf(error)), known?.hint);
    });
}
