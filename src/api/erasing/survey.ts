// What an erasure would do, before anything is recorded.

import { sum } from "../../collections.ts";
import { filesHolding } from "../../engine/lifecycle/erase-files.ts";
import { nameSome } from "../../engine/lifecycle/seal.ts";
import type { LiveSnapshot } from "../../engine/snapshot/snapshot.ts";
import { refusal, withinAsync } from "../../errors.ts";
import { type Erasure, identifiersOf } from "../../ingest/erasure.ts";
import type { Ledger } from "../../ledger/ledger.ts";
import { type Identifier, newSalt, writeHashes } from "../../lifecycle/erased-list.ts";
import { deliveredRows, demandBlankable, ErasedRows } from "../../lifecycle/erased-rows.ts";
import { declaredColumnsOf } from "../../plan/edits.ts";
import type { Cell } from "../../plan/planner.ts";
import { hasInput, type Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { losesMost } from "../../sources/loss.ts";
import { quoteName } from "../../sql/text.ts";
import { rowsByInterval } from "../../tables/checksums.ts";
import { countOf } from "../../tables/queries.ts";
import { storedOf } from "../../tables/stored.ts";
import { formatCount, plural } from "../../text.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import type { EraseOptions } from "./identifiers.ts";

export interface ErasedStep {
  readonly pipeline: string;
  readonly step: string;
  /** Rows of its table, its history and its rejects. */
  readonly removed: number;
  readonly blanked: number;
}

export interface Survey {
  readonly steps: ErasedStep[];
  /** The user's own files that hold the people. */
  readonly files: string[];
}

/** A file's 00042 is loaded as 42, which is all that a row then has to be told by. */
function refuseRespelt(kind: string, people: readonly Identifier[]): void {
  const values = new Set(people.flatMap((each) => (each.kind === kind ? each.value : [])));
  const plain = (value: string): string => value.replace(/^\+?0*(\d+)(\.0+)?$/, "$1");
  if ([...values].some((value) => !values.has(plain(value))))
    throw refusal(
      "bad_option",
      `Its "${kind}" is a number, so a value with leading zeros, a plus or a decimal point would match nothing.`,
      "Write it plainly, as 42. If another step has it as text, give both.",
    );
}

/** Gives the starts of the intervals that have their rows too. */
async function surveyTable(
  connection: Connection,
  ledger: Ledger,
  step: Step,
  erasure: Erasure,
  people: readonly Identifier[],
  allowLoss: boolean,
): Promise<[ErasedStep, Set<number>]> {
  const stored = storedOf(connection, ledger, step.id);
  const columns = stored?.columns ?? declaredColumnsOf(step);
  const place = { pipeline: step.pipeline.name, step: step.name };
  if (columns !== undefined && step.reading !== undefined) {
    // Files are held against the list by the engine that reads them, which may not be the warehouse's.
    const { duck } = await connection.files.reader();
    const nulls = columns.map(
      ({ name, type }) => `cast(null as ${/^[A-Z]/.test(type) ? type : "varchar"}) as ${quoteName(name)}`,
    );
    const from = `(select ${nulls.join(", ")})`;
    for (const { kind, isNumber } of await identifiersOf(erasure, {
      describe: (select) => duck.describe(select),
      from,
    }))
      if (isNumber) refuseRespelt(kind, people);
  }
  if (stored === undefined) return [{ ...place, removed: 0, blanked: 0 }, new Set()];
  demandBlankable(erasure, stored.columns, stored.shape.foundKey);
  await connection.setZone(step.grid.zone.name);
  const [theirs, rows] = [await ErasedRows.of(connection, erasure), deliveredRows(connection, step, stored)];
  const counts = await theirs.count(rows);
  const rejected = ledger.record(step.id)?.hasRejects
    ? await rowsByInterval(connection, await theirs.rejectsOf(stored), "_daybook_theirs")
    : new Map<number, number>();
  const [removed, blanked] = [
    sum(counts.values(), ({ erased = 0 }) => erased),
    sum(counts.values(), (each) => each.blanked ?? 0),
  ];
  const total = await countOf(connection, `select 1 from ${rows.relation} r`);
  if (!allowLoss && losesMost(total, total - removed - blanked))
    throw refusal(
      "would_lose_rows",
      `That matches ${formatCount(removed + blanked)} of its ${plural(total, "row")}, so nothing was erased.`,
      "Check the values, and its `personal`. If they really are all to go, pass --allow-loss.",
    );
  return [
    { ...place, removed: removed + sum(rejected.values(), (count) => count), blanked },
    new Set([...counts.keys(), ...rejected.keys()]),
  ];
}

export function survey(
  snapshots: readonly LiveSnapshot[],
  people: readonly Identifier[],
  { allowLoss = false, signal }: EraseOptions,
): Promise<Survey> {
  return Scratch.during(async (scratch) => {
    const [path, salt] = [scratch.path(), newSalt()];
    writeHashes(path, salt, people);
    const kinds = new Set(people.map(({ kind }) => kind));
    const found: Survey = { steps: [], files: [] };
    for (const snapshot of snapshots)
      for (const step of snapshot.pipeline.steps.values()) {
        const identifiers = step.personal?.identifiers.filter(({ kind }) => kinds.has(kind)) ?? [];
        if (step.personal === undefined || identifiers.length === 0) continue;
        const erasure = { ...step.personal, identifiers, number: 0, salt, path };
        const [counts, starts] = await withinAsync(`Step "${step.name}"`, () =>
          snapshot.deployment.warehouse.use({ write: false, signal }, (connection) =>
            surveyTable(connection, snapshot.ledger, step, erasure, people, allowLoss),
          ),
        );
        found.steps.push(counts);
        if (!hasInput(step) || step.origin !== undefined) continue;
        await snapshot.finder.listAll(undefined, [step]);
        const mayHold = ({ interval, state, entry }: Cell): boolean =>
          starts.has(interval.startMs) ||
          state !== "done" ||
          (entry?.built?.erased ?? entry?.built?.blanked) !== undefined;
        const holding = await filesHolding(
          snapshot,
          step,
          erasure,
          snapshot.planner().cellsOf(step).filter(mayHold),
          signal,
        );
        // A saved delivery's name has a number that the user's file lacks.
        const names = holding.map(
          ({ file: { name, extract }, isUnread }) =>
            (extract ? name.replace(/#\d+(?=\.|$)/, "") : name) + (isUnread ? ", which could not be read" : ""),
        );
        found.files.push(...new Set(names));
        const expired = snapshot
          .planner()
          .openCellsOf(step)
          .filter(({ state }) => state === "expired");
        if (expired.length > 0)
          found.files.push(
            `any files of "${step.name}" for ${nameSome(
              step,
              expired.map(({ interval }) => interval),
            )}, which have expired and were not read`,
          );
      }
    return found;
  });
}
