import { present } from "../errors.ts";
import { hashFile } from "../files/bytes.ts";
import { FORMULA_START } from "../files/formulas.ts";
import { formatOfName, locationOf, patternFor } from "../files/locations.ts";
import { storeOf } from "../files/stores/store.ts";
import type { Cell } from "../plan/planner.ts";
import { stepNamed } from "../project/graph.ts";
import type { FileFormat } from "../project/options.ts";
import { optionOf } from "../project/step.ts";
import type { Column } from "../sql/columns.ts";
import { quoteName, quoteText } from "../sql/text.ts";
import { claimAndCommit } from "./execution/claims.ts";
import type { Outcome } from "./execution/commit.ts";
import type { Execution, Perform } from "./execution/execution.ts";
import { refuseUndatedRows, runChecks } from "./select/checks.ts";
import { Relations, sqlOf } from "./select/relations.ts";

const COPY_AS: Record<FileFormat, string> = {
  csv: "format csv, header true",
  tsv: "format csv, header true, delimiter '\t'",
  json: "format json, array true",
  jsonl: "format json",
  parquet: "format parquet",
};

/** A leading apostrophe makes a spreadsheet show text as text. */
function asPlainText({ name, type }: Column): string {
  const value = quoteName(name);
  const header = quoteName(new RegExp(FORMULA_START).test(name) ? `'${name}` : name);
  if (!/^(VARCHAR|ENUM|JSON|UNION|BLOB)/.test(type) || type.endsWith("]")) return `${value} as ${header}`;
  return `if(regexp_matches(${value}::varchar, ${quoteText(FORMULA_START)}), '''', '') || ${value}::varchar as ${header}`;
}

async function exportInterval(execution: Execution, { interval }: Cell): Promise<Outcome> {
  const { step, pipeline, warehouse, signal } = execution;
  const pattern = present(patternFor(step, interval), "the export's path");
  const location = locationOf(pattern);
  const format = optionOf(step, "format") ?? formatOfName(location) ?? "csv";
  const escapes = (format === "csv" || format === "tsv") && optionOf(step, "escapeFormulas") !== false;
  const compression = format === "parquet" ? "" : `, compression ${/\.gz$/i.test(location) ? "gzip" : "none"}`;
  return (await storeOf(location)).publish(location, async (path) => {
    const rows = await warehouse.use({ write: false, signal }, async (connection) => {
      const relations = new Relations(connection, await execution.store.refresh(connection), execution);
      await connection.setZone(step.grid.zone.name);
      await refuseUndatedRows(connection, relations, step, (name) => stepNamed(pipeline, name));
      const select = relations.render(sqlOf(step), interval);
      await runChecks(connection, relations, step, interval, select);
      const duck = await connection.files();
      const from = await connection.toFiles(select);
      await duck.setZone(step.grid.zone.name);
      const list = escapes ? (await duck.describe(`select * from (${from})`)).map(asPlainText).join(", ") : "*";
      return duck.run(
        `copy (select ${list} from (${from})) to ${quoteText(path)} (${COPY_AS[format]}${compression}, use_tmp_file false)`,
      );
    });
    return { rows, files: [{ name: pattern.show(location), stamp: "", hash: await hashFile(path) }] };
  });
}

export const exportFiles: Perform = (execution, cells) =>
  claimAndCommit(execution, cells, (cell) => exportInterval(execution, cell));
