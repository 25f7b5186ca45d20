// London's clocks went back at 01:00 UTC on 29 October 2023, and Lord Howe's by half an hour at 15:00 UTC on 1 April.
import { expect, test } from "vitest";
import { loadFile } from "../support/one-file.ts";

const [LONDON, HOWE] = ["Europe/London", "Australia/Lord_Howe"];
const TIME = { t: "timestamp" };

test.each([
  [LONDON, "t\n2023-10-29 01:30:00\n", TIME, "2023-10-29T01:30:00Z"],
  [LONDON, "t\n29 Oct 2023 1:00\n", TIME, "2023-10-29T01:00:00Z"],
  [LONDON, "t\n29.10.23 01:59\n", { t: { type: "timestamp", formats: "%d.%m.%y %H:%M" } }, "2023-10-29T01:59:00Z"],
  [LONDON, () => "select timestamp '2023-10-29 01:30' as t", null, "2023-10-29T01:30:00Z"],
  [LONDON, () => "select timestamp '2023-10-29 01:30' as t", TIME, "2023-10-29T01:30:00Z"],
  [HOWE, "t\n2023-04-02 01:45:00\n", TIME, "2023-04-01T15:15:00Z"],
])("in %s, %s fails until the later time is asked for", async (timezone, content, columns, later) => {
  const name = typeof content === "function" ? "f.parquet" : "f.csv";
  const load = (options) => loadFile(content, columns, { name, timezone, ...options });
  expect((await load({ badRows: "reject" })).error).toMatch(/showed twice.*"repeated-hour"/);
  expect((await load({ silence: ["repeated-hour"] })).rows).toEqual([[later]]);
});

test.each([
  [LONDON, "2023-10-29 00:59:59", "2023-10-28T23:59:59Z"],
  [LONDON, "2023-10-29 02:00:00", "2023-10-29T02:00:00Z"],
  [LONDON, "2023-10-29T01:30:00Z", "2023-10-29T01:30:00Z"],
  [LONDON, "2023-10-29 01:30:00+01:00", "2023-10-29T00:30:00Z"],
  [HOWE, "2023-04-02 02:10:00", "2023-04-01T15:40:00Z"],
])("in %s, %s is one instant", async (timezone, text, instant) => {
  expect((await loadFile(`t\n${text}\n`, TIME, { timezone })).rows).toEqual([[instant]]);
});
