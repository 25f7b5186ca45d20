import { Duck } from "../engines/duckdb/duck.ts";
import { Session } from "../engines/postgres/session.ts";
import { describeSelect, unload } from "../engines/postgres/unload.ts";
import { failure, present } from "../errors.ts";
import { Scratch } from "../files/scratch.ts";
import { templateContext } from "../project/step.ts";
import { asSql, asUrl } from "../project/template/escape.ts";
import { quoteText } from "../sql/text.ts";
import type { Interval } from "../time/interval.ts";
import type { Execution } from "./execution/execution.ts";
import { sqlOf } from "./select/relations.ts";

/** A `numeric` of no stated scale needs one type for every interval, so it cannot be fitted to the rows. */
const OPEN_SCALE = 18;

/** Saves an interval's rows from a PostgreSQL database as Parquet, reading in a transaction that cannot write. */
export async function saveSelected({ step, signal }: Execution, interval: Interval, path: string): Promise<void> {
  const context = templateContext(step, interval);
  const url = asUrl(present(step.templates.url, "the database's URL").render(context));
  if (!/^postgres(ql)?:\/\//.test(url)) throw failure("bad_url", "`url` is not a postgres:// URL.");
  const select = asSql(sqlOf(step).render(context));
  await Scratch.during(async (scratch) => {
    const session = await Session.connect(url);
    const read = async (): Promise<string> => {
      await session.setZone(step.grid.zone.name);
      await session.run("begin isolation level repeatable read read only");
      return unload(session, select, await describeSelect(session, select), scratch.path(".csv"), () => OPEN_SCALE);
    };
    const rows = await session.obeying(signal, read).finally(() => session.close());
    await Duck.borrow(async (duck) => {
      duck.obey(signal);
      await duck
        .run(`copy (${rows}) to ${quoteText(path)} (format parquet, use_tmp_file false)`)
        .finally(() => duck.obey(undefined));
    });
  });
}
