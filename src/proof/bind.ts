// Binds each step's SQL to the columns of what it reads, with no data and no write.

import { codeOf, DaybookError, explain, FatalError, messageOf } from "../errors.ts";
import { asFatal } from "../faults.ts";
import type { Ledger } from "../ledger/ledger.ts";
import type { StepId } from "../ledger/step-id.ts";
import { declaredColumnsOf } from "../plan/edits.ts";
import type { AnalysedSql } from "../project/analysis.ts";
import { hasInput, intervalAt, type Pipeline, readerFor, type Step } from "../project/step.ts";
import { lineAt } from "../project/template/tags.ts";
import { directRead } from "../reads/direct.ts";
import { redact } from "../secrets.ts";
import { nameList } from "../sql/clauses.ts";
import type { Column } from "../sql/column.ts";
import { columnNamed } from "../sql/columns.ts";
import { flatten } from "../tables/incremental/flatten.ts";
import { type Relations, type RenderOptions, sqlOf } from "../tables/select/relations.ts";
import { dialectOn, remoteOf } from "../tables/select/remote.ts";
import { EditedRelations } from "../tables/select/stand-ins.ts";
import { suggest } from "../text.ts";
import { ALL_TIME } from "../time/interval.ts";
import type { Connection } from "../warehouses/warehouse.ts";
import type { Finding } from "./lint/finding.ts";
import type { InputReach } from "./narrowing.ts";
import { reachOfInputs } from "./narrowing.ts";

/** What is known of the columns that steps have, or will have once they have run. */
type Known = Map<StepId, readonly Column[]>;

export interface Unbound {
  readonly step: Step;
  readonly finding: Finding;
}

export interface Binding {
  readonly unbound: readonly Unbound[];
  /** The steps whose SQL could not be bound, as the columns of something that it reads are not known yet. */
  readonly unchecked: readonly Step[];
  /** Of steps whose engine could not be asked. */
  readonly notes: readonly string[];
  readonly inputs: readonly InputReach[];
}

function reasonOf(error: unknown): string {
  return (redact(messageOf(error)).split("\n")[0] ?? "").replace(/^\w+ Error: /, "").replace(/[.!]$/, "");
}

function columnIn(reason: string): string | undefined {
  return /column (?:named )?(?:\w+\.)?["']?([^"'\s]+)/i.exec(reason)?.[1];
}

/** Shorter names are all near each other. */
const LEAST_TYPO_LENGTH = 4;

/** Whether a column that is missing may be a new one: no edit has removed it, and it is no slip for another. */
function mayYetCome({ message }: Finding, error: unknown, stored: readonly Column[]): boolean {
  const column = columnIn(reasonOf(error));
  const isTypo = column !== undefined && column.length >= LEAST_TYPO_LENGTH && message.includes("Did you mean");
  return column !== undefined && !isTypo && columnNamed(stored, column) === undefined;
}

function findingOf(
  step: Step,
  { template }: AnalysedSql,
  label: string,
  error: unknown,
  columns: readonly string[],
): Finding {
  const text = redact(messageOf(error));
  const reason = reasonOf(error);
  const column = columnIn(reason);
  const [, called] = /(?:[Ff]unction with name|^function|argument types) '?"?(\w+)/.exec(reason) ?? [];
  const name = (column ?? called)?.replace(/\W/g, "\\$&");
  const at =
    name === undefined
      ? -1
      : template.source
          .replace(/--.*/g, (comment) => " ".repeat(comment.length))
          .search(new RegExp(`(?<!\\w)${name}(?!\\w)`, "i"));
  const { file = label, line } = template.map.ofLine(lineAt(template.source, Math.max(0, at)));
  const isMissing = column !== undefined && /not found|does not (exist|have)|cannot be resolved/.test(reason);
  const own = error instanceof DaybookError ? error.hint : /Did you mean "[^"]+"\?/.exec(text)?.[0];
  const hint = own ?? (isMissing ? suggest(column, columns) : undefined);
  const message = `${step.isEarlier ? "The definition that built some of its intervals no longer binds. " : ""}${reason}.${hint === undefined ? "" : ` ${hint}`}`;
  return {
    pipeline: step.pipeline.name,
    step: step.name,
    rule: "unbound",
    severity: "error",
    place: `${file}:${line}`,
    message,
  };
}

/** Goes through steps in dependency order, so that each is bound to the columns that those before it will have. */
export class Binder implements Binding {
  readonly unbound: Unbound[] = [];
  readonly unchecked: Step[] = [];
  readonly notes: string[] = [];
  readonly inputs: InputReach[] = [];
  readonly known: Known = new Map();
  /** Steps whose columns go back to files or an origin that declare none, and so may gain one before they next run. */
  private readonly open = new Set<StepId>();
  private readonly connection: Connection;
  private readonly explains: boolean;

  /** With `explains`, it also finds what a change to each input of a table redoes. */
  constructor(connection: Connection, explains: boolean) {
    this.explains = explains;
    this.connection = connection;
  }

  /** `ledger` must have the step's record, if it has run. */
  async bind(pipeline: Pipeline, ledger: Ledger, step: Step): Promise<void> {
    const { connection, known } = this;
    const lacksInput = step.reads.some(
      ({ from, isIndirect, isOwnPast }) => !isIndirect && !isOwnPast && !known.has(from),
    );
    const isModel = step.sql !== undefined && step.origin === undefined;
    if ((hasInput(step) && step.reading?.columns === undefined) || step.reads.some(({ from }) => this.open.has(from)))
      this.open.add(step.id);
    if (isModel && lacksInput) return void this.unchecked.push(step);
    await connection.setZone(step.grid.zone.name);
    const columns = isModel ? await this.bindSql(pipeline, ledger, step) : await this.givenColumns(ledger, step);
    if (columns === undefined || step.isEarlier) return;
    if (this.explains && step.isIncremental !== undefined) {
      const reader = { pipeline, step, id: step.id };
      const flat = flatten(
        connection,
        ledger,
        reader,
        sqlOf(step),
        ALL_TIME,
        new EditedRelations(connection, ledger, pipeline, step, known),
      );
      this.inputs.push(...(await reachOfInputs(connection, step, flat, columns, ledger.record(step.id)?.tracking)));
    }
    // Only its rows show what columns a PIVOT makes.
    if (step.sql?.facts.hasDynamicColumns && isModel) return;
    known.set(step.id, columns);
    for (const check of step.checks) {
      const reader = check.scope === "table" ? { ...readerFor(step, check), reads: check.reads } : step;
      const own = (relations: Relations): string =>
        `select ${nameList(columns)} from ${relations.stored(step.id)?.tables.main}`;
      await this.describe(pipeline, ledger, reader, check, `check "${check.name}"`, (relations) => ({
        own: own(relations),
      }));
    }
  }

  private async givenColumns(ledger: Ledger, step: Step): Promise<readonly Column[] | undefined> {
    const { connection } = this;
    if (step.source?.table !== undefined) return connection.columnsOf(step.source.table).catch(() => undefined);
    const declared = declaredColumnsOf(step)?.map(({ name, type }) => ({
      name,
      type: connection.dialect.storedType(type),
    }));
    return declared ?? ledger.records.get(step.id)?.columns;
  }

  private async bindSql(pipeline: Pipeline, ledger: Ledger, step: Step): Promise<readonly Column[] | undefined> {
    const describe = (isIncremental: boolean): Promise<Column[] | undefined> =>
      this.describe(pipeline, ledger, step, sqlOf(step), step.sqlFile ?? "sql", () => ({ isIncremental }));
    const selected = await describe(false);
    if (selected === undefined) return undefined;
    if ((step.readsOwnPast || step.isHighWaterMark) && !step.isEarlier) {
      this.known.set(step.id, selected);
      await describe(true);
    }
    const input = step.reads.find(({ per }) => per !== undefined);
    const per = (step.per ?? []).flatMap((name, at) => {
      const type = columnNamed((input && this.known.get(input.from)) ?? [], input?.per?.[at] ?? name)?.type;
      return type === undefined || columnNamed(selected, name) ? [] : { name, type };
    });
    return [...per, ...selected];
  }

  private async describe(
    pipeline: Pipeline,
    ledger: Ledger,
    step: Step,
    sql: AnalysedSql,
    label: string,
    optionsFor: (relations: Relations) => RenderOptions,
  ): Promise<Column[] | undefined> {
    const { connection, known } = this;
    const relations = new EditedRelations(connection, ledger, pipeline, step, known);
    try {
      const remote = step.engine !== undefined && sql === step.sql ? remoteOf(connection) : undefined;
      const dialect = remote === undefined ? connection.dialect : dialectOn(remote, sql);
      const select = relations.complete(
        dialect,
        relations.in(dialect).render(sql, intervalAt(step, 0), optionsFor(relations)),
      );
      return await connection.describe(
        (await remote?.bind({ sql: select, zone: step.grid.zone.name, tables: [] })) ?? select,
      );
    } catch (error) {
      if (asFatal(error) instanceof FatalError) throw error;
      if (["no_trino", "trino_unreachable"].includes(codeOf(error) ?? ""))
        return void this.notes.push(`The SQL of "${step.name}" was not bound. ${explain(error)}`);
      // A table that the SQL names itself has the columns of today, and a PIVOT of no rows has none.
      const isSure =
        (connection.dialect.isUnbound(error) ||
          ["no_column", "trino_sql", "bad_type", "outside-read"].includes(codeOf(error) ?? "")) &&
        !sql.facts.hasDynamicColumns &&
        !step.reads.some(({ how }) => how === directRead.how);
      const names = [step.id, ...step.reads.map(({ from }) => from)]
        .flatMap((id) => known.get(id) ?? [])
        .map(({ name }) => name);
      const finding = findingOf(step, sql, label, error, [...new Set(names)]);
      const stored = step.reads.flatMap(({ from }) => ledger.records.get(from)?.columns ?? []);
      if (isSure && !(this.open.has(step.id) && mayYetCome(finding, error, stored)))
        this.unbound.push({ step, finding });
      else this.unchecked.push(step);
      return undefined;
    }
  }
}
