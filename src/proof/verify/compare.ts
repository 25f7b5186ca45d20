import { Duck, pathList } from "../../engines/duckdb/duck.ts";
import { Scratch } from "../../files/scratch.ts";
import { isWhole, type Step } from "../../project/step.ts";
import { nameList, startingAt } from "../../sql/clauses.ts";
import { type Column, columnNamed } from "../../sql/columns.ts";
import { objectsOf, type Row } from "../../sql/results.ts";
import { INTERVAL_COLUMN, quoteName, quoteText } from "../../sql/text.ts";
import { keptChecksums } from "../../tables/checksums.ts";
import type { Deployment } from "../../tables/deployment.ts";
import { storedOf } from "../../tables/stored.ts";
import { OPENING_MS } from "../../time/interval.ts";

/** Floating-point values are equal within this share of the larger, since a sum's last digits depend on its order. */
export const TOLERANCE: number = 1e-9;
const SAMPLE_SIZE = 3;

export interface Sample {
  readonly kind: "lost" | "extra" | "changed";
  readonly row: Row;
  /** For a changed row, what a clean rebuild has. */
  readonly expected?: Row;
}

export interface Difference {
  readonly lost: number;
  readonly extra: number;
  readonly changed: number;
  readonly samples: readonly Sample[];
  /** The intervals whose rows differ, by start. */
  readonly starts: readonly number[];
}

const SAME: Difference = { lost: 0, extra: 0, changed: 0, samples: [], starts: [] };

export function fingerprint({ warehouse, store }: Deployment, step: Step): Promise<Map<number, string>> {
  return warehouse.use({ write: false }, (connection) => keptChecksums(connection, store.ledger, step.id));
}

/** Writes some intervals' rows to a file, so that two warehouses can be compared in a third place. */
async function dump(deployment: Deployment, step: Step, starts: readonly number[], path: string): Promise<boolean> {
  return deployment.warehouse.use({ write: false }, async (connection) => {
    const stored = storedOf(connection, deployment.store.ledger, step.id);
    if (stored === undefined) return false;
    const { dialect } = connection;
    const [interval, where] = isWhole(step)
      ? [dialect.instant(OPENING_MS), "true"]
      : [INTERVAL_COLUMN, startingAt(dialect, starts)];
    const rows = await connection.toFiles(
      `select ${nameList(stored.columns)}, ${interval} as ${INTERVAL_COLUMN} from ${stored.tables.main} where ${where}`,
    );
    await (await connection.files()).run(`copy (${rows}) to ${quoteText(path)} (format parquet)`);
    return true;
  });
}

function isClose({ name, type }: Column): string {
  const [a, b] = [`a.${quoteName(name)}`, `e.${quoteName(name)}`];
  const same = `${a} is not distinct from ${b}`;
  return /^(DOUBLE|FLOAT)$/.test(type)
    ? `(${same} or coalesce(abs(${a} - ${b}) <= ${TOLERANCE} * greatest(abs(${a}), abs(${b}), 1), false))`
    : same;
}

async function differences(
  duck: Duck,
  step: Step,
  files: readonly [number, string][],
): Promise<Omit<Difference, "starts">> {
  const sides = files.map(
    ([side, path]) =>
      `select *, ${side} as _daybook_side from read_parquet(${pathList([path])}, hive_partitioning = false)`,
  );
  await duck.run(`create or replace temp table both_sides as ${sides.join(" union all by name ")}`);
  const columns = (await duck.describe("both_sides")).filter(
    ({ name }) => name !== INTERVAL_COLUMN && name !== "_daybook_side",
  );
  const key = step.keying?.columns.flatMap((name) => columnNamed(columns, name) ?? []);
  // Rows are paired by their key, or else by all that is exact in them, and then in order.
  const pairedBy = key ?? [
    ...columns.filter(({ type }) => !/^(DOUBLE|FLOAT)$/.test(type)),
    { name: INTERVAL_COLUMN, type: "" },
  ];
  const side = (number: number): string =>
    `(select *, row_number() over (partition by ${nameList(pairedBy)} order by ${nameList(columns)}) as _daybook_nth from both_sides where _daybook_side = ${number})`;
  const rowOf = (alias: string): string =>
    `struct_pack(${columns.map(({ name }) => `${quoteName(name)} := ${alias}.${quoteName(name)}`).join(", ")})`;
  await duck.run(
    `create or replace temp table differing as
     select case when a._daybook_nth is null then 'lost' when e._daybook_nth is null then 'extra' else 'changed' end as kind,
       coalesce(a.${INTERVAL_COLUMN}, e.${INTERVAL_COLUMN}) as at, ${rowOf("a")} as actual, ${rowOf("e")} as expected
     from ${side(0)} a full join ${side(1)} e
       on a._daybook_nth = e._daybook_nth and ${pairedBy.map(({ name }) => `a.${quoteName(name)} is not distinct from e.${quoteName(name)}`).join(" and ")}
     where a._daybook_nth is null or e._daybook_nth is null or not (${columns.map(isClose).join(" and ")})`,
  );
  // With no key, a row that went and one that came in the same interval count as one that changed.
  const swapped = key === undefined ? "least(lost, extra)" : "0";
  const [counts] = await duck.rows<{ lost: number; extra: number; changed: number }>(
    `select coalesce(sum(lost - ${swapped}), 0) as lost, coalesce(sum(extra - ${swapped}), 0) as extra, coalesce(sum(changed + ${swapped}), 0) as changed
     from (select count(*) filter (kind = 'lost') as lost, count(*) filter (kind = 'extra') as extra, count(*) filter (kind = 'changed') as changed from differing group by "at")`,
  );
  const rows = objectsOf(
    await duck.result(
      `select kind, actual, expected from differing order by "at", row_number() over (partition by kind, "at" order by actual, expected), kind limit ${SAMPLE_SIZE}`,
    ),
  );
  await duck.run("drop table both_sides; drop table differing");
  const samples = (rows as { kind: Sample["kind"]; actual: Row; expected: Row }[]).map(({ kind, actual, expected }) =>
    kind === "changed" ? { kind, row: actual, expected } : { kind, row: kind === "lost" ? expected : actual },
  );
  return { ...SAME, ...counts, samples };
}

/** Compares a step's whole rows with those of a clean rebuild, whose fingerprint is given. */
export async function compare(
  actual: Deployment,
  clean: Deployment,
  step: Step,
  expected: ReadonlyMap<number, string>,
): Promise<Difference> {
  const found = await fingerprint(actual, step);
  const starts = [...new Set([...found.keys(), ...expected.keys()])]
    .filter((startMs) => found.get(startMs) !== expected.get(startMs))
    .sort((a, b) => a - b);
  if (starts.length === 0) return SAME;
  return Scratch.during(async (scratch) => {
    const files: [number, string][] = [];
    for (const [side, deployment] of [actual, clean].entries()) {
      const path = scratch.path(".parquet");
      if (await dump(deployment, step, starts, path)) files.push([side, path]);
    }
    return { ...(await Duck.borrow((duck) => differences(duck, step, files))), starts };
  });
}
