import type { AuditedStep } from "../../accounts/counts.ts";
import { sum } from "../../collections.ts";
import { type Sample, TOLERANCE } from "../../drivers/row-difference.ts";
import type { RunEvent } from "../../engine/report/reports.ts";
import { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { stepNamed } from "../../project/graph.ts";
import { isView, isWhole, ownsTable, rowReads, type Step } from "../../project/step.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { listSome } from "../../text.ts";
import { nameOf } from "../../time/format.ts";
import { type Interval, intervalOf, startsInside } from "../../time/interval.ts";
import { audit } from "../audit/audit.ts";
import { compare, fingerprint } from "../compare.ts";
import type { Finding } from "../lint/finding.ts";
import { Lab, type Trial } from "./lab.ts";
import { SCENARIO_NAMES, type Scenario, type ScenarioName, scenarioOf } from "./scenarios.ts";
import { isBad, type ReplayResult, replay, Shrinker } from "./shrink.ts";

export interface VerifiedStep {
  readonly step: string;
  readonly ok: boolean;
  readonly lost: number;
  readonly extra: number;
  readonly changed: number;
  /** For a step with `accountsFor`: the keys that arrived in the range. */
  readonly arrived: number | null;
  /** Why an interval failed, if one did. */
  readonly error: string | null;
  readonly samples: readonly Sample[];
  /** The likely cause of a failure. */
  readonly cause: string | null;
  /** The shortest order of intervals that was found to show the failure, as `--replay` takes it. */
  readonly replay: readonly string[] | null;
}

export interface VerifiedScenario {
  readonly pipeline: string;
  readonly name: string;
  readonly ok: boolean;
  readonly steps: readonly VerifiedStep[];
}

export interface VerifyReport {
  readonly ok: boolean;
  readonly scenarios: readonly VerifiedScenario[];
  /** The rows that the range wrote in a clean rebuild. With none, nothing was compared, and that is no pass. */
  readonly rowsCompared: number;
  readonly leftOut: readonly string[];
  /** Floating-point values count as equal within this share of the larger. */
  readonly tolerance: number;
}

export interface VerifySettings {
  readonly range: Interval;
  readonly seed: number;
  readonly scenarios?: readonly ScenarioName[] | undefined;
  /** Interval starts to run, in this order, in place of the scenarios. */
  readonly replay?: readonly number[] | undefined;
  /** Whether to look for the shortest order that shows each failure. */
  readonly shrink: boolean;
  readonly findings: readonly Finding[];
  readonly signal?: AbortSignal | undefined;
  readonly onEvent?: ((event: RunEvent) => void) | undefined;
}

function likelyCause(step: Step, outcomes: ReadonlyMap<Step, ReplayResult>, findings: readonly Finding[]): string {
  const { lost, extra, changed, error } = outcomes.get(step) as ReplayResult;
  if (error !== undefined) return "An interval fails, and running it again does not help.";
  if (!step.grid.hasWindows)
    return "Its timetable gives instants, so a run has no window of its own. Use cronInterval() or daily().";
  const finding = findings.find((each) => each.step === step.name);
  if (finding !== undefined) return `${finding.rule}, at ${finding.place}: ${finding.message}`;
  const upstream = [...outcomes].find(
    ([other, outcome]) => other !== step && isBad(outcome) && step.reads.some((read) => read.from === other.id),
  );
  if (upstream !== undefined) return `It reads "${upstream[0].name}", which is already wrong.`;
  if (step.reads.some((read) => rowReads(step).includes(read) && read.sortsBy === undefined)) {
    return "It reads a whole table with ref(), so what it sees depends on which intervals have run. Use interval_rows(), with by= for late rows, or rows_as_of().";
  }
  if (step.accountsFor !== undefined && lost > 0 && extra + changed === 0) {
    return `Its SQL drops keys that arrived in "${step.accountsFor.step}": look for a filter or an inner join. A filter on when a row happened drops those that come late.`;
  }
  return "Its rows depend on something other than its inputs: the order of rows, a tie in an ORDER BY, the clock, or data from outside the pipeline.";
}

class Verification {
  private readonly lab: Lab;
  private readonly settings: VerifySettings;
  private readonly steps: readonly Step[];
  /** Steps that no scenario can say anything of. */
  private readonly unrun = new Set<Step>();

  constructor(lab: Lab, settings: VerifySettings) {
    this.lab = lab;
    this.settings = settings;
    this.steps = [...lab.pipeline.steps.values()].filter((step) => ownsTable(step) && !isView(step));
  }

  async report(): Promise<VerifyReport> {
    const { lab, settings } = this;
    try {
      const starts = await lab.prepare(settings.range);
      const [scenarios, rowsCompared] = starts.length === 0 ? [[], 0] : await this.playAll(starts);
      const leftOut =
        rowsCompared > 0
          ? lab.leftOut
          : [
              ...lab.leftOut,
              "No step wrote a row in this range, so nothing could be compared. Choose a range that has input.",
            ];
      return {
        ok: rowsCompared > 0 && lab.faults.length === 0 && scenarios.every(({ ok }) => ok),
        scenarios,
        rowsCompared,
        leftOut: [...lab.faults, ...leftOut],
        tolerance: TOLERANCE,
      };
    } finally {
      await lab.close();
    }
  }

  private async playAll(starts: readonly number[]): Promise<[VerifiedScenario[], number]> {
    const { lab, settings } = this;
    const { range, seed } = settings;
    const clean = await lab.play([], [range]);
    const entries = this.steps.flatMap((step) =>
      clean.deployment.store.ledger
        .entriesOf(step.id)
        .values()
        .filter((entry) => !isWhole(step) && startsInside(entry, range)),
    );
    const rowsCompared = sum(entries, (entry) => entry.built?.rows ?? 0);
    this.noteUnrun(clean);
    if (settings.replay !== undefined)
      return [
        [await this.describe("replay", await replay(lab, settings.replay), [], async () => settings.replay)],
        rowsCompared,
      ];

    const expected = new Map<Step, Map<number, string>>();
    for (const step of this.steps) expected.set(step, await fingerprint(clean.deployment, step));
    const scenarios = (settings.scenarios ?? SCENARIO_NAMES).map((name) => scenarioOf(name, starts, range, seed));
    const progress = {
      type: "progress" as const,
      pipeline: lab.pipeline.name,
      done: 0,
      total: sum(scenarios, ({ moves }) => moves.length),
    };
    const shrinker = new Shrinker(lab, starts);
    const results: VerifiedScenario[] = [];
    for (const scenario of scenarios) {
      const trial = await lab.play(scenario.moves, [range], () =>
        settings.onEvent?.({ ...progress, step: scenario.name, done: ++progress.done }),
      );
      const [outcomes, audited] = await this.judge(trial, clean, expected);
      await lab.discard(trial);
      const shrink = async (step: Step): Promise<readonly number[] | undefined> =>
        settings.shrink
          ? shrinker.shrink(step, orderOf(scenario, starts), outcomes.get(step)?.starts ?? [])
          : undefined;
      results.push(await this.describe(scenario.name, outcomes, audited, shrink));
    }
    return [results, rowsCompared];
  }

  private noteUnrun({ deployment }: Trial): void {
    const snapshot = new LiveSnapshot(deployment);
    for (const step of this.steps) {
      const cells = snapshot
        .planner()
        .cellsOf(step, this.settings.range)
        .filter(({ index }) => index >= 0 || isWhole(step));
      const held = cells.filter(({ entry }) => entry === undefined);
      if (held.length === cells.length) this.unrun.add(step);
      if (cells.length === 0)
        this.lab.leftOut.push(`"${step.name}" has no interval that starts in the range and is due.`);
      const reason = held[0] && (snapshot.planner().obstacleTo(step, held[0].index) ?? held[0]).reason;
      if (reason !== undefined)
        this.lab.leftOut.push(
          `"${step.name}" could not run for ${listSome(held.map(({ interval }) => nameOf(interval, step.grid.zone)))}: ${reason}.`,
        );
    }
  }

  private async judge(
    trial: Trial,
    clean: Trial,
    expected: ReadonlyMap<Step, Map<number, string>>,
  ): Promise<[Map<Step, ReplayResult>, readonly AuditedStep[]]> {
    const { range, signal } = this.settings;
    const isAccounted = this.steps.some((step) => step.accountsFor !== undefined);
    const report = isAccounted ? await audit(new LiveSnapshot(trial.deployment), range, signal) : undefined;
    const outcomes = new Map<Step, ReplayResult>();
    for (const step of this.steps) {
      const difference = await compare(trial.deployment, clean.deployment, step, expected.get(step) ?? new Map());
      const problem = report?.problems.find(
        (each) => each.step === step.name && step.accountsFor !== undefined,
      )?.message;
      const error = trial.failures.find((item) => item.step === step.name)?.error ?? problem;
      const counted = step.accountsFor && report?.steps.find((each) => each.step === step.name);
      if (counted === undefined) {
        outcomes.set(step, { ...difference, error });
        continue;
      }
      // The inputs outrank the clean rebuild, which loses rows too if the SQL does.
      const lostKeys = counted.lostSample
        .slice(0, 3)
        .map(({ key, file }): Sample => ({ kind: "lost", row: { key, file } }));
      const samples = [...lostKeys, ...difference.samples.filter(({ kind }) => kind === "changed")];
      const starts = [...counted.losses.map((loss) => intervalOf(loss).startMs), ...difference.starts];
      outcomes.set(step, {
        ...difference,
        lost: counted.lost,
        extra: counted.duplicated + counted.unexpected - counted.later,
        samples,
        starts,
        error,
      });
    }
    return [outcomes, report?.steps ?? []];
  }

  private async describe(
    name: string,
    outcomes: ReadonlyMap<Step, ReplayResult>,
    audited: readonly AuditedStep[],
    shrink: (step: Step) => Promise<readonly number[] | undefined>,
  ): Promise<VerifiedScenario> {
    const { pipeline } = this.lab;
    const finest = this.steps.filter((step) => !isWhole(step));
    const nameAt = (startMs: number): string => {
      const { grid } =
        finest.find((step) => step.grid.holding(startMs).startMs === startMs) ??
        stepNamed(pipeline, this.steps[0]?.name ?? "");
      return nameOf(grid.holding(startMs), pipeline.grid.zone);
    };
    const steps: VerifiedStep[] = [];
    for (const [step, outcome] of outcomes) {
      if (this.unrun.has(step) && !isBad(outcome)) continue;
      const { lost, extra, changed, samples, error = null } = outcome;
      const ok = !isBad(outcome);
      const arrived = (step.accountsFor && audited.find((each) => each.step === step.name)?.arrived) ?? null;
      const cause = ok ? null : likelyCause(step, outcomes, this.settings.findings);
      steps.push({
        step: step.name,
        ok,
        lost,
        extra,
        changed,
        arrived,
        error,
        samples,
        cause,
        replay: ok ? null : ((await shrink(step))?.map(nameAt) ?? null),
      });
    }
    return { pipeline: pipeline.name, name, ok: steps.every(({ ok }) => ok), steps };
  }
}

/** A scenario's intervals in the order that they really loaded. */
function orderOf({ moves }: Scenario, starts: readonly number[]): number[] {
  return moves
    .filter((move) => !move.isInputAbsent && !move.failsInMidWrite)
    .flatMap(({ range }) => starts.filter((startMs) => startMs >= range.startMs && startMs < range.endMs));
}

/** Replays a range in environments of its own under hostile orders, and compares each with a clean rebuild and with the inputs. */
export async function verify(deployment: Deployment, settings: VerifySettings): Promise<VerifyReport> {
  return new Verification(new Lab(deployment, settings.signal), settings).report();
}
