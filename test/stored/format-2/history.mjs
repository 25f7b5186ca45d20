// The files and commands that made this warehouse. See ../make.mjs.
import { DuckDBInstance } from "@duckdb/node-api";
import { sql } from "../../support/processes.mjs";

const OLD = { STORED_VERSION: "old" };
const RATES = "create schema raw; create table raw.rates as select 2 as rate";
const csv = (...rows) => `id,who,op,amount\n${rows.join("\n")}\n`;

export default async function history({ write, onBoth, warehouses, origin }) {
  await sql(warehouses.postgres, RATES);
  const instance = await DuckDBInstance.create(warehouses.duckdb, { storage_compatibility_version: "v1.4.0" });
  const duck = await instance.connect();
  await duck.run(RATES);
  duck.closeSync();
  instance.closeSync();

  await sql(
    origin,
    "create table users (id int primary key, plan text); insert into users values (1, 'free'), (2, 'free')",
  );
  write("in/2024-01-01.csv", csv("1,ann,U,10", "2,bob,U,20", "3,ann,U,30"));
  write("drop/a.csv", "amount\n1\n");
  await onBoth("run --adopt --now 2024-01-02", OLD);

  await sql(origin, "update users set plan = 'paid' where id = 1; delete from users where id = 2");
  write("in/2024-01-03.csv", csv("1,ann,D,0", "4,cy,U,40"));
  write("drop/b.csv", "amount\n2\n");
  await onBoth("run", OLD);

  // The edit renames a step, leaves an orphan and outdates `scaled`. A correction then leaves one value of `spent` due.
  write("in/2024-01-01.csv", csv("1,ann,U,10", "2,bob,U,25", "3,ann,U,30"));
  await onBoth("run --pipeline shop --step landed --step orders --no-follow");
}
