// A table's columns, as Iceberg's fields and as the types that steps gave them.

import type { Column } from "../../sql/column.ts";
import { holdsType } from "../../sql/types.ts";
import { currentSchemaOf, type Metadata, withFields } from "./iceberg/metadata.ts";
import { duckTypeOf, type Field, type IcebergType, icebergTypeOf } from "./iceberg/types.ts";

/** The table's property that has, by field id, each type which the field's own does not tell. */
const TYPES = "daybook.types";

export interface LakeColumn extends Column {
  readonly id: number;
  readonly stored: IcebergType;
  readonly comment?: string | undefined;
}

export interface Layout {
  readonly columns: readonly LakeColumn[];
  /** No id is used twice, since files are read by id. */
  readonly lastId: number;
  readonly comment?: string | undefined;
}

export function layoutIn(metadata: Metadata): Layout {
  const types: Record<number, string> = JSON.parse(metadata.properties?.[TYPES] ?? "{}");
  const columns = (currentSchemaOf(metadata)?.fields ?? []).map(({ id, name, type: stored, doc }): LakeColumn => {
    const [noted, plain] = [types[id], duckTypeOf(stored)];
    // Another engine may have retyped it since.
    const holds = noted !== undefined && duckTypeOf(icebergTypeOf({ name, type: noted }, () => 0)) === plain;
    return { id, name, stored, type: holds ? noted : plain, comment: doc };
  });
  return { columns, lastId: metadata["last-column-id"], comment: metadata.properties?.comment };
}

export function fieldsOf({ columns }: Layout): Field[] {
  return columns.map(({ id, name, stored, comment }) => ({ id, name, required: false, type: stored, doc: comment }));
}

export function withLayout(metadata: Metadata, layout: Layout): Metadata {
  const noted = layout.columns.filter(({ type, stored }) => type !== duckTypeOf(stored));
  const types = JSON.stringify(Object.fromEntries(noted.map(({ id, type }) => [id, type])));
  return {
    ...withFields(metadata, fieldsOf(layout)),
    "last-column-id": Math.max(layout.lastId, metadata["last-column-id"]),
    properties: { ...metadata.properties, [TYPES]: noted.length === 0 ? undefined : types, comment: layout.comment },
  };
}

/** The same for two layouts whose files read alike. */
export function signatureOf({ columns }: Layout): string {
  return JSON.stringify(columns.map(({ id, name, type, stored }) => [id, name, type, stored]));
}

/** With a column that no file has yet: last, or in the place of `old`. */
export function withNewColumn(layout: Layout, { name, type }: Column, old?: LakeColumn): Layout {
  let { lastId } = layout;
  const column = { ...old, id: ++lastId, name, type, stored: icebergTypeOf({ name, type }, () => ++lastId) };
  const columns = old ? layout.columns.map((each) => (each === old ? column : each)) : [...layout.columns, column];
  return { ...layout, columns, lastId };
}

export function withColumn(layout: Layout, old: LakeColumn, changes: Partial<LakeColumn>): Layout {
  return { ...layout, columns: layout.columns.map((each) => (each === old ? { ...old, ...changes } : each)) };
}

/** With a column of a wider type, if that is stored alike. Iceberg allows a few more, which pyiceberg and Trino then filter wrongly. */
export function widenedInPlace(layout: Layout, old: LakeColumn, column: Column): Layout | undefined {
  const isAlike =
    holdsType(column.type, old.type) && old.stored !== "string" && old.stored === icebergTypeOf(column, () => 0);
  return isAlike ? withColumn(layout, old, { type: column.type }) : undefined;
}
