import { groupBy } from "../../collections.ts";
import { within } from "../../errors.ts";
import { inputFormatOfName } from "../../ingest/endings.ts";
import { describePattern, patternFor } from "../../ingest/locations.ts";
import type { Prepared } from "../../ingest/prepare.ts";
import type { Planner } from "../../plan/planner.ts";
import { needsFetch } from "../../plan/request.ts";
import type { Selection } from "../../plan/selection.ts";
import { type FileReading, intervalHolding, isWhole, type Step, templateContext } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { PathOwners } from "../../sources/listing.ts";
import { refuseRebuildLosing } from "../../tables/attachments.ts";
import { refuseOtherZoneRules } from "../../tables/zones.ts";
import { OPENING } from "../../time/grid.ts";
import type { Interval } from "../../time/interval.ts";
import { columnsOfRebuild } from "../snapshot/inspect.ts";
import type { LiveSnapshot } from "../snapshot/snapshot.ts";

async function demandColumns(snapshot: LiveSnapshot, step: Step, reading: FileReading): Promise<void> {
  const files = [...(snapshot.inputs.get(step.id) ?? [])].flatMap(([startMs, input]) =>
    input.files.map((file) => ({ ...file, startMs })),
  );
  const texts = files.filter(
    (file) =>
      !(file.hash !== undefined && inputFormatOfName(file.name) === "zip") &&
      (reading.format ?? inputFormatOfName(file.name) ?? "parquet") !== "parquet",
  );
  if (texts.length === 0) return;
  const { columnsNeeded, someOf } = await import("../../ingest/guess/propose.ts");
  const { prepare } = await import("../../ingest/prepare.ts");
  await Scratch.during(async (scratch) => {
    const work = { reading, scratch, silence: step.options.silence };
    const parts: Prepared[] = [];
    for (const file of someOf(texts)) {
      const sheet = step.sheetAt?.(intervalHolding(step, file.startMs)) ?? reading.sheet;
      parts.push(...(await prepare(file, { ...work, reading: { ...reading, sheet } })).parts);
    }
    // An archive may turn out to hold only Parquet.
    if (parts.some(({ kind }) => kind !== "parquet")) throw await columnsNeeded(step.name, parts, work);
  });
}

/** Renders for real what will need the environment, so that an unset variable stops the command before it writes. */
function demandEnvironment(snapshot: LiveSnapshot, selection: Selection, planner: Planner, step: Step): void {
  const { sql, address, request, defining = [], access = [] } = step.templates;
  const templates = [sql, address, request, ...defining, ...access].filter((template) =>
    template?.scan.names.has("env_var"),
  );
  if (templates.length === 0) return;
  // An extract needs no secret to be loaded again.
  if (
    !selection
      .cellsOf(planner, step)
      .some((cell) => step.origin === undefined || needsFetch(cell, selection.request, snapshot))
  )
    return;
  const first = { ...templateContext(step, step.grid.at(0)), relation: (): string => "t" };
  for (const template of templates) within(`Step "${step.name}"`, () => template?.render(first));
}

/** Two intervals of an export must not overwrite each other's file. */
function refuseSharedExports(selection: Selection, planner: Planner, step: Step): void {
  const cells = step.output === "file" ? selection.cellsOf(planner, step) : [];
  if (cells.length === 0) return;
  const owners = new PathOwners(step, planner.snapshot.ledger.entriesOf(planner.idOf(step)));
  for (const { interval } of cells) {
    const pattern = patternFor(step, interval);
    if (pattern !== undefined) owners.claim(describePattern(pattern), interval);
  }
}

/** A rebuild that would cost something that a user put on the table is refused before its work. */
async function refuseHarmfulRebuild(snapshot: LiveSnapshot, step: Step, asked: readonly string[]): Promise<void> {
  const { ledger, pipeline, deployment } = snapshot;
  const record = ledger.records.get(step.id);
  if (record === undefined || !(snapshot.rebuilds.has(step.id) || asked.includes(step.name))) return;
  await deployment.warehouse.use({ write: false }, async (connection) =>
    refuseRebuildLosing(connection, step, record, await columnsOfRebuild(connection, pipeline, ledger, step)),
  );
}

async function compareZones(
  { deployment: { warehouse } }: LiveSnapshot,
  selection: Selection,
  planner: Planner,
  steps: readonly Step[],
): Promise<void> {
  // Files are read by the rules that Daybook goes by, so only SQL in the warehouse can differ.
  const zoned = steps.filter(
    (step) => step.grid.zone.name !== "UTC" && step.sql !== undefined && step.origin === undefined,
  );
  for (const [zone, own] of groupBy(zoned, (step) => step.grid.zone)) {
    const due = (step: Step): Interval[] => [step.grid.at(0), step.grid.at(Math.max(0, planner.dueCount(step) - 1))];
    const intervals = own.flatMap((step) =>
      selection
        .cellsOf(planner, step)
        .flatMap(({ interval, index }) => (isWhole(step) ? due(step) : index === OPENING ? step.grid.at(0) : interval)),
    );
    if (intervals.length === 0) continue;
    const range = intervals.reduce((all, each) => ({
      startMs: Math.min(all.startMs, each.startMs),
      endMs: Math.max(all.endMs, each.endMs),
    }));
    await warehouse.use({ write: false }, (connection) =>
      refuseOtherZoneRules(connection, warehouse.label, zone, range),
    );
  }
}

/** Refuses a wrong call or a wrong pipeline while nothing has been written. */
export async function preflight(
  snapshot: LiveSnapshot,
  selection: Selection,
  steps: readonly Step[],
  rebuild: readonly string[] = [],
): Promise<void> {
  for (const step of steps) await snapshot.finder.listSelected(selection, step);
  const planner = snapshot.planner();
  for (const step of steps) {
    if (step.reading !== undefined && step.reading.columns === undefined)
      await demandColumns(snapshot, step, step.reading);
    refuseSharedExports(selection, planner, step);
    demandEnvironment(snapshot, selection, planner, step);
    await refuseHarmfulRebuild(snapshot, step, rebuild);
  }
  await compareZones(snapshot, selection, planner, steps);
}
