import { expect, test } from "vitest";
import { loadFile } from "../support/one-file.ts";
import { values } from "../support/sandbox.ts";

const NAMED = { name: "text", amount: "integer" };
const TEXTS = { name: "text", town: "text" };

test("an undeclared key that differs only by case is not taken for a declared one", async () => {
  const columns = { trade: { type: "integer", from: "t" } };
  expect((await loadFile('{"t":1,"T":3}\n{"T":2}\n', columns, { name: "f.jsonl" })).rows).toEqual([[1], [null]]);
  expect((await loadFile('{"T":2}\n{"t":1,"T":3}\n', columns, { name: "f.jsonl" })).error).toMatch(/both "t" and "T"/);
});

test("a repeated key or a bare NaN costs a row only where a declared column cannot take it", async () => {
  const lines = [
    '{"id":1,"tag":"a","tag":"b"}',
    '{"id":2,"id":3}',
    '{"id":4,"rate":NaN,"name":"NaN"}',
    '{"id":5,"name":NaN}',
    '{"id":6,"rate":-Infinity}',
  ];
  const { rows, daybook } = await loadFile(
    lines.join("\n"),
    { id: "integer", rate: "double", name: "text" },
    { name: "f.jsonl", badRows: "reject" },
  );
  expect(rows).toEqual([
    [1, null, null],
    [4, "NaN", "NaN"],
    [6, "-Infinity", null],
  ]);
  expect(await values(daybook, "select line, reason from t_rejects")).toEqual([
    [2, expect.stringMatching(/"id" has a repeated key, with both 2 and 3/)],
    [4, expect.stringMatching(/"name" holds a bare NaN/)],
  ]);
});

test("a JSON object with none of the declared columns is a bad row", async () => {
  const { error } = await loadFile('{"name":"a","town":"b"}\n{"error":"busy"}\n', TEXTS, { name: "f.jsonl" });
  expect(error).toMatch(/line 2: it has none of the declared columns: \{"error":"busy"\}/);
});

test.each([
  ['{"name":"a","amount":1}\n{"name":"b","amt":2}\n', NAMED, /"amt" in place of "amount".*renamed-fields/s],
  ['{"name":"a","amount":1,"amount_tax":1}\n{"name":"b","amount_tax":2}\n', NAMED, 2],
  ['{"name":"all","town":"x","items":[{"name":"a","town":"b"}]}', TEXTS, /Set rowsPath: "items".*lone-object/s],
  ['{"name":"a","town":"x"}\n{"name":"b","town_known":false}\n', TEXTS, 2],
  ['{"name":"a","amount":2.000}\n{"amount":1,"name":"b"}\n', NAMED, 2],
  ['{"c":{"user_id":1}}\n{"c":{"userId":2}}\n', { n: { type: "text", from: "c.user_id" } }, /line 2: "c" has "userId"/],
  ['{"c":{"id":1}}\n{"c":"c2"}\n', { n: { type: "text", from: "c.id" } }, /line 2: "c" is no object/],
  [
    '{"name":"x"}\n{"name":"y","c":{"name":"a"}}\n',
    { name: { type: "text", from: "c.name" } },
    /both "name" and "c.name"/,
  ],
  ['{"name":"a","town":"x","pets":[{"name":"b"}]}', TEXTS, 1],
  ['{"name":{"0":"a","1":"b"},"town":{"0":"c","1":"d"}}', TEXTS, /a whole column/],
  ['{"c":{"n":"a"}}\n{"c":[{"n":"b"}]}\n', { n: { type: "text", from: "c.n" } }, /line 2: "c" is a list/],
  ['{"c":{"n":"a"}}\n{"c":[]}\n{"c":null}\n', { n: { type: "text", from: "c.n" } }, 3],
])("the JSON %j gives %j", async (content, columns, expected) => {
  const { error, rows } = await loadFile(content, columns, { name: "f.json" });
  expect(error ?? rows.length).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
});

test("a key of a column's own name does not stand in for its path", async () => {
  const lines = '{"name":"x","c":{"name":"Al"}}\n{"name":"y","c":null}\n{"name":"z"}\n';
  const { rows } = await loadFile(lines, { name: { type: "text", from: "c.name" } }, { name: "f.jsonl" });
  expect(rows).toEqual([["Al"], [null], [null]]);
});

test("an optional column is not NULL while it is there under a new name, or inside a struct", async () => {
  const columns = { name: "text", discount: { type: "integer", from: "sale.discount", optional: true } };
  expect((await loadFile("name,discount_amt\na,1\n", columns)).error).toMatch(
    /"discount_amt" in place of.*renamed-fields/s,
  );
  const nested = () => "select 'a' as name, {discount: 3} as sale";
  expect((await loadFile(nested, columns, { name: "f.parquet" })).rows).toEqual([["a", 3]]);
});

test("a number in a string is in doubt as it is in CSV, whatever JSON's own numbers are beside it", async () => {
  const columns = { rate: "double", kg: "decimal(10,3)", n: "integer" };
  const load = (line, options) => loadFile(`${line}\n`, columns, { name: "f.jsonl", ...options });
  expect((await load('{"rate":0.5,"kg":"1,250","n":1}')).error).toMatch(/"1,250".*decimal/);
  expect((await load('{"rate":0.5,"kg":1,"n":"25.000"}')).error).toMatch(/"25.000".*decimal/);
  expect((await load('{"rate":0.5,"kg":"1,25","n":25.000}')).rows).toEqual([[0.5, 1.25, 25]]);
  expect((await load('{"rate":1.250,"kg":"1,250","n":"25.000"}', { decimal: "," })).rows).toEqual([
    [1.25, 1.25, 25000],
  ]);
});

test("an optional path is not NULL while its value is there in a list, or under another spelling", async () => {
  const columns = { id: "integer", email: { type: "text", from: "user.email", optional: true } };
  const load = (user, options) => loadFile(`{"id":1,"user":${user}}\n`, columns, { name: "f.jsonl", ...options });
  for (const user of ['{"Email":"a"}', '[{"email":"a"}]']) {
    expect((await load(user)).error).toMatch(/nothing at "user.email".*renamed-fields/s);
    expect((await load(user, { silence: ["renamed-fields"] })).rows).toEqual([[1, null]]);
  }
  expect((await load('"u_17"')).rows).toEqual([[1, null]]);
});

test.each(["Discount (EUR)", "Discount %"])("an optional discount is not NULL beside %s", async (name) => {
  const columns = { id: "integer", discount: { type: "integer", optional: true } };
  expect((await loadFile(`id,${name}\n1,5\n`, columns)).error).toMatch(/renamed-fields/);
});
