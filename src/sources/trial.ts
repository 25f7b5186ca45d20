import { present } from "../errors.ts";
import { stageFiles } from "../ingest/stage.ts";
import type { LoadedFiles } from "../ingest/staged-files.ts";
import { localStore } from "../ingest/stores/local.ts";
import type { Step } from "../project/step.ts";
import { bringRows } from "../tables/staged.ts";
import type { Interval } from "../time/interval.ts";
import type { Warehouse } from "../warehouses/warehouse.ts";

export interface Trial {
  readonly step: Step;
  readonly interval: Interval;
  readonly warehouse: Warehouse;
  readonly signal: AbortSignal;
}

/** Takes a new copy as far as the warehouse, which may refuse a value that the reader took, and keeps nothing. */
export async function tryLoading(
  { step, interval, warehouse, signal }: Trial,
  path: string,
  name: string,
): Promise<LoadedFiles | undefined> {
  const files = [{ ...present(await localStore.stat(path), "the new copy"), name }];
  return warehouse.use({ write: false, signal }, (connection) =>
    stageFiles(connection.files, step, [{ interval, files }], signal, async (staged) => {
      if (staged.columns.length > 0) await bringRows(connection, staged, staged.rows);
      return staged.loaded.get(interval.startMs);
    }),
  );
}
