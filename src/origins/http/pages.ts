// Saves an interval's answer: one page as it came, or the rows of many as one document.

import { copyFileSync, writeFileSync } from "node:fs";
import { stringify } from "lossless-json";
import { failure, present } from "../../errors.ts";
import { LIMITS } from "../../ingest/limits.ts";
import { answerReadingOf, copyFormatOf } from "../../ingest/locations.ts";
import { NO_CONTENT } from "../../ingest/prepare.ts";
import { RowsFile } from "../../ingest/text/rows-file.ts";
import type { TemplateContext } from "../../project/template/functions.ts";
import { Scratch } from "../../scratch.ts";
import { redact } from "../../secrets.ts";
import type { ListingDoubts } from "../origin.ts";
import { declaredPartOf, examine } from "./answer.ts";
import { credentialsFor } from "./auth.ts";
import { composeRequest } from "./compose.ts";
import { readListing } from "./listing.ts";
import { Pager } from "./paging.ts";
import { fetchTo, type HttpRequest, type HttpTask } from "./request.ts";

const SIGNED_QUERY = /[?&][\w-]*(sig|signature|token|key|jwt|credential)=/i;
const CREDENTIAL = /"\w*(token|jwt|secret|password|api_?key)":"/i;

function holdsSecret(value: unknown): boolean {
  const text = stringify(value) ?? "";
  return redact(text) !== text || SIGNED_QUERY.test(text) || CREDENTIAL.test(text);
}

async function saveOnePage(task: HttpTask, request: HttpRequest, path: string, scratch: Scratch): Promise<void> {
  const answer = await fetchTo(task, request, path, task.options.maxBytes ?? LIMITS.responseBytes);
  const page = await examine(task, path, answer, () => undefined);
  new Pager(task, request).advance(page);
  if (!copyFormatOf(task.step).startsWith("json")) {
    if (page.isBare) writeFileSync(path, NO_CONTENT);
  } else if (holdsSecret(page.besideRow)) {
    const rows = new RowsFile(answerReadingOf(task.step), path);
    const declared = declaredPartOf(present(task.step.reading, "the step's reading"))(page.lastRow) as object;
    // A column may be added for one of these later.
    const others = Object.entries(page.besideRow ?? {}).filter(([name, value]) => !holdsSecret({ [name]: value }));
    rows.add(stringify({ ...declared, ...Object.fromEntries(others) }) ?? "");
    rows.close();
  } else if (page.isBare || holdsSecret(page.envelope)) {
    // An envelope may echo the request with its secrets, and then only the rows are kept.
    const whole = scratch.path();
    copyFileSync(path, whole);
    const rows = new RowsFile(answerReadingOf(task.step), path);
    await examine(task, whole, answer, rows.add);
    rows.close();
  }
}

export async function savePages(task: HttpTask, context: TemplateContext, path: string): Promise<ListingDoubts> {
  const { step, options } = task;
  const { auth, paging } = options;
  const request = {
    ...composeRequest(options, context),
    credentials: auth && credentialsFor(task, auth, context),
  };
  if (paging && !copyFormatOf(step).startsWith("json"))
    throw failure("paging", "Only JSON answers can be paged.", "For other formats, write a source({ read }).");
  return Scratch.during((scratch) =>
    paging
      ? readListing(task, request, paging, path, scratch.path())
      : saveOnePage(task, request, path, scratch).then(() => ({})),
  );
}
