import type { Ledger } from "../../ledger/ledger.ts";
import { jsonNote, type Note } from "../../ledger/notes.ts";
import type { JobView } from "../api/shapes.ts";

/** The latest jobs that were started from the page, oldest first, as its API gives them. */
export const JOBS: Note<readonly JobView[]> = { ...jsonNote("jobs"), holdsSamples: true };

/** The last job that tried to apply a step's changes. */
export function lastApplyOf(ledger: Ledger, name: string): JobView | undefined {
  const reaches = ({ request: { action, step = name }, state }: JobView): boolean =>
    action === "apply-changes" && step === name && (state === "done" || state === "failed");
  return ledger.note(JOBS)?.findLast(reaches);
}
