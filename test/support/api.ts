import { existsSync } from "node:fs";
import { http } from "daybook";
import { httpServer, sandbox, values, visibleIn } from "./sandbox.ts";

/** One `http` step, and the API that `handle` plays for it. */
export async function against(handle, options = {}, settings = { end: "2024-01-01" }) {
  const [box, server] = [await sandbox(), await httpServer(handle)];
  const step = http({
    url: `${server.url}/rows?day={{ ds }}`,
    saveAs: "saved/{{ ds }}.json",
    columns: { id: "integer" },
    retryDelay: "PT0.01S",
    ...options,
  });
  const daybook = await box.open({ t: step }, settings);
  const saved = () => (existsSync(box.path("saved")) ? visibleIn(box.path("saved")) : []);
  return {
    box,
    server,
    daybook,
    saved,
    ids: async () => (await values(daybook, "select id from t order by 1")).flat(),
  };
}
