import { asSubquery, factsOfText, factsOfTree, type SqlFacts, uniteFacts } from "../sql/facts.ts";
import type { Parsed } from "../sql/tree.ts";
import { asSql } from "./template/escape.ts";
import type { TemplateContext } from "./template/functions.ts";
import type { Template } from "./template/template.ts";

/** Stands for each table that a template reads, while its SQL is only looked at. */
export const TRIAL_RELATION = "_daybook_rows";

export type Parser = (sql: string) => Promise<Parsed>;

/** One form that a template's SQL takes: that of a first run, or of a later one. */
export interface SqlVariant {
  /** As it was parsed. */
  readonly sql: string;
  readonly parsed: Parsed;
  readonly facts: SqlFacts;
}

/** A template of SQL, with what its parser made of it. */
export interface AnalysedSql {
  readonly template: Template;
  readonly variants: readonly SqlVariant[];
  readonly facts: SqlFacts;
}

export async function analyse(template: Template, context: TemplateContext, parser: Parser): Promise<AnalysedSql> {
  const variants: SqlVariant[] = [];
  for (const isIncremental of template.scan.names.has("is_incremental") ? [false, true] : [false]) {
    const trial = { ...context, isIncremental, isTrial: true, relation: (): string => TRIAL_RELATION };
    const sql = asSubquery(asSql(template.render(trial)));
    const parsed = await parser(sql);
    const facts = parsed !== undefined && "tree" in parsed ? factsOfTree(sql, parsed.tree) : factsOfText(sql);
    variants.push({ sql, parsed, facts });
  }
  // Another interval may take a branch that this one does not.
  const unseen = template.scan.isUniform ? [] : [factsOfText(template.source)];
  return { template, variants, facts: uniteFacts([...variants.map(({ facts }) => facts), ...unseen]) };
}
