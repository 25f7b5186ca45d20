import { groupBy } from "../../../collections.ts";
import type { Alert } from "../../../project/options.ts";
import { intervalHolding, type Pipeline, type Step } from "../../../project/step.ts";
import { clip, listSome, plural } from "../../../text.ts";
import { nameOf } from "../../../time/format.ts";
import { ALL_TIME, boundsOf, type Interval } from "../../../time/interval.ts";

const MOST_LISTED = 20;
const MOST_REASONS = 4;
const OTHER_REASONS = "the page has the details";

export interface Trouble {
  /** A step's name, or in brackets what has the problem if it is no step. */
  readonly step: string;
  readonly startMs: number;
  readonly kind: Alert["intervals"][number]["trouble"];
  /** The name of the check, if it is one. */
  readonly check?: string | undefined;
  readonly isWarning?: boolean | undefined;
  readonly reason: string;
}

/** Trouble with something that is not a step, such as "the warehouse". */
export function troubleWith(what: string, reason: string): Trouble {
  return { step: `(${what})`, startMs: ALL_TIME.startMs, kind: "failed", reason };
}

function locate(pipeline: Pipeline, { step: name, startMs, kind, check }: Trouble): [Step | undefined, Interval] {
  const own = pipeline.steps.get(name);
  const isOfRows = own?.checks.some((each) => each.name === check && each.scope !== "table");
  if (own !== undefined && kind === "check" && !isOfRows && startMs === ALL_TIME.startMs) return [own, ALL_TIME];
  // Lost rows are placed by the source's interval that they arrived in.
  const step = kind === "lost" ? (pipeline.steps.get(own?.accountsFor?.step ?? "") ?? own) : own;
  return [step, step === undefined ? ALL_TIME : intervalHolding(step, startMs)];
}

/** The last group takes all the other reasons, so that one step cannot crowd out the rest. */
function byReason(troubles: readonly Trouble[]): Trouble[][] {
  // Reasons that differ only in a date, as a file's name does, are one.
  const groups = [
    ...groupBy(troubles, ({ reason }) => reason.replace(/\d{4}[-/]?\d\d[-/]?\d\d[\d:T/_-]*/g, "")).values(),
  ];
  if (groups.length <= MOST_REASONS) return groups;
  const others = groups
    .slice(MOST_REASONS - 1)
    .flat()
    .map((each) => ({ ...each, reason: OTHER_REASONS }));
  return [...groups.slice(0, MOST_REASONS - 1), others];
}

export function alertFor(pipeline: Pipeline, kind: Alert["kind"], troubles: readonly Trouble[]): Alert {
  const words =
    kind === "trouble"
      ? {
          failed: "failed",
          missing: "has no input",
          lost: "lost rows",
          check: "does not pass a check",
          slow: "is taking long",
        }
      : {
          failed: "no longer fails",
          missing: "is no longer missing",
          lost: "no longer lacks rows",
          check: "no longer fails a check",
          slow: "has ended",
        };
  const whatOf = ({ step, kind: trouble, isWarning }: Trouble): string =>
    `${step} ${isWarning && kind === "trouble" ? (trouble === "check" ? "has a check that warns" : "has a warning") : words[trouble]}`;
  const alike = [...groupBy(troubles, whatOf).values()].flatMap(byReason);
  const all = alike.map((own) => {
    const first = own[0] as Trouble;
    const { step, reason } = first;
    if (step.startsWith("("))
      return `• ${step.slice(1, -1)} ${kind === "trouble" ? `is not working: ${clip(reason, 300)}` : "works again"}`;
    if (!pipeline.steps.has(step)) return `• ${step} has left the pipeline`;
    const names = own.map((each) =>
      nameOf(locate(pipeline, each)[1], (locate(pipeline, each)[0] ?? pipeline).grid.zone),
    );
    const each = first.kind === "lost" && own.length > 1 && reason !== OTHER_REASONS ? "in each, " : "";
    return `• ${whatOf(first)} for ${listSome(names, 3)}${reason && `: ${each}${clip(reason, 300)}`}`;
  });
  const lines = [...new Set(all)];
  const rest = lines.length > MOST_LISTED ? [`• and ${lines.length - MOST_LISTED} more`] : [];
  const noun = troubles.every(({ step }) => step.startsWith("(")) ? "part" : "interval";
  const heading = `Daybook, ${pipeline.name}: ${plural(troubles.length, noun)} ${kind === "trouble" ? "with problems" : "recovered"}`;
  // In Slack these three would let an error's text make links, or call a whole channel.
  const text = [heading, ...lines.slice(0, MOST_LISTED), ...rest]
    .join("\n")
    .replaceAll("&", "&amp;")
    .replaceAll("<", "&lt;")
    .replaceAll(">", "&gt;");
  const intervals = troubles.slice(0, MOST_LISTED).map((each) => ({
    step: each.step,
    ...boundsOf(locate(pipeline, each)[1]),
    trouble: each.kind,
    reason: each.reason,
  }));
  return { text, pipeline: pipeline.name, kind, count: troubles.length, intervals };
}
