import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadFile } from "../support/one-file.ts";
import { sandbox, values } from "../support/sandbox.ts";
import { textCell, workbookWith } from "../support/workbook.ts";
import { zipOf } from "../support/zip.ts";

const written = (name) => readFileSync(join(import.meta.dirname, `${name}.xlsx`));
const load = (content, columns, options) => loadFile(content, columns, { name: "f.xlsx", ...options });

const COLUMNS = {
  order_id: "integer",
  name: "text",
  amount: "decimal(10,2)",
  day: "date",
  at: "timestamp",
  paid: "boolean",
  zip: "text",
};
const ORDERS = [
  [1, "Zoë & €\nLtd", 1234.5, "2024-01-13", "2024-01-13T08:00:00Z", true, "02134"],
  [2, null, 0.3, "2024-02-01", "2024-02-01T23:59:59Z", false, "00501"],
];

describe("a workbook that LibreOffice wrote", () => {
  test("gives the rows of its first visible sheet, between its title and its footer", async () => {
    const { rows, notes, daybook } = await load(written("orders"), COLUMNS, { footer: "Total" });
    expect([rows, notes, (await daybook.audit()).steps]).toMatchObject([ORDERS, [], [{ arrived: 2, loaded: 2 }]]);
    expect((await daybook.logs()).attempts[0].output).toContain("left out 1 title, 1 footer line");
  });

  test("may count its days from 1904, and has its other sheets named", async () => {
    const { rows, notes } = await load(written("from-1904"), COLUMNS, { footer: "Total" });
    expect([rows, notes]).toEqual([ORDERS, [expect.stringMatching(/first sheet, "Orders".*not "Odd cells"/)]]);
  });

  test("keeps its own dates and numbers, whatever is said of those that were typed as text", async () => {
    const columns = { day: { type: "date", formats: ["%Y-%d-%m", "%m.%d.%Y"] }, amount: "double" };
    const { rows } = await load(written("orders"), columns, { footer: "Total", decimal: ",", sheet: "orders" });
    expect(rows).toEqual([
      ["2024-01-13", 1234.5],
      ["2024-01-02", 0.3],
    ]);
  });

  test("has an error cell rejected by its row, and its times read as they are shown", async () => {
    const columns = { id: "integer", rate: "double", opens: "text", took: "text", day: "date" };
    const { rows, notes, daybook } = await load(written("odd"), columns, { badRows: "reject" });
    expect(rows).toEqual([
      [1, 1.234, "08:00:00", "25:30:00", "1900-01-15"],
      [3, 2.5, null, null, "1900-03-01"],
    ]);
    expect(await values(daybook, "select line, reason from t_rejects")).toEqual([
      [3, expect.stringContaining('"rate" holds "#DIV/0!"')],
    ]);
    expect(notes).toEqual([expect.stringContaining("column 6, which has values and no name")]);
  });

  test.each([
    [{}, /f.xlsx, line 7: column "order_id" holds "Total"/],
    [{ sheet: "Sales" }, /no sheet "Sales". It has "Lists", "Orders", "Blank"/],
    [{ sheet: "Blank" }, /empty/],
  ])("fails with %j", async (options, message) =>
    expect((await load(written("orders"), COLUMNS, options)).error).toMatch(message),
  );

  test("loads from inside an archive, and fails if it is cut", async () => {
    expect(
      (await load(zipOf({ "a.xlsx": written("orders") }), COLUMNS, { name: "f.zip", footer: "Total" })).rows,
    ).toEqual(ORDERS);
    expect((await load(written("orders").subarray(0, -30), COLUMNS)).error).toMatch(/f.xlsx: It is a cut or corrupt/);
  });

  test("is read by init", async () => {
    const box = await sandbox();
    box.write({ "x/2024-01-01.xlsx": written("orders") });
    for (const args of [["init", "--from", "x"], ["run"]]) expect((await box.cli(...args)).code).toBe(0);
    expect((await box.cli("query", "select order_id, zip from landed", "--json")).json).toEqual([
      { order_id: 1, zip: "02134" },
      { order_id: 2, zip: "00501" },
    ]);
  });
});

const workbookOf = (cells, parts) => workbookWith([textCell("v"), cells], parts);

test.each([
  ["decimal(10,2)", "<x:c><x:v>19.899999999999999</x:v></x:c>", 19.9],
  ["double", "<x:c><x:v>0.30000000000000004</x:v></x:c>", 0.30000000000000004],
  ["bigint", "<x:c><x:v>1.23457E+11</x:v></x:c>", 123_457_000_000],
  ["timestamp", '<x:c s="1"><x:v>45292.333333333328</x:v></x:c>', "2024-01-01T08:00:00Z"],
  ["date", '<x:c s="1"><x:v>15</x:v></x:c>', "1900-01-15"],
  ["date", '<x:c t="d"><x:v>2024-01-02T00:00:00.000Z</x:v></x:c>', "2024-01-02"],
  ["text", '<x:c t="s"><x:v>0</x:v></x:c>', "東京\r!"],
])("a %s column reads the cell %s", async (type, cell, value) =>
  expect((await load(workbookOf(cell), { v: type })).rows).toEqual([[value]]),
);

test.each([
  [
    "a formula with no result",
    workbookOf("<x:c><x:f>1+1</x:f><x:v/></x:c>"),
    /line 2: column "v" holds a formula whose result was not saved/,
  ],
  [
    "a sheet past the limit",
    workbookOf("", { "xl/s.xml": { content: "<a/>", size: 600 * 2 ** 20 } }),
    /more than 512 MiB/,
  ],
  [
    "an entity of its own",
    workbookOf("", { "xl/texts.xml": '<!DOCTYPE a [<!ENTITY b "c">]><sst><si><t>&b;</t></si></sst>' }),
    /corrupt workbook/,
  ],
  ["the old format", Buffer.from("d0cf11e0a1b11ae1", "hex"), /old .xls format/],
])("a workbook with %s is refused", async (_, content, message) =>
  expect((await load(content, { v: "integer" })).error).toMatch(message),
);

test.each([
  [3, []],
  [5, [expect.stringContaining("line 5: A lone cell below a gap")]],
])("a lone cell in row %i is a row, and only one below a gap is told of", async (row, notes) => {
  const cells = [textCell("a") + textCell("b"), textCell("x") + textCell("y")].map((each) => `<x:row>${each}</x:row>`);
  const sheet = `<x:worksheet><x:sheetData>${cells.join("")}<x:row r="${row}">${textCell("z")}</x:row></x:sheetData></x:worksheet>`;
  const loaded = await load(workbookWith([], { "xl/s.xml": sheet }), { a: "text", b: "text" });
  expect([loaded.rows.length, loaded.notes]).toEqual([2, notes]);
});
