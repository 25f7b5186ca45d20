import { gzipSync } from "node:zlib";
import { describe, expect, test } from "vitest";
import { loadFile } from "../support/one-file.ts";
import { longTest, values } from "../support/sandbox.ts";

const COLUMNS = { order_id: "integer", name: "text", amount: "decimal(10,2)", day: "date", paid: "boolean" };
const CLEAN = 'order_id,name,amount,day,paid\n1,Zoë €,1234.50,2024-01-13,true\n2,"a, ""b""",-0.25,2024-02-01,false\n';
const ROWS = [
  [1, "Zoë €", 1234.5, "2024-01-13", true],
  [2, 'a, "b"', -0.25, "2024-02-01", false],
];
const OBJECTS = ROWS.map((row) => Object.fromEntries(Object.keys(COLUMNS).map((name, at) => [name, row[at]])));
const utf16 = (text) => Buffer.from(text, "utf16le");

/** Gives the file's rows, or its error. */
async function load(content, columns, options) {
  const { error, rows } = await loadFile(content, columns, options);
  return error ?? rows;
}

test.each([
  ["a clean file", CLEAN],
  ["a byte order mark", `\uFEFF${CLEAN}`],
  ["UTF-16", utf16(`\uFEFF${CLEAN}`)],
  ["big-endian UTF-16 with no mark", utf16(CLEAN).swap16(), { encoding: "utf-16be" }],
  ["Windows-1252", Buffer.from(CLEAN.replace("€", "\x80"), "latin1"), { encoding: "windows-1252" }],
  ["100 titles", `${"Till log\n".repeat(100)}${CLEAN}`],
  ["CRLF, and none at the end", CLEAN.trimEnd().replaceAll("\n", "\r\n")],
  ["mixed line ends", CLEAN.replace("\n", "\r\n")],
  [
    "semicolons and decimal commas",
    'order_id;name;amount;day;paid\n1;Zoë €;1.234,50;13.01.2024;WAHR\n2;"a, ""b""";-0,25;01.02.2024;FALSCH\n',
  ],
  ["thousands separators", CLEAN.replace("1234.50", '"1,234.50"')],
  ["comma-padded titles", `Orders,,,,\nby day,,,,\n,,,,\n${CLEAN}`],
  ["blank rows", `${CLEAN.replace("true\n", "true\n\n,,,,\n  \n")}\n\n`],
  [
    "stray spaces",
    ' order_id , name,amount ,day,paid\n 1 , Zoë € , 1234.50,2024-01-13 , true\n2,  "a, ""b""" ,-0.25,2024-02-01,false\n',
  ],
  [
    "headers in another case and order",
    'Paid\tDAY\tOrder-ID\tAmount\tName\textra\nyes\t13 Jan 2024\t1\t1234.5\tZoë €\t\nN\tFeb 1, 2024\t2\t-.25\t"a, ""b"""\t9\n',
  ],
  [
    "an order of dates that the file proves",
    CLEAN.replace("2024-01-13", "1/13/2024").replace("2024-02-01", "2/1/2024"),
  ],
  ["no header", CLEAN.replace(/.*\n/, ""), { header: false }],
  [
    "no header, a mark, a blank line and tabs",
    '\uFEFF\r\n1\tZoë €\t1234,50\t2024-01-13\tyes\r\n2\t"a, ""b"""\t-0,25\t2024-02-01\tno',
    { header: false },
  ],
  ["no header, and a separator after each row", CLEAN.replace(/.*\n/, "").replaceAll("\n", ",\n"), { header: false }],
  ["totals under the data", `${CLEAN}\n,Total: 2 rows,1234.25\nPrinted on Monday\n`, { footer: "Total" }],
  ["a row that begins like the footer", `${CLEAN}1 page\n`, { footer: "1" }],
  ["gzip", gzipSync(CLEAN), { name: "f.csv.gz" }],
  [
    "gzip members with zeros between",
    Buffer.concat([gzipSync(CLEAN.slice(0, 40)), Buffer.alloc(70_000), gzipSync(CLEAN.slice(40)), Buffer.alloc(8)]),
    { name: "f.csv.gz" },
  ],
  ["backslashes before quotes", CLEAN.replaceAll('""b""', '\\"b\\"'), { escape: "\\" }],
  ["backslashes and no quotes", CLEAN.replace('"a, ""b"""', 'a\\, "b"'), { escape: "\\", quote: false }],
  ["single quotes", CLEAN.replace('"a, ""b"""', `'a, "b"'`), { quote: "'" }],
  ["comments", `# it's "made\n${CLEAN.replace("true\n", 'true\n# by, "hand\n')}# the end`, { comment: "#" }],
  ["a title with a stray quote", `"Orders, 12 inch\n\n${CLEAN}`],
  ["a header that is repeated", CLEAN.replace("true\n", `true\n\uFEFF${CLEAN.split("\n")[0]}\n`)],
  ["a JSON array", JSON.stringify(OBJECTS, null, 2), { name: "f.json" }],
  ["JSON Lines", OBJECTS.map((row) => `${JSON.stringify(row)}\r\n\n`).join(""), { name: "f.jsonl" }],
  [
    "rows inside a document",
    JSON.stringify({ a: [{ b: [] }], "x]": "{", data: { items: OBJECTS }, next: null }),
    { name: "f.json", rowsPath: "data.items" },
  ],
])("%s gives the same rows", async (_, content, options) => {
  expect(await load(content, COLUMNS, options)).toEqual(ROWS);
});

test.each([
  ["timestamp", "2024-01-01T10:00+02:00", "2024-01-01T08:00:00Z"],
  ["timestamp", "2024-01-01 10:00:00.123456789", "2024-01-01T10:00:00.123456Z"],
  ["timestamp", "2024-07-01 10:00", "2024-07-01T08:00:00Z", { timezone: "Europe/Berlin" }],
  ["timestamp", "1/13/2024 12:05 AM", "2024-01-13T00:05:00Z"],
  ["timestamp", '"Mon, 01 Jan 2024 10:00:00 -0500"', "2024-01-01T15:00:00Z"],
  [{ type: "timestamp", formats: ["%m/%d/%Y", "%m/%d/%y"] }, "1/23/20", "2020-01-23T00:00:00Z"],
  [
    { type: "timestamp", formats: "%Y-%m-%dT%H:%MZ" },
    "2024-07-01T10:00Z",
    "2024-07-01T10:00:00Z",
    { timezone: "Asia/Tokyo" },
  ],
  [{ type: "timestamp", formats: "epoch_ms" }, "1209600000", "1970-01-15T00:00:00Z"],
  [{ type: "timestamp", formats: ["epoch_ms", "epoch_s"] }, "1704103201", "2024-01-01T10:00:01Z"],
  [{ type: "timestamp", formats: "epoch_ms" }, "1704103200123", "2024-01-01T10:00:00.123Z"],
  [{ type: "timestamp", formats: "%Y-%m-%d %H:%M %Z" }, "2024-07-01 10:00 Europe/London", "2024-07-01T09:00:00Z"],
  [
    { type: "timestamp", formats: "%Y-%m-%d %H:%M BST" },
    "2024-07-01 10:00 BST",
    "2024-07-01T09:00:00Z",
    { timezone: "Europe/London" },
  ],
  [{ type: "date", formats: "%d/%m/%Y" }, "01/02/2024", "2024-02-01"],
  [{ type: "date", formats: "%m/%d/%Y" }, "01/01/0001", "0001-01-01"],
  [{ type: "date", formats: "excel_serial" }, "45000", "2023-03-15"],
  ["bigint", "9007199254740993", "9007199254740993"],
  ["integer", "3.0", 3],
  ["bigint", "4E+3", 4000],
  ["bigint", "1e+05", 100_000],
  ["bigint", "-1.25E7", -12_500_000],
  ["bigint", "9.007199254740993e15", "9007199254740993"],
  ["integer", "1200e-2", 12],
  ["decimal(10,4)", "12.5e-3", 0.0125],
  ["decimal(10,2)", '"1,5E+2"', 150, { decimal: "," }],
  [{ type: "text", nulls: [] }, "NA", "NA", { nulls: ["NA"] }],
  [{ type: "double", nulls: ["-999"] }, "-999", null],
  ["double", '"1,234"', 1.234, { decimal: "," }],
  ["double", '"1,234"', 1234, { decimal: "." }],
  ["double", "NA", null, { nulls: ["NA"] }],
  ["text", " a ", " a ", { trim: false }],
])("%j reads %s", async (type, text, value, options) => {
  expect(await load(`v,other\n${text},x\n`, { v: type }, options)).toEqual([[value]]);
});

test.each([
  ["date", "01/02/2024", /day first or month first.*formats/],
  ["double", '"1,234"', /decimal: "\." or decimal: ","/],
  ["integer", "2.75", /does not fit the type integer/],
  ["integer", "2147483648", /does not fit/],
  ["integer", "1.25e1", /does not fit/],
  ["decimal(5,2)", "1e-3", /does not fit/],
  ["bigint", "1.23457E+11", /how a spreadsheet shortens a long number/],
  ["integer", "12.000", /decimal: "\." or decimal: ","/],
  ["decimal(10,2)", "1.200", /decimal: "\." or decimal: ","/],
  ["bigint", "5.012E+12", /how a spreadsheet shortens a long number/],
  ["decimal(18,2)", "1.23457E+11", /how a spreadsheet shortens a long number/],
  [{ type: "timestamp", formats: "epoch_ms" }, "1704103201", /does not fit/],
  ["decimal(5,2)", "1.005", /does not fit/],
  ["double", "1e999", /does not fit/],
  ["date", "2024-01-01 10:00:00", /time of day/],
  ["timestamp", "2024-02-30", /does not fit/],
  ["timestamp", "1/2/20", /does not fit/],
  [{ type: "timestamp", formats: "epoch_s" }, "1704103200123", /does not fit/],
  [{ type: "timestamp", formats: "%Y-%m-%d %H:%M %Z" }, "2024-07-01 10:00 BST", /abbreviation has many meanings/],
  [{ type: "timestamp", formats: "%Y-%m-%d %H:%M %Z" }, "2024-07-01 10:00 Europe/Nowhere", /does not fit/],
  ["boolean", "maybe", /does not fit/],
])("%j refuses %s, naming file, line, column and value", async (type, text, message) => {
  const error = await load(`v,other\n,"two\nlines"\n\n${text},x\n`, { v: type });
  expect(error).toContain(`2024-01-01/f.csv, line 5: column "v" holds "${text.replaceAll('"', "")}"`);
  expect(error).toMatch(message);
});

const flipped = (bytes, at) => Buffer.from(bytes).fill(bytes.at(at) ^ 1, bytes.length + at, bytes.length + at + 1);

test.each([
  ["an empty file", "", /empty/],
  ["no header", "1,a,2,2024-01-01,true\n", /header/],
  ["no header and too few fields", "1,a\n", /first row has 2 fields, and `columns` declares 5/, { header: false }],
  ["no header and two possible separators", "1;2,5;3,5;4,5;5,5\n", /could be "," or ";"/, { header: false }],
  ["a header where none is declared", CLEAN, /first row has the columns' own names/, { header: false }],
  ["a file cut before its footer", CLEAN, /begins with "Total", so it may be cut/, { footer: "Total" }],
  ["totals with no `footer`", `${CLEAN}Total,2\n`, /line 4.*set `footer`/s],
  ["a repeated name", CLEAN.replace("paid\n", "paid,amount\n"), /"amount#1" is the first/],
  ["a lacking column", "order_id,name\n1,a\n", /no column "amount".*optional/],
  ["two columns that match", CLEAN.replace("paid\n", "paid,Order ID\n"), /could be any of "order_id", "Order ID"/],
  ["a cut row", CLEAN.slice(0, -18), /line 3: The row has 3 fields/],
  ["a cut quote", CLEAN.slice(0, -28), /line 3: A quote is never closed/],
  ["a quote that swallows a row", 'order_id,name,amount,day,paid\n1,"a,1,,\n2,"b",1,,\n', /line 2: A quote/],
  ["a cut character", Buffer.from("order_id,amount,day,paid,name\n1,,,,ë€").subarray(0, -1), /is not UTF-8/],
  ["Windows-1252 with no `encoding`", Buffer.from(CLEAN.replace("€", "\x80"), "latin1"), /is not UTF-8.*`encoding`/],
  ["UTF-16 with no mark and no `encoding`", utf16(CLEAN), /zero bytes.*`encoding`/],
  ["UTF-8 under another `encoding`", CLEAN, /is valid UTF-8/, { encoding: "windows-1252" }],
  ["101 titles", `${"Till log\n".repeat(101)}${CLEAN}`, /No header.*first 101 lines/],
  ["10,001 columns", CLEAN.replace("paid\n", `paid${",x".repeat(9996)}\n`), /10,001 columns/],
  ["zeroes at the end", Buffer.concat([Buffer.from(CLEAN.repeat(4)), Buffer.alloc(64)]), /zero bytes/],
  ["cut gzip", gzipSync(CLEAN).subarray(0, -9), /cut or corrupt gzip/],
  ["a bad gzip checksum", flipped(gzipSync(CLEAN), -6), /cut or corrupt gzip/],
  ["a row past the limit", `${CLEAN}3,"${"x".repeat(17 << 20)}",1,,\n`, /line 4: The row is longer than 16 MiB/],
  ["cut JSON", JSON.stringify(OBJECTS).slice(0, -1), /cut/, { name: "f.json" }],
  [
    "JSON with a repeated key",
    JSON.stringify([OBJECTS[0]]).replace("{", '\n{"name": "a",'),
    /line 2: column "name" has a repeated key/,
    { name: "f.json" },
  ],
  ["JSON nested past the limit", `[{"a":${"[".repeat(5000)}`, /nested more than 200/, { name: "f.json" }],
  ["JSON whose rows are inside", JSON.stringify({ items: OBJECTS }), /rowsPath: "items"/, { name: "f.json" }],
  ["JSON with no such rows", '{"error": "quota"}', /no array at "items"/, { name: "f.json", rowsPath: "items" }],
  ["cut Parquet", "PAR1\x15 and no more", /cut or corrupt Parquet/, { name: "f.parquet" }],
])("%s fails", async (_, content, message, options) => {
  expect(await load(content, COLUMNS, options)).toMatch(message);
});

test("a repeated name is picked by its number, and one that stands alone is only the first", async () => {
  const columns = {
    net: { type: "integer", from: "Amount#1" },
    gross: { type: "integer", from: "Amount#2", optional: true },
  };
  expect(await load("Amount,id,Amount\n1,2,3\n", columns)).toEqual([[1, 3]]);
  expect(await load("id,Amount\n2,1\n", columns)).toEqual([[1, null]]);
});

test("with no header, an empty file has no rows, and optional fields may be absent at the end", async () => {
  const columns = { a: "integer", b: { type: "integer", optional: true } };
  expect(await load("", columns, { header: false })).toEqual([]);
  expect(await load("1,2,3\n", { ...columns, a: "text" }, { header: false })).toMatch(/has 3 fields/);
  expect(await load("1\n2\n", columns, { header: false })).toEqual([
    [1, null],
    [2, null],
  ]);
});

test("JSON numbers keep every digit, and paths reach into rows", async () => {
  const columns = { exact: "decimal(30,10)", typed: "text", depth: { type: "double", from: "g.c.2" }, g: "json" };
  const rows = await load(
    '{"exact": 12345678901234567890.0123456789, "typed": 1.50, "g": {"c": [1, 2, 3.5]}}',
    columns,
    { name: "f.json" },
  );
  expect(rows).toEqual([["12345678901234567890.0123456789", "1.50", 3.5, { c: [1, 2, 3.5] }]]);
});

test("text that looks numeric stays as typed", async () => {
  const rows = await load(`v\n${"1.5\n".repeat(25_000)}1.5.1\n007\n`, { v: "text" });
  expect([rows.length, ...rows.slice(-3)]).toEqual([25_002, ["1.5"], ["1.5.1"], ["007"]]);
});

describe("Parquet", () => {
  test("timestamps become instants, and digits below a microsecond can be given up", async () => {
    const select = () => "select timestamp '2024-01-01 10:00' as a, '2024-01-01 10:00:00.999999999'::timestamp_ns as b";
    expect(
      await load(select, null, { name: "f[1].parquet", timezone: "Asia/Tokyo", silence: ["nanoseconds"] }),
    ).toEqual([["2024-01-01T01:00:00Z", "2024-01-01T01:00:00.999999Z"]]);
  });

  test("declared columns are converted with nothing rounded", async () => {
    expect(await load(() => "select 2.0::double as V", { v: "integer" }, { name: "f.parquet" })).toEqual([[2]]);
    expect(await load(() => "select 2.5::double as v", { v: "integer" }, { name: "f.parquet" })).toMatch(
      /row 1: column "v" holds "2.5"/,
    );
  });
});

longTest("a wide file keeps each value in its row and column, and a bad one is named", async () => {
  const [width, height] = [150, 5000];
  const columns = Object.fromEntries(
    Array.from({ length: width }, (_, at) => [`c${at}`, at % 2 ? "decimal(10,2)" : "integer"]),
  );
  const line = (row) =>
    Array.from({ length: width }, (_, at) =>
      row === 4000 && at === 140 ? "x" : `${row + at}${at % 2 ? ",5" : ""}`,
    ).join(";");
  const content = [Object.keys(columns).join(";"), ...Array.from({ length: height }, (_, row) => line(row))].join("\n");
  const { daybook } = await loadFile(
    content,
    { ...columns, file: { type: "text", from: "$file" } },
    { badRows: "reject" },
  );
  expect(
    await values(daybook, "select count(*) from t where c64 = c0 + 64 and c149 = c0 + 149.5 and file like '%f.csv'"),
  ).toEqual([[height - 1]]);
  expect(await values(daybook, "select line, reason from t_rejects")).toEqual([
    [4002, expect.stringContaining('"c140" holds "x"')],
  ]);
});

test.each([
  ["a;b\n52.5201;1,789\n", /decimal: "\." or decimal: ","/],
  ["a\tb\n1.200\t2,500\n", /decimal: "\." or decimal: ","/],
  ["a;b\n1,234.5;1,789\n", [[1234.5, 1789]]],
  ["a\tb\n1.25\t2,500\n", [[1.25, 2500]]],
])("a comma in %j groups thousands only where the file shows that", async (text, expected) => {
  const found = await load(text, { a: "double", b: "double" });
  expect(found).toEqual(expected instanceof RegExp ? expect.stringMatching(expected) : expected);
});
