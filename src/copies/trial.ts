import type { LoadedFiles } from "../engines/staged-files.ts";
import type { Warehouse } from "../engines/warehouse.ts";
import { present } from "../errors.ts";
import { localStore } from "../files/stores/local.ts";
import type { Step } from "../project/step.ts";
import { bringRows } from "../tables/staged.ts";
import type { Interval } from "../time/interval.ts";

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
    connection.stageFiles(step, [{ interval, files }], signal, async (staged) => {
      if (staged.columns.length > 0) await bringRows(connection, staged, staged.rows);
      return staged.loaded.get(interval.startMs);
    }),
  );
}
