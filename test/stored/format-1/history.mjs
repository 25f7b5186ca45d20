// The files and commands that made this warehouse. See ../make.mjs.
import { DuckDBInstance } from "@duckdb/node-api";

export default async function history({ projects, write, onBoth }) {
  const LOWEST = { STORED_KEEP: "lowest" };
  const csv = (...rows) => `id,amount,at\n${rows.join("\n")}\n`;
  write("history.csv", csv("0,5.00,2023-12-30 10:00"));
  write("in/2024-01-01.csv", csv("1,10.00,2024-01-01 10:00", "2,20.00,2024-01-01 11:00", "x,1.00,2024-01-01 12:00"));
  write("in/2024-01-02.csv", csv("2,25.00,2024-01-01 11:00", "3,30.00,2024-01-02 10:00"));
  write("in/2024-01-03.csv", csv("4,40.00,2024-01-03 10:00"));
  write("rates.csv", "rate\n3\n");
  write("parts/2024-01-01.parquet", "");
  const duck = await (await DuckDBInstance.create()).connect();
  for (const cwd of Object.values(projects))
    await duck.run(`copy (select 1 as id) to '${cwd}/parts/2024-01-01.parquet';
  copy (select 'b' as label, 2 as id) to '${cwd}/parts/2024-01-02.parquet'`);

  await onBoth("run --var factor=1 --var most=99", LOWEST);
  await onBoth("skip --pipeline shop --step parts --from 2024-01-03 --to 2024-01-03 --reason holiday", LOWEST);
  // A late row, whose readers are left stale.
  write("in/2024-01-03.csv", csv("4,40.00,2024-01-03 10:00", "5,7.00,2024-01-02 09:00"));
  await onBoth("run --pipeline shop --step landed --step orders --no-follow --var factor=1 --var most=99", LOWEST);
  // Another `keep` needs a rebuild, which the check stops at 3 January. Another `factor` leaves `scaled` outdated.
  await onBoth("run --pipeline shop --step picked --apply-changes");
}
