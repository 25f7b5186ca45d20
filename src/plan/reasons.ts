import type { Built, Cause } from "../ledger/records.ts";
import { StepId } from "../ledger/step-id.ts";
import { stepWithId } from "../project/graph.ts";
import type { Input } from "../project/source.ts";
import { awaitsFiles, type Pipeline, rowReads, type Step } from "../project/step.ts";
import { writtenName } from "../reads/registry.ts";
import { INTERVAL_COLUMN } from "../sql/text.ts";
import { formatCount, listSome, plural } from "../text.ts";
import { shortNameOf } from "../time/format.ts";
import { FOREVER_MS } from "../time/interval.ts";
import type { FileChanges } from "./inputs.ts";

/** Whether a step's interval is simply that interval's file, passed along. */
function mirrorsFiles(pipeline: Pipeline, step: Step): boolean {
  if (awaitsFiles(step)) return true;
  const [read, ...others] = rowReads(step);
  if (read?.sortsBy !== INTERVAL_COLUMN || read.lookback !== undefined || others.length > 0) return false;
  const upstream = stepWithId(pipeline, read.from);
  return upstream.grid === step.grid && mirrorsFiles(pipeline, upstream);
}

function explainCause(pipeline: Pipeline, cause: Cause): string {
  const upstream = pipeline.graph.get(StepId.of(cause.pipeline ?? pipeline.name, cause.step));
  const name = writtenName(cause);
  const when = shortNameOf(cause, (upstream ?? pipeline).grid.zone);
  if (cause.kind === "rebuilt") return `"${name}" was rebuilt`;
  if (cause.kind === "columns") return `the columns of "${name}" changed`;
  if (cause.kind === "reopened") return "its seal was taken off or replaced";
  if (cause.kind === "personal") return "its `personal` or `blank` changed";
  if (cause.kind === "checks") return "it has a new check";
  if (cause.kind === "unfollowed") return `changes to "${name}" were not followed until now`;
  if (cause.kind === "ran") return `"${name}" ran again for ${when}`;
  if (cause.kind === "late") {
    const place =
      upstream !== undefined && mirrorsFiles(pipeline, upstream) ? `the file of ${when}` : `"${name}" for ${when}`;
    return `${plural(cause.added, "row")} arrived late, in ${place}`;
  }
  const counts = cause.isRough ? "" : ` (${formatCount(cause.added)} added, ${formatCount(cause.removed)} removed)`;
  return `rows that it reads changed in "${name}"${cause.endMs === FOREVER_MS ? "" : ` for ${when}`}${counts}`;
}

export function explainCauses(pipeline: Pipeline, causes: readonly Cause[]): string {
  const shown = causes.slice(0, 3).map((cause) => explainCause(pipeline, cause));
  return shown.join("; ") + (causes.length > shown.length ? "; and more" : "");
}

export function explainFileChanges({ added, changed, gone }: FileChanges): string {
  const parts: [string[], string][] = [
    [changed, "changed"],
    [added, "appeared"],
    [gone, "went"],
  ];
  return parts
    .filter(([names]) => names.length > 0)
    .map(([names, verb]) => `${names.length === 1 ? "the file" : "the files"} ${listSome(names, 3)} ${verb}`)
    .join("; ");
}

export function explainAbsence(input: Input): string {
  if (input.absence !== undefined) return input.absence;
  if (input.absentFolder !== undefined) return `the folder ${input.absentFolder} is not there`;
  if (input.gone?.length)
    return `${listSome(input.gone, 3)} arrived for it, and ${input.gone.length === 1 ? "is" : "are"} gone`;
  return input.absentMarker === undefined
    ? `no file matches ${input.sought}`
    : `the marker ${input.absentMarker} does not exist`;
}

/** How the reason of a stale table with `per` begins. */
export function explainValuesDue({ per }: Step, { valuesDue }: Built): string {
  if (per === undefined) return "";
  return `${valuesDue === undefined ? "every value is" : plural(valuesDue, "value is", "values are")} due, as `;
}

/** The reason of a table in plain SQL, after what is due in it. Only a query can tell that. */
export function withDue(due: string | undefined, reason: string): string {
  return due === undefined ? reason : `${due}${due.includes(", ") ? ":" : ", as"} ${reason}`;
}
