import { quoteName, quoteText } from "../../sql/text.ts";
import { shapeOfType } from "../../sql/types.ts";

/** Gives the SQL for a plain value's replacement, or nothing to leave it as it is. */
export type ScalarRewrite = (value: string, type: string) => string | undefined;

/** SQL for `value` with each plain value in it rewritten, however deep in lists, maps and structs. Absent if none is. */
export function rewriteScalars(
  value: string,
  type: string,
  rewrite: ScalarRewrite,
  depth: number = 0,
): string | undefined {
  const shape = shapeOfType(type);
  const inner = (part: string, of: string): string | undefined => rewriteScalars(part, of, rewrite, depth + 1);
  const item = `_daybook_item_${depth}`;
  if (shape.is === "scalar") return rewrite(value, type);
  if (shape.is === "list") {
    const each = inner(item, shape.of);
    return each && `list_transform(${value}, lambda ${item}: ${each})`;
  }
  if (shape.is === "map") {
    const entries = inner(`map_entries(${value})`, `STRUCT(key ${shape.key}, value ${shape.value})[]`);
    return entries && `map_from_entries(${entries})`;
  }
  const fields = shape.fields.map(({ name, type: of }) => {
    const field = `struct_extract(${value}, ${quoteText(name)})`;
    return { name, field, rewritten: inner(field, of) };
  });
  if (fields.every(({ rewritten }) => rewritten === undefined)) return undefined;
  const packed = fields.map(({ name, field, rewritten }) => `${quoteName(name)} := ${rewritten ?? field}`);
  return `case when ${value} is not null then struct_pack(${packed.join(", ")}) end`;
}
