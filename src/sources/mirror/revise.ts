// Writes a chain again without erased people, or without expired versions. New copies get new names, and one document then
// puts them all in place, so a crash leaves the old chain or the new.

import { listOf } from "../../collections.ts";
import { present } from "../../errors.ts";
import { storeOf } from "../../ingest/stores/choose.ts";
import { createDocument } from "../../ingest/stores/documents.ts";
import type { CopyToRevise } from "../../origins/mirror/revision.ts";
import type { Step } from "../../project/step.ts";
import { Scratch } from "../../scratch.ts";
import { columnNamed, sameColumns } from "../../sql/columns.ts";
import { OPENING_MS } from "../../time/interval.ts";
import type { Question } from "../owners/requests.ts";
import type { Look, Source } from "../source.ts";
import { MirrorChain, type MirrorLink, SKIPPED } from "./chain.ts";
import { localCopyOf, saveChainFile } from "./files.ts";

type Revising = Parameters<NonNullable<Source["revise"]>>[1];

/** In the names of the copies that a revision wrote. */
const TAG = /-copy-r(\d+)-/;

/** Removes the files that only replaced links had. One that a later revision is still writing stays. */
async function sweep({ record }: MirrorChain): Promise<void> {
  const files = await record.files("*.{parquet,skipped.json}");
  const links = await record.read();
  const { number } = record.revision;
  const used = new Set(
    links.flatMap(({ copy, summary }) => [copy.name, copy.name + SKIPPED, ...listOf(summary?.name)]),
  );
  for (const [name, { location }] of files) {
    const isSettled =
      Number.parseInt(name, 10) < record.numberAfter(links.length) && Number(TAG.exec(name)?.[1] ?? 0) <= number;
    if (isSettled && !used.has(name) && location === record.locate(name))
      await (await storeOf(location)).remove(location);
  }
  await record.removeReplaced();
}

/** Says whether the chain is now as it should be. */
async function reviseOnce(
  chain: MirrorChain,
  { erasure, beforeMs = OPENING_MS }: Revising,
  scratch: Scratch,
): Promise<boolean> {
  const { links, record } = chain;
  const last = links.at(-1);
  if (last === undefined) return true;
  const old = new Set([...chain.linksByInterval()].flatMap(([startMs, own]) => (startMs < beforeMs ? own : [])));
  const copies: CopyToRevise[] = [];
  for (const link of links)
    copies.push({ path: await localCopyOf(chain, link.copy, scratch, undefined), isOld: old.has(link) });
  const key = last.key.map((name) => present(columnNamed(last.columns, name), "the key's column"));
  const { withRevisedCopies } = await import("../../origins/mirror/revision.ts");
  // `blank` can name only today's columns, and one that is gone may tell of the person too.
  const gone = links.flatMap(({ columns }) =>
    columns.flatMap(({ name }) => (columnNamed(last.columns, name) ? [] : name)),
  );
  const widened = erasure?.blank.length ? { ...erasure, blank: [...erasure.blank, ...new Set(gone)] } : erasure;
  return withRevisedCopies(copies, key, widened, async (revised) => {
    const next: MirrorLink[] = [];
    for (const [at, link] of links.entries()) {
      const { rows = link.differing, write = undefined } = revised.get(at) ?? {};
      const before = links[at - 1];
      // The first link says when the origin was first read, and a later one may hold a skipped read or a column's only values.
      const isNeeded =
        before === undefined ||
        link === last ||
        chain.isSkipped(link) ||
        chain.isSkipped(before) ||
        !sameColumns(before.columns, link.columns);
      if (rows === 0 && old.has(link) && !isNeeded) continue;
      const copy = write
        ? await saveChainFile(chain, `copy-r${record.revision.number + 1}`, write, Number.parseInt(link.copy.name, 10))
        : link.copy;
      if (write && chain.isSkipped(link)) await createDocument(record.locate(copy.name + SKIPPED), {});
      // A summary has every key.
      next.push({ ...link, copy, differing: rows, summary: undefined, previous: next.at(-1)?.copy.name ?? null });
    }
    return (revised.size === 0 && next.length === links.length) || record.revise(links.length, next);
  });
}

/** As `Source.revise`. A warehouse that is not the owner revises only a fork of its own. */
export async function reviseChain(
  step: Step,
  revising: Revising,
  { warehouse }: Look,
  question: Question,
): Promise<void> {
  for (let isDone = false; !isDone; ) {
    const chain = await (await MirrorChain.of(step, warehouse)).look([], question);
    if (chain.record.isBorrowed) return;
    isDone = await Scratch.during((scratch) => reviseOnce(chain, revising, scratch));
    await sweep(chain);
  }
}
