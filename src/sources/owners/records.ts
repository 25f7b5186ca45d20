// The records of what is sealed, expired and erased have one owner, which must also own all else that the pipeline saves.

import { createDocument, readDocument, writeDocument } from "../../ingest/stores/documents.ts";
import { recordsFolderOf } from "../../lifecycle/place.ts";
import type { Pipeline, PipelineSettings } from "../../project/step.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";
import { isSameOwner, type Owner, ownerAt } from "./identity.ts";
import { hasOwner, ownershipOf } from "./ownership.ts";

async function standingOfRecords(
  pipeline: PipelineSettings,
  warehouse: Warehouse,
): Promise<{ location: string; own: Owner; recorded: Owner | undefined }> {
  const location = `${recordsFolderOf(pipeline)}/.owner`;
  return {
    location,
    own: ownerAt(location, pipeline.dir, await warehouse.place()),
    recorded: await readDocument<Owner>(location),
  };
}

/** The address of the warehouse that owns them, if that is another. */
export async function otherOwnerOf(pipeline: Pipeline, warehouse: Warehouse): Promise<string | undefined> {
  const { own, recorded } = await standingOfRecords(pipeline, warehouse);
  if (recorded !== undefined && !isSameOwner(recorded, own, false)) return recorded.address;
  for (const step of [...pipeline.steps.values()].filter(hasOwner)) {
    const ownership = await ownershipOf(step, warehouse);
    if (ownership?.standing === "other") return ownership.ownerAddress;
  }
  return undefined;
}

/** Says whether this warehouse is their owner, which it becomes if they have none. */
export async function claimRecords(pipeline: Pipeline, warehouse: Warehouse): Promise<boolean> {
  if ((await otherOwnerOf(pipeline, warehouse)) !== undefined) return false;
  const { location, own, recorded } = await standingOfRecords(pipeline, warehouse);
  if (recorded === undefined) return (await createDocument(location, own)) || claimRecords(pipeline, warehouse);
  if (own.isFile && (own.instance !== recorded.instance || own.address !== recorded.address))
    await writeDocument(location, own);
  return true;
}

/** Gives the address of the former owner, if there was another. */
export async function adoptRecords(pipeline: Pipeline, warehouse: Warehouse): Promise<string | undefined> {
  const { location, own, recorded } = await standingOfRecords(pipeline, warehouse);
  if (recorded === undefined || isSameOwner(recorded, own, false)) return undefined;
  await writeDocument(location, own);
  return recorded.address;
}
