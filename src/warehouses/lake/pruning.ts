// Which files a statement needs. DuckDB plans it over empty tables, and the filters that reach each scan are held against each file's bounds.

import { sum } from "../../collections.ts";
import { child, children, type Node } from "../../sql/tree.ts";
import { type Bound, compareBounds, decodeBound, hasBounds, parseBound } from "./iceberg/bounds.ts";
import type { LakeFile } from "./iceberg/manifests.ts";
import { duckTypeOf } from "./iceberg/types.ts";
import type { LakeColumn, Layout } from "./layout.ts";
import { type DataFile, nameIn, type TableName } from "./table.ts";

/** One place where a plan reads a table. */
export interface Scan {
  readonly table: TableName;
  /** By the column's name. */
  readonly filters: readonly (readonly [string, Node])[];
  /** Any this many rows will do. */
  readonly limit?: number | undefined;
}

/** The only optimizers that the plan may have had. Others draw conclusions from the tables' being empty. */
export const PLANNING_OPTIMIZERS: readonly string[] = [
  "expression_rewriter",
  "filter_pushdown",
  "cte_inlining",
  "cte_filter_pusher",
];

function limitOf(node: Node): number | undefined {
  const [limit, offset] = [child(node, "limit_val"), child(node, "offset_val")];
  const isPlain = limit?.type === "CONSTANT_VALUE" && ["UNSET", "CONSTANT_VALUE"].includes(String(offset?.type));
  return isPlain ? sum([limit, offset], (each) => Number(each?.constant_integer ?? 0)) : undefined;
}

/** The scans of the tables in `catalog`. */
export function scansIn(node: Node, catalog: string, limit?: number): Scan[] {
  const source = child(node, "function_data");
  if (node.type === "LOGICAL_GET" && source?.catalog === catalog) {
    const [names, columns] = [node.names as string[], children(node, "column_indexes")];
    const filters = children(child(node, "table_filters"), "filters").map(
      (each) => [names[Number(columns[Number(each.key)]?.index)] ?? "", child(each, "value") as Node] as const,
    );
    const table = nameIn(String(source.schema), String(source.table));
    return [{ table, filters, limit: filters.length === 0 ? limit : undefined }];
  }
  const passed = node.type === "LOGICAL_LIMIT" ? limitOf(node) : node.type === "LOGICAL_PROJECTION" ? limit : undefined;
  return [...children(node, "plans"), ...children(node, "children")].flatMap((each) => scansIn(each, catalog, passed));
}

/** By how a file's least and greatest value compare with the constant. */
const MAY_PASS: Readonly<Record<string, (least: number, greatest: number) => boolean>> = {
  COMPARE_EQUAL: (least, greatest) => least <= 0 && greatest >= 0,
  COMPARE_LESSTHAN: (least) => least < 0,
  COMPARE_LESSTHANOREQUALTO: (least) => least <= 0,
  COMPARE_GREATERTHAN: (_, greatest) => greatest > 0,
  COMPARE_GREATERTHANOREQUALTO: (_, greatest) => greatest >= 0,
};

type FileTest = (file: LakeFile) => boolean;

/** Whether its bounds sort as its values do. */
export function isPrunable(column: LakeColumn): column is LakeColumn & { stored: string } {
  const { type, stored } = column;
  return hasBounds(stored) && (type === duckTypeOf(stored) || stored === "int" || stored === "long");
}

export function boundsOf(
  { lower, upper }: LakeFile,
  { id, stored }: LakeColumn & { stored: string },
): (Bound | undefined)[] {
  return [lower, upper].map((bounds) => decodeBound(bounds.get(id), stored));
}

function comparing(column: LakeColumn & { stored: string }, comparison: unknown, constant: Node | undefined): FileTest {
  const [mayPass, text] = [MAY_PASS[String(comparison)], constant?.value];
  if (mayPass === undefined || typeof text !== "string" || child(constant, "type")?.id !== column.type)
    return () => true;
  const value = parseBound(text, column.stored);
  return (file): boolean => {
    const [least, greatest] = boundsOf(file, column).map((bound) =>
      bound === undefined ? bound : compareBounds(bound, value),
    );
    return file.nulls.get(column.id) !== BigInt(file.rows) && mayPass(least ?? -1, greatest ?? 1);
  };
}

/** A filter that is not known here lets every file through. */
function testOf(column: LakeColumn & { stored: string }, filter: Node | undefined): FileTest {
  const inner = children(filter, "child_filters").map((each) => testOf(column, each));
  const any =
    (tests: readonly FileTest[]): FileTest =>
    (file): boolean =>
      tests.some((test) => test(file));
  switch (filter?.filter_type) {
    case "LEGACY_CONSTANT_COMPARISON":
      return comparing(column, filter.comparison_type, child(filter, "constant"));
    case "LEGACY_IN_FILTER":
      return any(children(filter, "values").map((value) => comparing(column, "COMPARE_EQUAL", value)));
    case "LEGACY_CONJUNCTION_OR":
      return any(inner);
    case "LEGACY_CONJUNCTION_AND":
      return (file): boolean => inner.every((test) => test(file));
    case "LEGACY_OPTIONAL_FILTER":
      return testOf(column, child(filter, "child_filter"));
    default:
      return (): boolean => true;
  }
}

/** Whether a file may have rows that pass a scan's filters. */
export function fileTestOf({ filters }: Scan, { columns }: Layout): FileTest {
  const tests = filters.flatMap(([name, filter]) => {
    const column = columns.find((each) => each.name === name);
    return column !== undefined && isPrunable(column) ? testOf(column, filter) : [];
  });
  return (file): boolean => tests.every((test) => test(file));
}

export function filesFor(scan: Scan, layout: Layout, files: readonly DataFile[]): DataFile[] {
  const mayPass = fileTestOf(scan, layout);
  let wanted = scan.limit ?? Number.POSITIVE_INFINITY;
  return files.filter(({ file, deletes }) => {
    if (wanted <= 0 || !mayPass(file)) return false;
    wanted -= Math.max(0, file.rows - sum(deletes, ({ rows }) => rows));
    return true;
  });
}
