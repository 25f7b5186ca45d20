import { DaybookError, failure } from "../errors.ts";
import type { LoadedFiles } from "../ingest/staged-files.ts";
import type { Built } from "../ledger/records.ts";
import { compareFiles } from "../plan/inputs.ts";
import type { FoundFile, Input } from "../project/source.ts";
import type { Step } from "../project/step.ts";
import { listSome, plural } from "../text.ts";

/** To lose more than half of the rows, and more than this many, is more likely a fault at the origin. */
export const LOSS_ALWAYS_ALLOWED = 10;

/** Loading would give up rows. `preservesRows` says that nothing new came, so the interval is as good as before. */
class WouldLoseRows extends DaybookError {
  readonly preservesRows: boolean;

  constructor(step: Step, built: Built, reason: string, preservesRows: boolean) {
    super({
      code: "would_lose_rows",
      message: `It has ${plural(built.rows, "row")}, and ${reason}, so they were left as they are.`,
      hint: `Put the input back${step.origin !== undefined ? ", ask the origin again with --refetch" : ""}, or pass --allow-loss to give the rows up.`,
    });
    this.preservesRows = preservesRows;
  }
}

export function refuseLoss(step: Step, built: Built | undefined, now: LoadedFiles | undefined): void {
  if (built === undefined || built.rows === 0) return;
  const { added, changed, gone } = compareFiles(built.files ?? [], now?.files ?? []);
  // A new answer takes an extract's place, even where it is saved in a warehouse's own folder.
  if (gone.length > 0 && (step.extracts === undefined || added.length === 0)) {
    throw new WouldLoseRows(
      step,
      built,
      `${listSome(gone, 3)} ${gone.length === 1 ? "is" : "are"} gone from its input`,
      added.length + changed.length === 0,
    );
  }
  // The rows of a file that has turned out to be a copy are still there, from the other.
  const isCopied = now?.files.some(({ isCopy }) => isCopy) === true;
  if (now?.rows === 0 && !isCopied) throw new WouldLoseRows(step, built, "would now load none", false);
  // An origin may have purged its old rows, and the copy is then the only one.
  if (step.extracts !== undefined && losesMost(built.rows, now?.rows ?? built.rows))
    throw new WouldLoseRows(step, built, `would now load only ${now?.rows}`, false);
}

export function refuseGoneFiles({ gone = [] }: Partial<Input> = {}): void {
  if (gone.length === 0) return;
  throw failure(
    "would_lose_rows",
    `${listSome(gone, 3)} arrived for it too, and ${gone.length === 1 ? "is" : "are"} gone.`,
    "Put the input back, or pass --allow-loss to load the rest.",
  );
}

export function losesMost(before: number, now: number): boolean {
  return before - now > LOSS_ALWAYS_ALLOWED && now * 2 < before;
}

/** What was built, with the names that its files have now. One that grew before it was moved is known by nothing else. */
export function withNewNames(built: Built | undefined, found: readonly FoundFile[]): Built | undefined {
  const loaded = new Set(built?.files?.map(({ name }) => name));
  const names = new Map(found.filter(({ name, was }) => was && !loaded.has(name)).map(({ name, was }) => [was, name]));
  if (built === undefined || names.size === 0) return built;
  return { ...built, files: built.files?.map((file) => ({ ...file, name: names.get(file.name) ?? file.name })) };
}
