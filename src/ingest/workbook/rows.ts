import { textOf } from "../text/encoding.ts";
import type { TextRow } from "../text/row.ts";
import type { SheetCell } from "./cells.ts";
import type { StoredRow } from "./sheet.ts";

/** The rows of a sheet that has been extracted to `path`, each at least `width` wide. */
export async function* sheetRows(path: string, width: number, signal?: AbortSignal): AsyncGenerator<TextRow> {
  let rest = "";
  for await (const text of textOf(path, "utf-8", signal)) {
    const lines = (rest + text).split("\n");
    rest = lines.pop() ?? "";
    for (const stored of lines) {
      const [line, ...filled] = JSON.parse(stored) as StoredRow;
      const cells: SheetCell[] = [];
      for (const [at, cell] of filled) cells[at] = cell;
      const fields = Array.from({ length: Math.max(width, cells.length) }, (_, at) => cells[at]?.text ?? "");
      yield { line, fields, cells };
    }
  }
}
