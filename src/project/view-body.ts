import type { ReadRecord, ViewBody } from "../ledger/records.ts";
import type { Mention } from "../reads/read.ts";
import { sameRead } from "../reads/registry.ts";
import { queryOf, seesAllColumns } from "../sql/facts.ts";
import { isRowWise } from "../sql/projection.ts";
import type { AnalysedSql } from "./analysis.ts";
import { asSql } from "./template/escape.ts";
import type { TemplateContext } from "./template/functions.ts";

export function inputName(at: number): string {
  return `_daybook_input_${at}`;
}

/** `readOf` gives the one of `reads` that a mention asks for. */
export function bodyOf(
  { template, variants, facts }: AnalysedSql,
  context: TemplateContext,
  reads: readonly ReadRecord[],
  readOf: (mention: Mention) => ReadRecord,
): ViewBody {
  const inputs: number[] = [];
  const relation = (mention: Mention): string =>
    inputName(inputs.push(reads.findIndex((read) => sameRead(read, readOf(mention)))) - 1);
  const sql = asSql(template.render({ ...context, isIncremental: false, relation }));
  const parsed = variants[0]?.parsed;
  const query = template.scan.isUniform && parsed !== undefined && "tree" in parsed ? queryOf(parsed.tree) : undefined;
  const isOfOne = inputs.length === 1 && facts.tables.length === 1;
  return { sql, inputs, isRowWise: isOfOne && query !== undefined && !seesAllColumns(query, true) && isRowWise(query) };
}
