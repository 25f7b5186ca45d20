// How a step, a day or an interval looks. The server says what its problems are, and no view works that out for itself.
import type { JSX } from "preact";
import type { ProblemKind } from "../src/engine/report/problems.ts";
import type { ProblemView, Standing, StepSummary } from "../src/server/api/shapes.ts";
import { type Ask, titleOf } from "./action.tsx";
import { count, inPageWords, Name, SIGNS } from "./parts.tsx";
import { hrefOf, type Route } from "./route.ts";
import { useTimes } from "./times.ts";

const LABELS: Record<ProblemKind, string> = {
  failed: "failed",
  missing: "missing",
  blocked: "blocked",
  lost: "rows lost",
  check: "check fails",
  damaged: "table damaged",
  rebuild: "rebuild waits",
  upkeep: "upkeep failed",
  edit: "edit failed",
  partial: "incomplete",
  refetch: "refetch failed",
  rejected: "all rejected",
  drift: "would differ",
};

export interface Look {
  /** Its class. */
  readonly tone: string;
  readonly sign: string;
  readonly label: string;
}

function lookOfProblem({ kind, isWarning }: ProblemView): Look {
  if (kind === "failed" || kind === "missing" || kind === "blocked")
    return { tone: kind, sign: SIGNS[kind], label: kind };
  return {
    tone: isWarning ? "warn" : "failed",
    sign: "!",
    label: isWarning && kind === "check" ? "check warns" : LABELS[kind],
  };
}

export function lookOf({ state, problems: [problem], rejected = 0, isSealed }: Standing): Look {
  if (problem !== undefined) return lookOfProblem(problem);
  if (state === "done" && rejected > 0)
    return { tone: "warn", sign: "✓!", label: `done, with ${count(rejected, "rejected row")}` };
  if (state === "done" && isSealed) return { tone: "done sealed", sign: "▣", label: "sealed" };
  return { tone: state, sign: SIGNS[state], label: state };
}

export function LookBadge({ look, lead = "" }: { look: Look; lead?: string }): JSX.Element {
  return (
    <span class={`badge ${look.tone}`}>
      <span aria-hidden="true">{look.sign}</span> {lead + look.label}
    </span>
  );
}

export interface StepProblem {
  readonly pipeline: string;
  readonly step: StepSummary;
  readonly problem: ProblemView;
}

/** Causes come before what they block, and warnings last. */
export function problemsAmong(steps: readonly { pipeline: string; step: StepSummary }[]): StepProblem[] {
  const rankOf = ({ problem }: StepProblem): number => (problem.isWarning ? 2 : Number(problem.kind === "blocked"));
  return steps
    .flatMap(({ pipeline, step }) => step.problems.map((problem) => ({ pipeline, step, problem })))
    .sort((a, b) => rankOf(a) - rankOf(b));
}

interface LinkProps extends StepProblem {
  /** The view in which its interval opens. */
  readonly base: Route;
  readonly showsStep?: boolean;
}

/** A problem with its reason, as a link to where it can be dealt with. */
export function ProblemLink({ pipeline, step, problem, base, showsStep = true }: LinkProps): JSX.Element {
  const { start, count: amount, reason, kind } = problem;
  const times = useTimes();
  const place = { pipeline, step: step.name };
  const isPlaced = start !== null && kind !== "check" && kind !== "rebuild";
  const isState = kind === "failed" || kind === "missing" || kind === "blocked";
  return (
    <a
      class="problem"
      href={hrefOf(isPlaced ? { ...base, ...place, day: undefined, start } : { view: "step", ...place })}
    >
      <LookBadge look={lookOfProblem(problem)} lead={isState ? `${count(amount)} ` : ""} />{" "}
      {showsStep && (
        <b>
          <Name>{step.name}</Name>{" "}
        </b>
      )}
      {amount > 1 && (isState ? "the newest is " : `${count(amount, "interval")}, the newest is `)}
      {start !== null && !step.isWhole && `${times.interval(step, start)} `}
      <span class="quiet">{inPageWords(reason)}</span>
    </a>
  );
}

const MOST_LISTED = 8;

export function ProblemList({
  problems,
  base,
  ask,
  showsStep = true,
}: {
  problems: readonly StepProblem[];
  base: Route;
  ask: Ask;
  showsStep?: boolean;
}): JSX.Element {
  return (
    <ul class="problems">
      {problems.slice(0, MOST_LISTED).map((each) => {
        const { action, kind, check } = each.problem;
        return (
          <li key={`${each.pipeline} ${each.step.name} ${kind} ${check}`}>
            <ProblemLink {...each} base={base} showsStep={showsStep} />
            {action && (
              <button type="button" onClick={(): void => ask(each.pipeline, action)}>
                {titleOf(action)}
              </button>
            )}
          </li>
        );
      })}
      {problems.length > MOST_LISTED && (
        <li>
          <a class="link" href={hrefOf({ view: "matrix", only: "problems" })}>
            And {count(problems.length - MOST_LISTED)} more
          </a>
        </li>
      )}
    </ul>
  );
}
