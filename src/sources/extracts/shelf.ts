// A step's extracts, each with the request that it answers. One file records the request that the step first made, and only
// an extract that answers another has a record of its own.

import { existsSync, readdirSync, rmSync } from "node:fs";
import { copyFile } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import { inParallel } from "../../collections.ts";
import { present } from "../../errors.ts";
import { inputFormatOfName } from "../../ingest/endings.ts";
import type { FilePattern } from "../../ingest/locations.ts";
import {
  describePattern,
  extractNameOf,
  hiddenOver,
  hiddenRecordOf,
  locationOf,
  patternFor,
  patternOfPath,
} from "../../ingest/locations.ts";
import { isRemote, storeOf } from "../../ingest/stores/choose.ts";
import { createDocument, readDocument, writeDocument } from "../../ingest/stores/documents.ts";
import { statFile } from "../../ingest/stores/local.ts";
import type { Entry } from "../../ledger/records.ts";
import type { StepEntries } from "../../ledger/step-entries.ts";
import type { Basis, Input } from "../../project/source.ts";
import type { Step } from "../../project/step.ts";
import { OPENING } from "../../time/grid.ts";
import type { Interval } from "../../time/interval.ts";
import { isOpening, OPENING_MS } from "../../time/interval.ts";
import { LOOKS_AT_ONCE, listInputs, withHash, withLocalCopy } from "../listing.ts";
import { hasAccess, hasOwnersAccess, hasSameCode, ownAccessOf } from "../owners/access.ts";
import { copyInto, sandboxOf } from "../owners/folders.ts";
import { Ownership } from "../owners/ownership.ts";
import type { Question, RequestRecord } from "../owners/requests.ts";
import { DISOWNED, isOwnAnswer, NO_REQUEST, requestMatcher, requestOf, timetableOf } from "../owners/requests.ts";
import type { Look } from "../source.ts";

function recordBeside(location: string): string {
  return location.replace(/[^/]*$/, ".$&.request");
}

export interface Disowned {
  readonly location: string;
  /** The record that says so. */
  readonly record: string;
}

export class Shelf {
  private readonly step: Step;
  private readonly question: Question;

  constructor(step: Step, question: Question) {
    this.step = step;
    this.question = question;
  }

  /** Where an interval's extract is: the owner's, or that in a warehouse's own folder. */
  placeOf(interval: Interval, sandbox?: string): FilePattern {
    const { step } = this;
    const shared = present(patternFor(step, interval), "the extract's path");
    if (sandbox === undefined) return shared;
    const name = extractNameOf(step, interval) + (/\.gz$/i.test(shared.glob) ? ".gz" : "");
    return patternOfPath(step.pipeline.dir, join(sandbox, name));
  }

  /** For the owner, before a run. A place with no record is new, as after an edit of `saveAs`, and is given the extracts that are loaded. */
  async settle(entries: StepEntries): Promise<void> {
    if ((await readDocument(this.firstRequestAt)) !== undefined) return;
    for (const entry of entries.values()) await this.bringAlong(entry);
    await this.recordFirstRequest();
  }

  private async bringAlong(entry: Entry): Promise<void> {
    const { step } = this;
    const name = entry.built?.files?.[0]?.name;
    if (name === undefined || !(isOpening(entry) || step.grid.has(entry))) return;
    const [from, to] = [isRemote(name) ? name : resolve(step.pipeline.dir, name), locationOf(this.placeOf(entry))];
    const stat = await (await storeOf(from)).stat(from);
    if (stat === undefined || (await (await storeOf(to)).stat(to)) !== undefined) return;
    if (inputFormatOfName(from) !== inputFormatOfName(to)) return;
    for (const record of [recordBeside(from), join(dirname(from), ".request"), ...hiddenOver(from, "request")]) {
      const request = await readDocument<RequestRecord>(record);
      if (request === undefined) continue;
      // Only what was saved in a warehouse's own folder says how it got in.
      const isOthers = request.access !== undefined && !hasAccess(step, request.access);
      await writeDocument(recordBeside(to), isOthers ? DISOWNED : { ...request, timetable: timetableOf(step) });
      break;
    }
    await withLocalCopy(stat, (path) => copyInto(to, path));
  }

  /** Extracts that an earlier release saved are taken to answer what the step asks now. */
  private async recordFirstRequest(): Promise<void> {
    if ((await readDocument(this.firstRequestAt)) === undefined)
      await createDocument(this.firstRequestAt, requestOf(this.step, this.question));
  }

  /** Has `write` make an extract, and give the request that it answers. At no moment does one pass for another's answer. */
  async put(place: FilePattern, isShared: boolean, write: (path: string) => Promise<RequestRecord>): Promise<void> {
    const location = locationOf(place);
    const store = await storeOf(location);
    const owed = await store.publish(location, async (path) => {
      const request = { ...(await write(path)), access: isShared ? undefined : ownAccessOf(this.step) };
      if (isShared) await this.recordFirstRequest();
      const before =
        (await readDocument(recordBeside(location))) ??
        (isShared ? await readDocument(this.firstRequestAt) : undefined);
      if (JSON.stringify(before) === JSON.stringify(request)) return undefined;
      const isReplacing = (await store.stat(location)) !== undefined;
      await writeDocument(recordBeside(location), isReplacing ? NO_REQUEST : request);
      return isReplacing ? request : undefined;
    });
    if (owed !== undefined) await writeDocument(recordBeside(location), owed);
  }

  /** Records that the extract at a place rests on other rows now, and still stands. */
  async rebase(place: FilePattern, basis: Basis | undefined): Promise<void> {
    const at = recordBeside(locationOf(place));
    const request = await readDocument<RequestRecord>(at);
    if (request !== undefined) await writeDocument(at, { ...request, basis });
  }

  async remove(intervals: readonly Interval[]): Promise<void> {
    await inParallel(intervals, LOOKS_AT_ONCE, async (interval) => {
      const location = locationOf(this.placeOf(interval));
      for (const each of [location, recordBeside(location)]) await (await storeOf(location)).remove(each);
    });
  }

  /** The extracts of an interval whose answers a warehouse may use, its own folder's first. */
  async usableAt(interval: Interval, sandbox: string | undefined): Promise<string[]> {
    const isForeign = sandbox !== undefined && !(await hasOwnersAccess(this.step));
    const found: string[] = [];
    for (const folder of sandbox === undefined || isForeign ? [sandbox] : [sandbox, undefined]) {
      const place = this.placeOf(interval, folder);
      const stat = await (await storeOf(place.glob)).stat(locationOf(place));
      if (stat !== undefined && (await this.disownedAt(place)) === undefined) found.push(stat.location);
    }
    return found;
  }

  /** The extract at a place, if a former owner fetched it otherwise. */
  async disownedAt(place: FilePattern): Promise<Disowned | undefined> {
    const location = locationOf(place);
    const isDisowned = (await readDocument<RequestRecord>(recordBeside(location)))?.hash === DISOWNED.hash;
    return isDisowned && (await (await storeOf(location)).stat(location))
      ? { location, record: recordBeside(location) }
      : undefined;
  }

  async list(intervals: readonly Interval[], look: Look): Promise<Map<number, Input>> {
    const { step } = this;
    const inputs = await listInputs(step, intervals, look);
    const { standing } = await Ownership.of(step, look.warehouse);
    const sandbox = await sandboxOf(step, look.warehouse);
    const hasSandbox = standing !== "owner" && existsSync(sandbox);
    const first = await readDocument<RequestRecord>(this.firstRequestAt);
    const isCurrent = requestMatcher(step, this.question);
    const isForeign = standing === "other" && !(await hasOwnersAccess(step));
    await inParallel(intervals, LOOKS_AT_ONCE, async (interval) => {
      const { startMs } = interval;
      if (isOpening(interval) && !step.hasHistory) return void inputs.set(startMs, { sought: "`history`", files: [] });
      const place = hasSandbox ? this.placeOf(interval, sandbox) : undefined;
      const own = place && statFile(locationOf(place));
      const listed = own
        ? {
            sought: describePattern(place),
            files: [await withHash(own, describePattern(place), look.entries.get(startMs))],
          }
        : present(inputs.get(startMs), "the interval's input");
      const [file] = listed.files;
      const request = file && ((await readDocument<RequestRecord>(recordBeside(file.location))) ?? first);
      const { basis, mayShrink } = request ?? {};
      const isReplayed = !look.mayRecord || undefined;
      const input: Input = step.origin?.follows ? { ...listed, basis, mayShrink, isReplayed } : listed;
      const isOthers = (!own && standing === "other") || request?.hash === DISOWNED.hash;
      const isUsable = own ? hasSameCode(step, request?.access) : !isForeign;
      const isAnswer = file === undefined || (isUsable && (request === undefined || isCurrent(request)));
      const hasOtherBounds = !own && request?.timetable !== undefined && request.timetable !== timetableOf(step);
      if (!isAnswer || (hasOtherBounds && isOthers))
        inputs.set(startMs, { ...input, files: isOthers ? [] : input.files, answersOther: true });
      else inputs.set(startMs, hasOtherBounds ? { ...input, savedUnder: request.timetable } : input);
    });
    return inputs;
  }

  /** Extracts that answer what this warehouse would not ask are asked for again, but for those that it has loaded. */
  async disownOthers(entries: StepEntries): Promise<void> {
    const { step } = this;
    const isForeign = !(await hasOwnersAccess(step));
    const first = await readDocument<RequestRecord>(this.firstRequestAt);
    const isCurrent = requestMatcher(step, this.question);
    for (
      let index = step.grid.overlapping({ startMs: OPENING_MS, endMs: Date.now() })[1];
      index >= (step.hasHistory ? OPENING : 0);
      index--
    ) {
      const interval = step.grid.at(index);
      const place = this.placeOf(interval);
      const location = locationOf(place);
      const stat = await (await storeOf(location)).stat(location);
      if (stat === undefined) continue;
      const request = (await readDocument<RequestRecord>(recordBeside(location))) ?? first;
      const isAnswer = !isForeign && (request === undefined || isCurrent(request));
      if (isAnswer) continue;
      const entry = entries.get(interval.startMs);
      const { hash } = await withHash(stat, describePattern(place), entry);
      if (hash !== undefined && hash === entry?.built?.files?.[0]?.hash) continue;
      await writeDocument(recordBeside(location), DISOWNED);
    }
  }

  /** Gives the owner's place those extracts of a warehouse's own folder that it lacks. */
  async takeIn(sandbox: string): Promise<void> {
    const { step } = this;
    for (const name of readdirSync(sandbox).filter((each) => /^(opening|\d+T\d+Z)_/.test(each))) {
      const start = name.replace(/^(\d{4})(\d\d)(\d\d)T(\d\d)(\d\d)(\d\d)Z.*/, "$1-$2-$3T$4:$5:$6Z");
      const interval = step.grid.holding(name.startsWith("opening") ? OPENING_MS : Date.parse(start));
      const [from, to] = [join(sandbox, name), this.placeOf(interval)];
      const isThere = (await (await storeOf(to.glob)).stat(locationOf(to))) !== undefined;
      if (isThere || from !== locationOf(this.placeOf(interval, sandbox))) continue;
      await this.put(to, true, async (path) => {
        await copyFile(from, path);
        const request = await readDocument<RequestRecord>(recordBeside(from));
        return isOwnAnswer(step, this.question, request) ? request : DISOWNED;
      });
      for (const path of [from, recordBeside(from)]) rmSync(path, { force: true });
    }
  }

  private get firstRequestAt(): string {
    return hiddenRecordOf(this.step, "request");
  }
}
