import { Scratch } from "../../files/scratch.ts";
import { Duck } from "../duckdb/duck.ts";
import { writeRowsTo } from "../duckdb/write-file.ts";
import { Session } from "./session.ts";
import { describeSelect, unload } from "./unload.ts";

/** A `numeric` of no stated scale needs one type for every interval, so it cannot be fitted to the rows. */
const OPEN_SCALE = 18;

/** Saves a SELECT's rows from a PostgreSQL database as Parquet, reading in a transaction that cannot write. */
export async function saveQuery({ url, select, zone }: OriginQuery, path: string, signal: AbortSignal): Promise<void> {
  await Scratch.during(async (scratch) => {
    const session = await Session.connect(url);
    const read = async (): Promise<string> => {
      await session.setZone(zone);
      await session.run("begin isolation level repeatable read read only");
      return unload(session, select, await describeSelect(session, select), scratch.path(".csv"), () => OPEN_SCALE);
    };
    const rows = await session.obeying(signal, read).finally(() => session.close());
    await Duck.borrow(async (duck) => {
      duck.obey(signal);
      await writeRowsTo(duck, rows, path, { format: "parquet", zone: "UTC", isOwnFile: true }).finally(() =>
        duck.obey(undefined),
      );
    });
  });
}

export interface OriginQuery {
  readonly url: string;
  readonly select: string;
  readonly zone: string;
}
