import { listOf } from "../collections.ts";
import { refusal, within } from "../errors.ts";
import { MAX_ROOTS } from "../ledger/causes.ts";
import type { Attempt, RootCause, RootKind, WriteRecord } from "../ledger/records.ts";
import { StepId } from "../ledger/step-id.ts";
import { nameIn, stepNamed, withAncestors } from "../project/graph.ts";
import { intervalHolding, isWhole, type Step } from "../project/step.ts";
import { type Deployment, deploy } from "../tables/deployment.ts";
import { formatCount, plural } from "../text.ts";
import { type Bounds, boundsOf, formatInstant, type Interval, OPENING_MS } from "../time/interval.ts";
import { beginningMs, parseMoment } from "../time/range.ts";
import { demandEnvironment } from "./environments.ts";
import { demandGiven, demandWhole } from "./options.ts";
import { selectIn } from "./selection.ts";
import type { Workspace } from "./workspace.ts";

export interface WhyOptions {
  readonly step: string;
  /** A date or an instant inside the interval. A whole table needs none. */
  readonly at?: string | Date | undefined;
  /** The most writes to give. Default 20. */
  readonly limit?: number | undefined;
}

export interface TracedWrite {
  readonly at: string;
  /** Both are null for a step with no rows of its own, for a rebuild under another key, and for a write by an earlier release. */
  readonly added: number | null;
  readonly removed: number | null;
  /** Up to six. `start` is that of the interval where it began. */
  readonly causes: readonly {
    readonly pipeline: string;
    readonly step: string;
    readonly start: string | null;
    readonly kind: RootKind;
    readonly file: string | null;
  }[];
  /** All of that but its time, in words. */
  readonly text: string;
}

export interface WhyReport extends Bounds {
  readonly pipeline: string;
  readonly step: string;
  /** Newest first. */
  readonly writes: readonly TracedWrite[];
}

function rootText(reader: Step, { pipeline, step, kind, file, rows = 1 }: RootCause): string {
  const id = StepId.of(pipeline, step);
  const name = id === reader.id ? "it" : `"${nameIn(reader.id.pipeline, id)}"`;
  const texts: Record<RootKind, string> = {
    file: `${file} arrived`,
    late: `${file} brought ${rows === 1 ? "a late row" : `${formatCount(rows)} late rows`}`,
    correction: `${file} changed`,
    removal: `${file} went`,
    extract: `${name} fetched ${file}`,
    skip: `${name} had its read ${file} skipped`,
    table: `the ${file?.endsWith("()") ? "function" : "table"} ${file} changed`,
    edit: `${name} was edited`,
    rerun: `${name} was run again`,
    clock: `${name} reads the clock`,
    rows: `the rows of ${name} changed`,
  };
  return texts[kind];
}

function countsText({ added, removed, isRough, delivered }: WriteRecord): string {
  if (delivered !== undefined) return `${plural(delivered, "row")} delivered and superseded by other intervals`;
  if (added === undefined || removed === undefined) return "it ran";
  if (isRough) return `${plural(added, "row")} took the place of ${formatCount(removed)}`;
  if (added === 0) return removed === 0 ? "no row changed" : `${plural(removed, "row")} removed`;
  return `${plural(added, "row")} added${removed === 0 ? "" : ` and ${formatCount(removed)} removed`}`;
}

function textOf(step: Step, write: WriteRecord | undefined, isBehindWhole: boolean): string {
  if (write === undefined) return "it ran, under an earlier release, which did not record why";
  const reasons = [...new Set(write.roots.slice(0, MAX_ROOTS - 1).map((root) => rootText(step, root)))];
  if (reasons.length === 0) return countsText(write);
  const link = write.added === 0 && write.removed === 0 && write.delivered === undefined ? "though" : "as";
  // A whole table passes on all its causes, of which some may not have reached this interval.
  const isUnsure = isBehindWhole && reasons.length > 1 && link === "as";
  return `${countsText(write)}, ${isUnsure ? "for one or more of these:" : link} ${reasons.join("; ")}${write.roots.length < MAX_ROOTS ? "" : "; and more"}`;
}

function traced(step: Step, { atMs, write }: Attempt, isBehindWhole: boolean): TracedWrite {
  return {
    at: formatInstant(atMs),
    added: write?.added ?? null,
    removed: write?.removed ?? null,
    causes: (write?.roots ?? []).map(({ pipeline, step: name, startMs, kind, file = null }) => ({
      pipeline,
      step: name,
      start: startMs === OPENING_MS ? null : formatInstant(startMs),
      kind,
      file,
    })),
    text: textOf(step, write, isBehindWhole),
  };
}

export async function writesTo(
  { store, warehouse, pipeline }: Deployment,
  step: Step,
  { startMs }: Interval,
  most: number,
): Promise<TracedWrite[]> {
  const filter = {
    // Its attempts keep its earlier name until the next run.
    steps: [step.name, ...listOf(step.options.was)],
    range: { startMs, endMs: startMs + 1 },
    states: ["done", "displaced"] as const,
    most,
  };
  const attempts = await warehouse.use({ write: false }, (connection) => store.own.attempts(connection, filter));
  const isBehindWhole = [...withAncestors(pipeline, [step])].some(
    (each) => each !== step && isWhole(each) && each.sql !== undefined,
  );
  const pending = store.ledger.entry(step.id.rebuild, startMs);
  return attempts
    .filter(({ write, atMs }) => !write?.isInRebuild || atMs !== pending?.atMs)
    .map((attempt) => traced(step, attempt, isBehindWhole));
}

/** An interval's writes, each traced back to where it began. */
export async function why({ pipelines, deployments, environment }: Workspace, options: WhyOptions): Promise<WhyReport> {
  demandGiven(options, ["step"]);
  const { at, limit = 20 } = options;
  demandWhole("limit", limit, 1, 100_000);
  const [found, other] = deployments.flatMap((deployment) => {
    const { steps = [] } = selectIn(pipelines, deployment.pipeline, { step: options.step });
    return steps.map((name) => ({ deployment, step: stepNamed(deployment.pipeline, name) }));
  });
  if (found === undefined || other !== undefined)
    throw refusal(
      "bad_option",
      `"${options.step}" is more than one step.`,
      "Name one, as <step> or <pipeline>.<step>.",
    );
  const { deployment, step } = found;
  if (at === undefined && !isWhole(step))
    throw refusal(
      "bad_option",
      `"${step.name}" has intervals, so --at is needed.`,
      "Give a date or an instant inside one.",
    );
  const atMs = at === undefined ? OPENING_MS : within("--at", () => beginningMs(parseMoment(at), step.grid.zone));
  const interval = intervalHolding(step, atMs);
  if (environment !== undefined) await demandEnvironment(environment.base, environment.name);
  const warehouse = environment && (await isBorrowed(deployment, step)) ? environment.base : deployment.warehouse;
  const own = deploy(deployment.pipeline, warehouse, deployment.clock);
  await warehouse.use({ write: false }, (connection) => own.store.refresh(connection));
  const writes = await writesTo(own, step, interval, limit);
  return { pipeline: step.id.pipeline, step: step.name, ...boundsOf(interval), writes };
}

async function isBorrowed({ warehouse, store }: Deployment, { id }: Step): Promise<boolean> {
  const record = (await warehouse.use({ write: false }, (connection) => store.refresh(connection))).record(id);
  return record === undefined || record.shape.isBorrowed === true;
}
