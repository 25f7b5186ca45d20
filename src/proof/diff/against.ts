import type { Request } from "../../plan/request.ts";
import { ownsTable } from "../../project/step.ts";
import { nameList } from "../../sql/clauses.ts";
import { columnNamed } from "../../sql/columns.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../../sql/text.ts";
import { asOneInterval } from "../../tables/checksums.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { listSome } from "../../text.ts";
import type { Connection } from "../../warehouses/warehouse.ts";
import { compareRows, keyOfStep, rowsOfStep } from "../compare.ts";
import { describeStep, sharedColumns } from "./describe.ts";
import { type DiffReport, differs, type StepDiff } from "./report.ts";

/** Compares each loaded table and view with the one of the same name in the first of `schemas` to have one. */
export async function diffAgainst(
  deployments: readonly Deployment[],
  schemas: readonly string[],
  requests: ReadonlyMap<string, Request>,
): Promise<DiffReport> {
  const steps: StepDiff[] = [];
  const absent: string[] = [];
  const unloaded: string[] = [];
  const choices: string[] = [];
  for (const deployment of deployments) {
    const { pipeline, store, warehouse } = deployment;
    const [ledger, catalog, defaultSchema] = await warehouse.use(
      { write: false },
      async (connection) =>
        [await store.refresh(connection), await connection.catalog.tables(), connection.schemaFor("")] as const,
    );
    for (const step of pipeline.steps.values()) {
      const own = ledger.records.get(step.id)?.columns;
      if (!ownsTable(step) || requests.get(pipeline.name)?.steps?.includes(step.name) === false) continue;
      if (own === undefined) {
        unloaded.push(`"${step.name}"`);
        continue;
      }
      const ownName = `${step.schema ?? defaultSchema}.${step.name}`.toLowerCase();
      const [found, ...others] = schemas
        .map((schema) => `${schema}.${step.name}`.toLowerCase())
        .filter((name) => catalog.has(name) && name !== ownName);
      if (others.length > 0)
        choices.push(
          `"${step.name}" was compared with ${found}, and not with ${others.join(" or ")}. For another, name only its schema, with --step ${step.name}.`,
        );
      if (found === undefined) {
        absent.push(`"${step.name}"`);
        continue;
      }
      const columns = (catalog.get(found) ?? []).filter(({ name }) => name !== INTERVAL_COLUMN);
      const table = await warehouse.use({ write: false }, (connection) => spellingOf(connection, found));
      const select = (connection: Connection): string =>
        `select * from ${asOneInterval(connection, `(select ${nameList(columns)} from ${table}) o`)} t`;
      const [before, after] = [
        { rows: { warehouse, zone: step.grid.zone.name, select }, columns },
        { rows: rowsOfStep(deployment, step), columns: own },
      ];
      const key = keyOfStep(deployment, step);
      const pairing = {
        key: key?.every((name) => columnNamed(columns, name)) ? key : undefined,
        only: sharedColumns(before, after),
        asWholes: true,
      };
      const described = await describeStep(step, before, after, await compareRows(after.rows, before.rows, pairing));
      // Another tool may order its columns as it likes.
      steps.push({ ...described, columns: { ...described.columns, moved: [] }, intervals: [] });
    }
  }
  const notes = [
    ...choices,
    ...(absent.length === 0
      ? []
      : [
          `${listSome(absent, 20)} could not be compared, as ${schemas.join(" or ")} has no other table of that name. Name its schema too, or leave it out with --step.`,
        ]),
    ...(unloaded.length === 0 ? [] : [`${listSome(unloaded, 20)} could not be compared, as no run has built it yet.`]),
    ...(steps.length === 0 ? ["Nothing was compared. Run the pipeline first, and check the schema's name."] : []),
  ];
  return { ok: steps.length > 0 && absent.length + unloaded.length === 0 && !steps.some(differs), steps, notes };
}

/** A table's quoted name, from its name in the catalog, which is in lower case. */
async function spellingOf(connection: Connection, name: string): Promise<string> {
  const [row] = await connection.rows<{ owner: string; name: string }>(
    `select table_schema as owner, table_name as name from information_schema.tables where lower(table_schema || '.' || table_name) = ${quoteText(name)}`,
  );
  return (row === undefined ? name.split(".") : [row.owner, row.name]).map(quoteName).join(".");
}
