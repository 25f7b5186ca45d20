import type { Ledger } from "../../ledger/ledger.ts";
import { jsonNote, type Note } from "../../ledger/notes.ts";
import type { JobView } from "../api/shapes.ts";

/** The latest jobs that were started from the page, oldest first, as its API gives them. */
export const JOBS: Note<readonly JobView[]> = { ...jsonNote("jobs"), holdsSamples: true };

/** The last job that tried to apply changes. */
export function lastApplyIn(ledger: Ledger): JobView | undefined {
  return ledger
    .note(JOBS)
    ?.findLast(({ request, state }) => request.action === "apply-changes" && (state === "done" || state === "failed"));
}
