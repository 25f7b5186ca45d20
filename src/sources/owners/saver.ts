// A new step can be given the folder that another has filled: by its `saveAs`, or by the name of one that was removed.

import { existsSync, rmSync } from "node:fs";
import { refusal } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import { hiddenRecordOf } from "../../ingest/locations.ts";
import { createDocument, readDocument, writeDocument } from "../../ingest/stores/documents.ts";
import type { PipelineSettings, Step } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import type { Warehouse } from "../../warehouses/warehouse.ts";
import { sourceOf } from "../source.ts";
import { codeOfStep } from "./access.ts";
import { sandboxFolderOf } from "./folders.ts";
import { requestHashOf } from "./requests.ts";

interface Saver {
  readonly name: string;
  /** A hash of what it asks, and of the names that it saves the answers under. */
  readonly request: string;
}

function droppedAt(pipeline: PipelineSettings, step: string, warehouse: Warehouse): Promise<string> {
  return sandboxFolderOf(pipeline, `.${step}.dropped`, warehouse);
}

/** To this warehouse, a later step of this name is another step. */
export async function recordDropped(pipeline: PipelineSettings, step: string, warehouse: Warehouse): Promise<void> {
  await writeDocument(await droppedAt(pipeline, step, warehouse), {});
}

/** Records that a step saves in its folder. Throws if another did, which asked its origin something else. */
export async function recordSaver(step: Step, warehouse: Warehouse): Promise<void> {
  const { pipeline, name, options, templates } = step;
  const location = hiddenRecordOf(step, "step");
  const { question } = sourceOf(step);
  const asked = [requestHashOf(step, question), codeOfStep(step), question && templates.path?.source];
  const own: Saver = { name, request: shortHash(JSON.stringify(asked)) };
  // Two steps that fetch side by side may both find none.
  if ((await readDocument(location)) === undefined) await createDocument(location, own);
  const recorded = (await readDocument<Saver>(location)) ?? own;
  const isDropped = existsSync(await droppedAt(pipeline, recorded.name, warehouse));
  const isOthers = recorded.name !== options.was && (isDropped || recorded.name !== name);
  const isByName = (templates.path ?? templates.record) === undefined;
  if (isOthers && recorded.request !== own.request)
    throw refusal(
      "not_owner",
      `The ${isByName ? "folder" : "`saveAs`"} of "${name}" has the extracts of ${isDropped ? "the removed " : ""}"${recorded.name}", which made another request.`,
      `Give it another ${isByName ? "name" : "`saveAs`"}${isDropped ? "" : `, or \`was: "${recorded.name}"\` if it is that step`}. If they are its own, or are gone, remove ${redact(location)}.`,
    );
  if (recorded.name !== name || recorded.request !== own.request) await writeDocument(location, own);
  rmSync(await droppedAt(pipeline, name, warehouse), { force: true });
}
