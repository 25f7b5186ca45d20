import { present } from "../errors.ts";
import { stepNamed } from "../pipeline/graph.ts";
import { optionOf } from "../pipeline/model.ts";
import type { FileFormat } from "../pipeline/options.ts";
import { quoteName, quoteText } from "../pipeline/sql-text.ts";
import type { Column } from "../plan/ledger.ts";
import type { Cell } from "../plan/survey.ts";
import { hashFile } from "../read/bytes.ts";
import { formatOfName, locationOf, placeFor } from "../read/locations.ts";
import { storeOf } from "../read/stores/store.ts";
import { refuseUndatedRows, runChecks } from "./checks.ts";
import { claimAndCommit } from "./claims.ts";
import type { Outcome } from "./commit.ts";
import { FORMULA_START } from "./formulas.ts";
import type { Job, Perform } from "./job.ts";
import { Relations, sqlOf } from "./relations.ts";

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

async function exportInterval(job: Job, { interval }: Cell): Promise<Outcome> {
  const { step, pipeline, warehouse, signal } = job;
  const place = present(placeFor(pipeline, step, interval), "the export's path");
  const location = locationOf(place);
  const format = optionOf(step, "format") ?? formatOfName(location) ?? "csv";
  const escapes = (format === "csv" || format === "tsv") && optionOf(step, "escapeFormulas") !== false;
  const compression = format === "parquet" ? "" : `, compression ${/\.gz$/i.test(location) ? "gzip" : "none"}`;
  return (await storeOf(location)).publish(location, async (path) => {
    const rows = await warehouse.use({ write: false, signal }, async (connection) => {
      const relations = new Relations(connection, await job.store.refresh(connection), job);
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
    return { rows, files: [{ name: place.show(location), stamp: "", hash: await hashFile(path) }] };
  });
}

export const exportFiles: Perform = (job, cells) => claimAndCommit(job, cells, (cell) => exportInterval(job, cell));
