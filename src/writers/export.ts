import type { FileOptions } from "../drivers/file-options.ts";
import { present } from "../errors.ts";
import { hashFile } from "../ingest/bytes.ts";
import { formatOfName } from "../ingest/endings.ts";
import { locationOf, patternFor } from "../ingest/locations.ts";
import { storeOf } from "../ingest/stores/choose.ts";
import type { FileFormat } from "../project/options.ts";
import { claimToWrite, refuseOthersFile } from "../sources/owners/ownership.ts";
import { refuseUndatedRows, runChecks } from "../tables/select/checks.ts";
import { Relations, sqlOf } from "../tables/select/relations.ts";
import type { TaskContext } from "../tables/task-context.ts";
import type { Interval } from "../time/interval.ts";
import { refuseUnknownPast, whileReading } from "./reading.ts";
import type { Outcome } from "./writer.ts";

interface ExportFormat {
  readonly format?: FileFormat;
  readonly escapeFormulas?: boolean;
}

export async function exportInterval(task: TaskContext, interval: Interval, options: ExportFormat): Promise<Outcome> {
  const { step, pipeline, warehouse, signal } = task;
  const pattern = present(patternFor(step, interval), "the export's path");
  const location = locationOf(pattern);
  const format = options.format ?? formatOfName(location) ?? "csv";
  const file: FileOptions = {
    format,
    zone: step.grid.zone.name,
    isCompressed: /\.gz$/i.test(location),
    escapesFormulas: (format === "csv" || format === "tsv") && options.escapeFormulas !== false,
  };
  return (await storeOf(location)).publish(location, async (path) => {
    const written = await warehouse.use({ write: false, signal }, async (connection) => {
      const ledger = await task.store.refresh(connection);
      const relations = new Relations(connection, ledger, task);
      const [result, unmarked] = await whileReading(task, connection, ledger, [interval], async () => {
        refuseUnknownPast(ledger, task, [interval]);
        await refuseUndatedRows(connection, relations, step, pipeline);
        const select = relations.render(sqlOf(step), interval);
        const warnings = await runChecks(connection, relations, step, interval, select);
        return { warnings, rows: await connection.files.write(select, path, file) };
      });
      return { ...result, ...unmarked };
    });
    if (task.store.ledger.entry(step.id, interval.startMs)?.built?.files?.[0]?.name !== pattern.show(location))
      await refuseOthersFile(location, step, task);
    await claimToWrite(step, task);
    return { ...written, files: [{ name: pattern.show(location), stamp: "", hash: await hashFile(path) }] };
  });
}
