// Tidy files are read by DuckDB in one pass. What it would read loosely must still come out exactly, or fail.
import { files } from "daybook";
import { expect, test } from "vitest";
import { sandbox, values } from "../support/sandbox.ts";

async function load(ending, lines, type, options = {}) {
  const box = await sandbox();
  box.write({ [`2024-01-01.${ending}`]: `${lines.join("\n")}\n` });
  const raw = files({ path: `{{ ds }}.${ending}`, columns: { id: "integer", v: type }, ...options });
  const daybook = await box.open({ raw }, { now: "2024-01-02" });
  const { work, notes } = await daybook.run();
  return {
    error: work[0].error,
    notes,
    last: (await values(daybook, "select v::varchar from raw where id = 2"))[0]?.[0],
  };
}

const jsonLines = (value, type) => load("jsonl", ['{"id":1,"v":null}', `{"id":2,"v":${value}}`], type);

test.each([
  ["1.10", "text", "1.10"],
  ["1e5", "text", "1e5"],
  ["-0", "text", "-0"],
  ["-0", "double", "-0.0"],
  ["123456789012345678901234567890", "text", "123456789012345678901234567890"],
  ["9007199254740993", "bigint", "9007199254740993"],
  ["0.12345678901234567891", "decimal(38,20)", "0.12345678901234567891"],
  ["999999999.999999", "decimal(18,6)", "999999999.999999"],
  ["0.000001", "decimal(18,6)", "0.000001"],
  ['" 7 "', "integer", "7"],
  ['""', "text", ""],
  [String.raw`"\ud83d\ude00 \u00e9\n"`, "text", "😀 é\n"],
  ['{"a": 1.0}', "text", '{"a":1.0}'],
  ["true", "boolean", "true"],
])("the JSON value %s as %s is %s", async (value, type, expected) => {
  expect(await jsonLines(value, type)).toMatchObject({ error: null, last: expected });
});

test.each([
  ["1.00000000000000000001", "integer", /line 2.*does not fit/],
  ["1.00000000000000000001", "decimal(18,6)", /line 2.*does not fit/],
  ['1,"v":2', "integer", /line 2.*repeated key/],
  ["NaN", "integer", /line 2.*bare NaN/],
  [String.raw`"\ud83d"`, "text", /line 2.*half of a character/],
])("the JSON value %s as %s fails", async (value, type, message) => {
  expect((await jsonLines(value, type)).error).toMatch(message);
});

test.each([
  ["-9999.00", null],
  ["-99.90", "-99.9"],
])("`nulls` goes by the JSON number %s as it is written", async (value, expected) => {
  const lines = ['{"id":1,"v":1}', `{"id":2,"v":${value}}`];
  expect((await load("jsonl", lines, "double", { nulls: ["-9999.00", "-99.9"] })).last).toBe(expected);
});

test("keys that no column takes are named, whether the first row has them or only a later one", async () => {
  const first = '{"id": 1, "v": 1, "tags": [{"a": "]"}]}';
  expect((await load("jsonl", [first, first], "integer")).notes.join()).toMatch(/do not declare: tags\./);
  expect((await load("jsonl", [first, '{"id":2,"v":1,"new":1}'], "integer")).notes.join()).toMatch(/tags, new/);
});

test("a CSV file with one untidy value is read as if all of it were untidy", async () => {
  expect(await load("csv", ["id,v", "1,5", "2,007"], "integer")).toMatchObject({
    last: "7",
    notes: [expect.stringMatching(/leading zero/)],
  });
  expect((await load("csv", ["id,v", "1,5", "2,2.5"], "integer")).error).toMatch(/line 3.*"2\.5"/);
  expect((await load("csv", ["id,v", '1,"2,50"', "2,1.234"], "double")).error).toMatch(/"2,50", which does not fit/);
});
