import { files } from "daybook";
import { duck, sandbox, values } from "./sandbox.ts";

/** Loads one file as one day. A function for `content` gives the SELECT of a Parquet file. */
export async function loadFile(content, columns, { name = "f.csv", ...options } = {}) {
  const box = await sandbox();
  box.write({ [`2024-01-01/${name}`]: typeof content === "function" ? "" : content });
  if (typeof content === "function")
    await duck(`copy (${content()}) to '${box.path(`2024-01-01/${name}`)}' (format parquet)`);
  const daybook = await box.open(
    { t: files({ path: "{{ ds }}/*", columns: columns ?? undefined, ...options }) },
    { end: "2024-01-01" },
  );
  const { work, notes } = await daybook.run();
  const error = work[0].error ?? undefined;
  return {
    box,
    daybook,
    error,
    notes,
    rows: error ? undefined : await values(daybook, "select * exclude (_interval_start) from t"),
  };
}
