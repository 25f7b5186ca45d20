// Extracts, records, exports, tasks and commands belong to the warehouse that first wrote or ran them.

import { join } from "node:path";
import { codeOf, FatalError, failure } from "../../errors.ts";
import { copiesFolderOf, hiddenBeside, hiddenOver } from "../../ingest/locations.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import { createDocument, readDocument, writeDocument } from "../../ingest/stores/documents.ts";
import type { PipelineSettings, Step } from "../../project/step.ts";
import { actsOutside, hasInput, hasTable } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";
import type { Actor } from "../source.ts";
import { sourceOf } from "../source.ts";
import { recordAccess } from "./access.ts";
import type { Owner } from "./identity.ts";
import { isSameOwner, ownerAt } from "./identity.ts";
import { recordSaver } from "./saver.ts";

export type Standing = "owner" | "other" | "unclaimed";

/** Whether it saves what it loads, as extracts or in a record. */
export function savesInput(step: Step): boolean {
  return step.extracts !== undefined || (hasInput(step) && sourceOf(step).keepsRecord === true);
}

export function hasOwner(step: Step): boolean {
  return savesInput(step) || !hasTable(step);
}

/** Whether it keeps files of its own: its input, or the record of what it has sent. */
export function keepsFiles(step: Step): boolean {
  return savesInput(step) || step.output === "receiver";
}

/** Whether it saves under `.daybook/extracts/`, in a folder of its name. */
export function savesByName(step: Step): boolean {
  return keepsFiles(step) && (step.extracts === undefined ? step.templates.record : step.templates.path) === undefined;
}

function recordOfPipeline({ dir, name }: PipelineSettings, file: string = ".owner"): string {
  return join(dir, copiesFolderOf(name, file));
}

function standingOf(recorded: Owner | undefined, own: Owner, isShared: boolean): Standing {
  return recorded === undefined ? "unclaimed" : isSameOwner(recorded, own, isShared) ? "owner" : "other";
}

/** Towards the extracts that go by the names of a pipeline's steps. */
export async function standingOfPipeline(pipeline: PipelineSettings, warehouse: Warehouse): Promise<Standing> {
  const location = recordOfPipeline(pipeline);
  return standingOf(await readDocument(location), ownerAt(location, pipeline.dir, await warehouse.place()), false);
}

const TASKS = ".tasks.owner";
const locations = new WeakMap<Step, string>();

/** Those that go by name have one record for the pipeline, so a step that a developer adds is production's from the start. */
function recordLocationOf(step: Step): string {
  const location =
    locations.get(step) ??
    (actsOutside(step) && step.templates.record === undefined
      ? recordOfPipeline(step.pipeline, TASKS)
      : savesByName(step)
        ? recordOfPipeline(step.pipeline)
        : hiddenBeside(step, "owner"));
  locations.set(step, location);
  return location;
}

/** What a step writes outside the warehouse, as one warehouse stands to it. */
export class Ownership {
  readonly standing: Standing;
  private readonly step: Step;
  private readonly warehouse: Warehouse;
  private readonly own: Owner;
  private readonly recorded: Owner | undefined;

  private constructor(step: Step, warehouse: Warehouse, own: Owner, recorded: Owner | undefined) {
    this.step = step;
    this.warehouse = warehouse;
    this.own = own;
    this.recorded = recorded;
    this.standing = standingOf(recorded, own, actsOutside(step));
  }

  static async of(step: Step, warehouse: Warehouse): Promise<Ownership> {
    const location = recordLocationOf(step);
    const own = ownerAt(location, step.pipeline.dir, await warehouse.place());
    const recorded = await readDocument<Owner>(location);
    // A sync with a new `saveAs` is for the owner of the pipeline's tasks to run.
    const tasks = recordOfPipeline(step.pipeline, TASKS);
    const ofTasks = !recorded && step.output === "receiver" ? await readDocument<Owner>(tasks) : undefined;
    if (standingOf(ofTasks, ownerAt(tasks, step.pipeline.dir, await warehouse.place()), true) === "other")
      return new Ownership(step, warehouse, own, ofTasks);
    // A new task, export or `saveAs` is for the owner of the pipeline's extracts to begin.
    const isOthers = !recorded && (await standingOfPipeline(step.pipeline, warehouse)) === "other";
    return new Ownership(
      step,
      warehouse,
      own,
      isOthers ? await readDocument<Owner>(recordOfPipeline(step.pipeline)) : recorded,
    );
  }

  get ownerAddress(): string | undefined {
    return this.recorded?.address;
  }

  refusal(): Error {
    const { step } = this;
    const [act, theirs] = actsOutside(step)
      ? ["run", "its pipeline's tasks and commands"]
      : step.output === "file"
        ? ["be written", "its files"]
        : ["save new input", "its extracts"];
    const message = `"${step.name}" of "${step.pipeline.name}" would ${act}, and ${theirs} belong to another warehouse, ${this.ownerAddress}.`;
    const hint = "To develop beside that one, pass --no-side-effects. To take its place for good, pass --adopt once.";
    return new FatalError({ code: "not_owner", message, hint }, 2);
  }

  /** Throws unless this warehouse is the owner, or is the first to ask. */
  async claim(): Promise<void> {
    const { step, warehouse, own, recorded } = this;
    const location = recordLocationOf(step);
    if (this.standing === "other") throw this.refusal();
    if (recorded === undefined) {
      if (!(await createDocument(location, own)))
        await new Ownership(step, warehouse, own, await readDocument(location)).claim();
    } else if (own.instance !== recorded.instance || (own.isFile && own.address !== recorded.address))
      await this.adopt();
    // The `path` of arrivals is the user's own folder, and they make no request.
    if (savesInput(step) && (!savesByName(step) || step.origin !== undefined)) await recordSaver(step, warehouse);
    await recordAccess(step);
  }

  /** Another template, with a record of its own, may give the same file. */
  static async over(location: string, step: Step, warehouse: Warehouse): Promise<Ownership[]> {
    const place = await warehouse.place();
    const found: Ownership[] = [];
    for (const record of hiddenOver(location, "owner")) {
      const recorded = await readDocument<Owner>(record);
      if (recorded !== undefined)
        found.push(new Ownership(step, warehouse, ownerAt(record, step.pipeline.dir, place), recorded));
    }
    return found;
  }

  adopt(): Promise<void> {
    return writeDocument(recordLocationOf(this.step), this.own);
  }
}

/** Throws if a step may not write what is another's. Absent if it must write to the warehouse's own folder instead. */
export async function ownershipToWrite(
  step: Step,
  { warehouse, hasSideEffects }: Actor,
): Promise<Ownership | undefined> {
  const ownership = await Ownership.of(step, warehouse);
  if (ownership.standing !== "owner" && !hasSideEffects) return undefined;
  if (ownership.standing === "other") throw ownership.refusal();
  return ownership;
}

/** Claims it at once. Gives false if it must go to the warehouse's own folder. */
export async function claimToWrite(step: Step, actor: Actor): Promise<boolean> {
  const ownership = await ownershipToWrite(step, actor);
  await ownership?.claim();
  return ownership !== undefined;
}

/** Throws if a file is there that another warehouse's step may have written. */
export async function refuseOthersFile(location: string, step: Step, { warehouse }: Actor): Promise<void> {
  if ((await (await storeOf(location)).stat(location)) === undefined) return;
  const other = (await Ownership.over(location, step, warehouse)).find(({ standing }) => standing === "other");
  if (other === undefined) return;
  const message = `"${step.name}" would overwrite ${redact(location)}, which belongs to another warehouse, ${other.ownerAddress}.`;
  throw failure(
    "not_owner",
    message,
    "Give it another path, or pass --no-side-effects. If that one is gone, remove the file.",
  );
}

/** Absent if its path needs a variable that is not set, which is no fault until the step has work. */
export function ownershipOf(step: Step, warehouse: Warehouse): Promise<Ownership | undefined> {
  return Ownership.of(step, warehouse).catch((error: unknown) =>
    codeOf(error) === "env_not_set" ? undefined : Promise.reject(error),
  );
}
