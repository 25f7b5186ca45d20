import { readdirSync } from "node:fs";
import { mirror, table } from "daybook";
import { sql } from "./processes.mjs";
import { sandbox, values } from "./sandbox.ts";

export const ORDERS = "create table orders (id int primary key, status text, updated_at timestamptz)";

export const errorsOf = ({ work }) => work.flatMap(({ error }) => error ?? []);

export const dayOf = (day) => `2024-01-${String(day).padStart(2, "0")}`;

/** A warehouse, and an origin whose table `orders` it mirrors into the folder `saved`. */
export async function mirroring(engine, setUp, options = {}) {
  const [box, { warehouse: url }] = [await sandbox(engine), await sandbox("postgres")];
  await sql(url, setUp);
  const stepsFor = (own) => ({
    orders: mirror({
      url,
      ...(options.sql ? {} : { table: "public.orders" }),
      saveAs: box.path("saved"),
      ...options,
      ...own,
    }),
    past: table({ sql: "select * from {{ versions('orders') }}" }),
  });
  const state = {
    box,
    url,
    daybook: undefined,
    saved: (kind) =>
      readdirSync(box.path("saved/chain"))
        .filter((name) => name.includes(kind))
        .map((name) => box.path(`saved/chain/${name}`)),
    /** Runs on the morning of a day, after a change at the origin. */
    async run(day, change, flags = {}, { into = box, ...own } = {}) {
      if (change) await sql(url, change);
      state.daybook = await into.open(stepsFor(own), { now: dayOf(day) });
      return state.daybook.run(flags);
    },
    rows: async (list = "id, status") =>
      (await values(state.daybook, `select ${list} from orders order by 1`)).join(" "),
    versions: async () =>
      (await values(state.daybook, "select id, status, _valid_from, _valid_to from past order by 1, 3")).map(
        ([id, status, from, to]) => `${id} ${status} ${from.slice(0, 10)} ${to?.slice(0, 10) ?? "now"}`,
      ),
  };
  return state;
}
