import type { FileFormat } from "../../project/options.ts";
import type { Column } from "../../sql/column.ts";
import { FORMULA_START } from "../../sql/formulas.ts";
import { quoteName, quoteText } from "../../sql/text.ts";
import type { FileOptions } from "../file-options.ts";
import { asValueFault, encodeColumn } from "./codecs.ts";
import type { Duck } from "./duck.ts";

const COPY_AS: Record<FileFormat, string> = {
  csv: "format csv, header true",
  tsv: "format csv, header true, delimiter '\t'",
  json: "format json, array true",
  jsonl: "format json",
  parquet: "format parquet",
};

/** For a file that only Daybook reads. */
export const OWN_PARQUET: FileOptions = { format: "parquet", zone: "UTC", isOwnFile: true };

/** A leading apostrophe makes a spreadsheet show text as text. */
function asPlainText({ name, type }: Column): string {
  const value = quoteName(name);
  const header = quoteName(new RegExp(FORMULA_START).test(name) ? `'${name}` : name);
  if (!/^(VARCHAR|ENUM|JSON|UNION|BLOB)/.test(type) || type.endsWith("]")) return `${value} as ${header}`;
  return `if(regexp_matches(${value}::varchar, ${quoteText(FORMULA_START)}), '''', '') || ${value}::varchar as ${header}`;
}

export async function writeRowsTo(duck: Duck, select: string, path: string, options: FileOptions): Promise<number> {
  const { format, zone, isCompressed, escapesFormulas } = options;
  await duck.setZone(zone);
  const columns = await duck.describe(`select * from (${select})`);
  const list = columns
    .map((column) => (escapesFormulas ? asPlainText(column) : encodeColumn(column, options)))
    .join(", ");
  const compression = format === "parquet" ? "" : `, compression ${isCompressed ? "gzip" : "none"}`;
  return duck
    .run(
      `copy (select ${list} from (${select})) to ${quoteText(path)} (${COPY_AS[format]}${compression}, use_tmp_file false)`,
    )
    .catch((error: unknown) => Promise.reject(asValueFault(error)));
}
