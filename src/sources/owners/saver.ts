// A `saveAs` does not go by its step's name, so a new step can be given the folder that another has filled.

import { refusal } from "../../errors.ts";
import { hiddenRecordOf } from "../../ingest/locations.ts";
import { readDocument, writeDocument } from "../../ingest/stores/documents.ts";
import type { Step } from "../../project/step.ts";
import { redact } from "../../secrets.ts";
import { sourceOf } from "../source.ts";
import { requestHashOf } from "./requests.ts";

interface Saver {
  readonly name: string;
  readonly request: string | undefined;
}

/** Records that a step saves in its `saveAs`. Throws if another did, which asked its origin something else. */
export async function recordSaver(step: Step): Promise<void> {
  const location = hiddenRecordOf(step, "step");
  const own: Saver = { name: step.name, request: requestHashOf(step, sourceOf(step).question) };
  const recorded = await readDocument<Saver>(location);
  if (recorded && ![own.name, step.options.was].includes(recorded.name) && recorded.request !== own.request)
    throw refusal(
      "not_owner",
      `The \`saveAs\` of "${step.name}" has the extracts of "${recorded.name}", which made another request.`,
      `Give it another \`saveAs\`, or \`was: "${recorded.name}"\` if it is that step. If they are gone, remove ${redact(location)}.`,
    );
  if (recorded?.name !== own.name || recorded.request !== own.request) await writeDocument(location, own);
}
