// Tells the ledger how a model's other inputs are tied to its interval's rows, so that their writes can spare the intervals that they do not reach.

import { present } from "../../errors.ts";
import { shortHash } from "../../hash.ts";
import type { TrackedInput, Tracking } from "../../ledger/records.ts";
import type { Transaction } from "../../ledger/transaction.ts";
import { stepWithId, withAncestors } from "../../project/graph.ts";
import { checksOfScope, type Step, templateContext } from "../../project/step.ts";
import { asSql } from "../../project/template/escape.ts";
import { upstreamOf } from "../../reads/registry.ts";
import { wholeRead } from "../../reads/whole.ts";
import { columnNamed } from "../../sql/columns.ts";
import type { SqlToken } from "../../sql/text.ts";
import { INTERVAL_COLUMN, tokenize } from "../../sql/text.ts";
import { tiesToAnchors } from "../../sql/ties/analysis.ts";
import { isTied } from "../../sql/ties/ties.ts";
import { type FlatSql, flatten, flattenRead, type Reader } from "../../tables/incremental/flatten.ts";
import { analyseFlat, indexSites, keysIn, statementOf, trackingOf } from "../../tables/incremental/tracking.ts";
import { sqlOf } from "../../tables/select/relations.ts";
import { OPENING_MS } from "../../time/interval.ts";
import type { Connection } from "../../warehouses/warehouse.ts";

/** Intervals that differ in their hour, day, month and year, whatever the timetable. */
const FAR_APART = [1, 397, 9001];

/** The strings of the first interval's SQL that others have not, or nothing if they differ in more. A date may as well be printed into a name. */
function varyingStrings(step: Step): string[] | undefined {
  const { template } = sqlOf(step);
  if (!template.scan.isUniform) return undefined;
  const relation = (): string => "t";
  const tokensAt = (index: number): SqlToken[] =>
    tokenize(asSql(template.render({ ...templateContext(step, step.grid.at(index)), relation })));
  const [first, others] = [tokensAt(0), template.usesTime ? FAR_APART.map(tokensAt) : []];
  const varying = first.filter(({ text }, at) => others.some((tokens) => tokens[at]?.text !== text));
  const isAlike =
    others.every(({ length }) => length === first.length) && varying.every(({ kind }) => kind === "string");
  return isAlike ? varying.map(({ text }) => text) : undefined;
}

/** How a view's column that a read goes by is made of one of the table's, if that is by calls which cannot fail. */
async function dated(
  connection: Connection,
  transaction: Transaction,
  reader: Reader,
  input: TrackedInput,
): Promise<TrackedInput> {
  const { read } = input;
  if (read.via === undefined || read.by === undefined) return input;
  const flat = flattenRead(connection, transaction, reader, read);
  const columns = transaction.record(upstreamOf(read.via, reader.id))?.columns ?? [];
  const { name, type = "" } = columnNamed(columns, read.by) ?? {};
  const key = keysIn(await analyseFlat(connection, flat, columns)).find(({ column }) => column === name);
  const tie = key?.uses.length === 1 ? key.uses[0]?.tie : undefined;
  const column = tie && columnNamed(flat.sites[0]?.columns ?? [], tie.column);
  if (tie === undefined || column === undefined) return input;
  const others = input.columns.filter((each) => each.name !== column.name);
  return { ...input, columns: [...others, column], date: { term: { column: tie.column, calls: tie.calls }, type } };
}

async function analyse(
  connection: Connection,
  transaction: Transaction,
  reader: Reader,
  flat: FlatSql,
): Promise<Tracking> {
  const { step, id } = reader;
  const varying = varyingStrings(step);
  const statement = varying ? await statementOf(connection, flat) : { what: "its template" };
  const uses = "what" in statement ? statement : tiesToAnchors(statement);
  // The ties are kept for every interval, so they may hold nothing of this one's.
  const keys =
    "what" in uses || varying?.some((text) => JSON.stringify(uses).includes(text))
      ? []
      : [{ column: INTERVAL_COLUMN, uses }];
  // A check may read rows that the SQL does not join to, even through a view.
  const checked = withAncestors(
    reader.pipeline,
    checksOfScope(step, "rows").flatMap(({ reads }) => reads.map(({ from }) => stepWithId(reader.pipeline, from))),
  );
  const why = (site: number): string | undefined => {
    const { read } = present(flat.sites[site], "a site");
    const isChecked = checked.has(stepWithId(reader.pipeline, upstreamOf(read, id).live));
    return read.how === wholeRead.how && !isChecked && keys.some((key) => isTied(key, site)) ? undefined : "no tie";
  };
  const tracking = trackingOf(step.definition, [{ flat, keys, why }], true);
  const inputs: TrackedInput[] = [];
  for (const input of tracking.inputs) inputs.push(await dated(connection, transaction, reader, input));
  await indexSites(connection, transaction, id, { flat, keys });
  return { ...tracking, inputs };
}

/** After a write by the model's current definition. */
export async function trackJoins(connection: Connection, transaction: Transaction, reader: Reader): Promise<void> {
  const { step, id } = reader;
  const gains = step.reads.some(
    ({ how, isIndirect, via, by }) => (how === wholeRead.how && !isIndirect) || (via && by),
  );
  if (!gains || step.isEarlier || step.isHighWaterMark || step.readsOwnPast || step.engine !== undefined) return;
  const record = present(transaction.record(id), "the step's record");
  const flat = flatten(connection, transaction, reader, sqlOf(step), step.grid.at(0));
  const own = { ...flat, basis: shortHash(flat.basis + step.checks.map(({ version }) => version)) };
  if (record.tracking?.definition === step.definition && own.basis in record.tracking.queries) return;
  // A stale view has yet to tell of a change, which the intervals that are done would not hear once it is seen through.
  const areFresh = flat.views.every((view) => {
    const entry = transaction.entry(upstreamOf(view, id), OPENING_MS);
    return entry?.state === "done" && entry.causes === undefined;
  });
  const tracking = areFresh ? await analyse(connection, transaction, reader, own) : undefined;
  transaction.setRecord(id, { ...record, tracking });
}
