import { daily, http, pipeline } from "daybook";
import { expect, onTestFinished, vi } from "vitest";
import { errorsOf } from "./mirroring.ts";
import { httpServer, sandbox, values } from "./sandbox.ts";

export const NOT_OWNER = { code: "not_owner", exitCode: 2 };
export const SHOP = { name: "p", timetable: daily(), start: "2024-01-01" };

export function setEnv(name, value) {
  vi.stubEnv(name, value);
  onTestFinished(() => void vi.unstubAllEnvs());
}

/** An API that answers with its path and query, and two warehouses in one folder. */
export async function shop(engine = "duckdb", stepsFor = undefined) {
  const [box, other] = [await sandbox(engine), await sandbox(engine)];
  const api = await httpServer(({ url }) => [
    { v: url.pathname.slice(1) + (url.searchParams.get("token_symbol") ?? "") },
  ]);
  const at = (path, options) =>
    http({
      url: `${api.url}/${path}${path.includes("?") ? "&" : "?"}day={{ ds }}`,
      columns: { v: "text" },
      ...options,
    });
  const steps = stepsFor?.(at) ?? { t: at("{{ var('account') }}") };
  const openOn =
    (warehouse, account) =>
    (day, own = {}) =>
      box.openSource(pipeline({ ...SHOP, vars: { account, ...own.vars }, steps: own.steps ?? steps }), {
        dir: box.dir,
        warehouse,
        now: `2024-01-0${day}`,
        adopt: own.adopt,
      });
  return { box, api, at, live: openOn(box.warehouse, "live"), dev: openOn(other.warehouse, "test") };
}

export async function ran(opening, flags = {}, name = "t") {
  const daybook = await opening;
  expect(errorsOf(await daybook.run(flags))).toEqual([]);
  const rows = await values(daybook, `select v from ${name} order by _interval_start`);
  await daybook.close();
  return rows.join(" ");
}
