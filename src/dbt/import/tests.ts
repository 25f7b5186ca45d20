// dbt's tests, as checks.

import { cached } from "../../collections.ts";
import { asTemplate } from "../../project/template/tags.ts";
import { plainName, tokenize } from "../../sql/text.ts";
import { COMPILE, type DbtNode, type DbtProject, nodesOf, ownMacrosOf, pathOf } from "../manifest.ts";
import { Call, type Code } from "./code.ts";
import { Names } from "./names.ts";
import { templateOf } from "./refs.ts";
import type { DbtSelection, LeftOut, Member } from "./selection.ts";

export interface Checks {
  /** By the name of the step, then of the check. */
  readonly byStep: ReadonlyMap<string, Record<string, Code>>;
  readonly files: Readonly<Record<string, string>>;
  readonly leftOut: readonly LeftOut[];
}

/** A test's query and, if one of Daybook's builders finds the same, a call of that less its settings. */
interface Query {
  readonly sql: string;
  readonly builder?: [string, ...Code[]] | undefined;
}

const ANY_ROW = "!= 0";
const ROW_COUNT = "count(*)";

/** The column's name, unless the test is of an expression. */
function columnIn(expression: string): string | undefined {
  const [token, ...rest] = tokenize(expression.trim());
  return token === undefined || rest.length > 0 || !/^["A-Za-z_]/.test(token.text) ? undefined : plainName(token);
}

/** Whether a test is one of dbt's own, and the project has changed nothing about what it means. */
function isBuiltIn(project: DbtProject, { test_metadata, depends_on, config }: DbtNode): boolean {
  const overrides = new RegExp(`(^|__)(test_${test_metadata?.name}|get_where_subquery)$`);
  return (
    depends_on?.macros?.includes(`macro.dbt.test_${test_metadata?.name}`) === true &&
    (config.fail_calc ?? ROW_COUNT) === ROW_COUNT &&
    !ownMacrosOf(project).some(({ name }) => overrides.test(name))
  );
}

/** One of dbt's four own tests, from its arguments. Absent if they need dbt to render them. */
function builtInQuery(test: DbtNode, parent: Member, isNeverNull: boolean): Query | undefined {
  const { name = "", kwargs = {} } = test.test_metadata ?? {};
  const { column_name: given, values, field, quote } = kwargs;
  const { where } = test.config;
  if (typeof given !== "string" || /\{[{%]/.test(JSON.stringify([given, values, field, where]))) return undefined;
  const rows = where ? `(select * from {{ this }} t where ${asTemplate(where)})` : "{{ this }}";
  const [value, column] = [asTemplate(given), where ? undefined : columnIn(given)];
  if (name === "not_null")
    return {
      sql: `select * from ${rows} t where (${value}) is null`,
      builder: column ? ["notNull", column] : undefined,
    };
  // dbt lets NULL repeat, and unique() does not.
  if (name === "unique")
    return {
      sql: `select ${value} from ${rows} t where (${value}) is not null group by 1 having count(*) > 1`,
      builder: column && isNeverNull ? ["unique", column] : undefined,
    };
  if (name === "accepted_values" && Array.isArray(values)) {
    const literals = values.map((each) => (quote === false ? String(each) : `'${each}'`));
    // Python spells some values otherwise, such as True and 1.0.
    if (literals.some((each) => test.compiled_code?.includes(each) === false)) return undefined;
    const list = asTemplate(literals.join(", "));
    const isPlain = values.every((each) =>
      typeof each === "string" ? quote !== false && !each.includes("'") : each !== null,
    );
    return {
      sql: `select distinct ${value} from ${rows} t where (${value}) not in (${list})`,
      builder: column && isPlain && values.length > 0 ? ["oneOf", column, values] : undefined,
    };
  }
  if (name !== "relationships" || typeof field !== "string") return undefined;
  const parents = `select 1 from (select ${asTemplate(field)} as v from {{ ref('${parent.step}') }} p) p where p.v = c.v`;
  return {
    sql: `select v from (select ${value} as v from ${rows} t) c where v is not null and not exists (${parents})`,
    builder: column && columnIn(field) ? ["references", column, parent.step, columnIn(field)] : undefined,
  };
}

/** A test is one check, or two if it warns at one count and fails at another. */
function checksOf({ config }: DbtNode, { sql, builder }: Query): Code[] {
  const [errorIf, warnIf] = [config.error_if ?? ANY_ROW, config.warn_if ?? ANY_ROW];
  const failures = config.fail_calc ?? ROW_COUNT;
  const checkOf = (condition: string, severity: "warn" | undefined): Code => {
    const isAnyRow = /^(!=|<>|>)0$/.test(condition.replaceAll(" ", "")) && failures === ROW_COUNT;
    if (isAnyRow && builder !== undefined) return new Call(...builder, severity && { severity });
    const rows = typeof config.limit === "number" ? `select * from (${sql}) t limit ${config.limit}` : sql;
    const counted = `select * from (select ${asTemplate(failures)} as failures from (${rows}) t) f where failures ${asTemplate(condition)}`;
    // A check of the table may read any step, as a test may, without becoming a dependency.
    return { sql: isAnyRow ? sql : counted, scope: "table", severity };
  };
  if (config.severity?.toLowerCase() === "warn") return [checkOf(warnIf, "warn")];
  return [checkOf(errorIf, undefined), ...([ANY_ROW, warnIf].includes(errorIf) ? [] : [checkOf(warnIf, "warn")])];
}

/** The model or source that a test is declared on. A singular test has none, and takes the first that it reads. */
function subjectOf({ attached_node, test_metadata, depends_on }: DbtNode): string | undefined {
  const ids = depends_on?.nodes ?? [];
  const [, source, table] = /source\('(.*?)', '(.*?)'\)/.exec(String(test_metadata?.kwargs.model)) ?? [];
  return attached_node ?? ids.find((id) => id.endsWith(`.${source}.${table}`)) ?? ids[0];
}

function shortNameOf({ name, test_metadata: generic }: DbtNode): string {
  if (!generic || !name.includes(`${generic.name}_`)) return name;
  return [generic.kwargs.column_name, generic.name]
    .filter((part) => typeof part === "string")
    .join("_")
    .replaceAll('"', "");
}

export function checksFor(project: DbtProject, { members }: DbtSelection): Checks {
  const [byStep, names] = [new Map<string, Record<string, Code>>(), new Map<string, Names>()];
  const files: Record<string, string> = {};
  const leftOut: LeftOut[] = [];
  const tests = nodesOf(project, "test").filter(({ config }) => config.enabled !== false);
  const columnOf = (test: DbtNode): string => `${subjectOf(test)} ${test.test_metadata?.kwargs.column_name}`;
  const refusesNull = ({ test_metadata, config }: DbtNode): boolean =>
    test_metadata?.name === "not_null" &&
    !config.where &&
    config.error_if === ANY_ROW &&
    !/warn/i.test(config.severity ?? "");
  const neverNull = new Set(tests.filter(refusesNull).map(columnOf));
  for (const test of tests) {
    const ids = test.depends_on?.nodes ?? [];
    const inputs = ids.flatMap((id) => members.get(id) ?? []);
    const subject = members.get(subjectOf(test) ?? "");
    if (subject === undefined || inputs.length < ids.length) {
      leftOut.push({
        name: test.name,
        reason: ids.length === 0 ? "It is a test that reads no table." : "It tests something that is no step.",
      });
      continue;
    }
    const parent = inputs.find((input) => input !== subject) ?? subject;
    let query = isBuiltIn(project, test) ? builtInQuery(test, parent, neverNull.has(columnOf(test))) : undefined;
    if (query === undefined && !test.compiled_code) {
      leftOut.push({ name: test.name, reason: `It is a test that dbt has not compiled. Run \`${COMPILE}\`.` });
      continue;
    }
    const taken = cached(names, subject.step, () => new Names());
    const name = taken.take(shortNameOf(test));
    if (query === undefined) {
      const file = test.test_metadata ? `tests/${subject.step}/${name}.sql` : pathOf(project, test, "packages");
      const tagOf = (input: Member): string => (input === subject ? "{{ this }}" : `{{ ref('${input.step}') }}`);
      files[file] = templateOf(
        test,
        inputs.map((input) => ({ node: input.node, tag: tagOf(input) })),
      );
      // The new line ends a comment that the file's last line may hold.
      query = { sql: `{% include '${file.replaceAll("'", "\\'")}' %}${/--.*\n$/.test(files[file]) ? "\n" : ""}` };
    }
    const checks = cached(byStep, subject.step, (): Record<string, Code> => ({}));
    for (const [at, check] of checksOf(test, query).entries())
      checks[at === 0 ? name : taken.take(`${name}_warns`)] = check;
  }
  return { byStep, files, leftOut };
}
