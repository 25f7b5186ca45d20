import { readFileSync } from "node:fs";
import { join } from "node:path";
import { describe, expect, test } from "vitest";
import { loadFile } from "../../support/one-file.ts";
import { longTest, sandbox, values } from "../../support/sandbox.ts";
import { sheetsWith, textCell, workbookWith } from "../../support/workbook.ts";
import { zipOf } from "../../support/zip.ts";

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
    expect([rows, notes]).toEqual([ORDERS, [expect.stringMatching(/Only its sheet "Orders".*not "Odd cells"/)]]);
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
    [{}, /f.xlsx, line 7: It sums up other rows.*`footer`/],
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

  longTest("is read by init", async () => {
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
  ["decimal(10,2)", "<x:c><x:v>5.999999999994543E-2</x:v></x:c>", 0.06],
  ["text", "<x:c><x:v>4111111111111111</x:v></x:c>", "4111111111111111"],
  ["timestamp", '<x:c t="d"><x:v>2024-01-02T07:59:59.999999790</x:v></x:c>', "2024-01-02T08:00:00Z"],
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
    "a formula that its writer did not work out",
    workbookOf("<x:c><x:f>1+1</x:f><x:v>0</x:v></x:c>", {
      "xl/workbook.xml":
        '<workbook><sheets><sheet name="S" r:id="worksheet"/></sheets><calcPr fullCalcOnLoad="1"/></workbook>',
    }),
    /result was not saved/,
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
  [3, 2],
  [5, expect.stringMatching(/line 5: It ends the file as a footnote would/)],
])("a lone cell in row %i is a row, unless it is below a gap", async (row, expected) => {
  const cells = [textCell("a") + textCell("b"), textCell("x") + textCell("y")].map((each) => `<x:row>${each}</x:row>`);
  const sheet = `<x:worksheet><x:sheetData>${cells.join("")}<x:row r="${row}">${textCell("z")}</x:row></x:sheetData></x:worksheet>`;
  const { error, rows } = await load(workbookWith([], { "xl/s.xml": sheet }), { a: "text", b: "text" });
  expect(error ?? rows.length).toEqual(expected);
});

test("an error cell is no text, unless it is one of the `nulls`", async () => {
  const book = workbookOf('<x:c t="e"><x:v>#N/A</x:v></x:c>');
  expect((await load(book, { v: "text" })).error).toMatch(/"#N\/A", which is a spreadsheet's error/);
  expect((await load(book, { v: "text" }, { nulls: ["#N/A"] })).rows).toEqual([[null]]);
});

test.each([
  ["00000", 2134, "02134"],
  ["000\\-00\\-0000", 12345678, "012-34-5678"],
  ['0#" "##" "##" "##" "##', 612345678, "06 12 34 56 78"],
  ['"0"#', 612, "0612"],
  ["0", 1.5, "1.5"],
  ["#,##0.00", 1234, "1234"],
])("the format %s gives %d as the text %s, and as itself in a number's column", async (code, stored, text) => {
  const styles = `<styleSheet><numFmts><numFmt numFmtId="164" formatCode='${code}'/></numFmts><cellXfs>
    <mc:AlternateContent><mc:Choice><xf numFmtId="14"/></mc:Choice><mc:Fallback><xf numFmtId="14"/></mc:Fallback></mc:AlternateContent>
    <xf numFmtId="164"/></cellXfs></styleSheet>`;
  const book = workbookOf(`<x:c s="1"><x:v>${stored}</x:v></x:c>`, { "xl/styles.xml": styles });
  expect([(await load(book, { v: "text" })).rows, (await load(book, { v: "double" })).rows]).toEqual([
    [[text]],
    [[stored]],
  ]);
});

describe("a workbook with several sheets", () => {
  const TABLE = {
    name: "text",
    n: "integer",
    a: { type: "text", optional: true },
    b: { type: "text", optional: true },
  };
  const sheets = {
    Cover: [["Monthly report"], ["Made by the till"]],
    "Sales 2024-01-01": [
      ["name", "n"],
      ["a", "1"],
    ],
    "Sales 2023-12-31": [
      ["name", "n"],
      ["b", "2"],
    ],
  };

  test.each([
    ["Sales *", ["a", "b"]],
    ["Sales {{ ds }}", ["a"]],
  ])("gives those that %s names", async (sheet, names) =>
    expect((await load(sheetsWith(sheets), TABLE, { sheet })).rows.map(([name]) => name)).toEqual(names),
  );

  test.each([
    [
      [
        ["name", "n"],
        ["b", "2"],
      ],
    ],
    [[["continued"], ["b", "2"]]],
  ])("fails if its second holds %j", async (second) =>
    expect((await load(sheetsWith({ S: sheets["Sales 2024-01-01"], T: second }), TABLE)).error).toMatch(
      /"T" may have rows.*`sheet`/,
    ),
  );

  test("fails if two that it gives have the same cells", async () => {
    const same = sheets["Sales 2024-01-01"];
    expect((await load(sheetsWith({ S: same, "S (2)": same }), TABLE, { sheet: "*" })).error).toMatch(
      /hold the same.*`copies/,
    );
  });

  longTest("has init take those with the table, and say so", async () => {
    const box = await sandbox();
    box.write({ "x/2024-01-01.xlsx": sheetsWith(sheets) });
    expect((await box.cli("init", "--from", "x")).stdout).toMatch(/check: .*"Cover".*`sheet`/);
    await box.cli("run");
    expect((await box.cli("query", "select sum(n) as n from landed", "--json")).json).toEqual([{ n: 3 }]);
  });
});

test.each([
  ["A2:A3", undefined, expect.stringMatching(/line 3: The cells A2:A3 are merged.*merged-cells/s)],
  ["A2:A3", ["merged-cells"], 2],
  ["C2:C3", undefined, 2],
  ["A3:A4", undefined, 2],
  ["A1:A2", undefined, expect.stringMatching(/line 2: The cells A1:A2/)],
  ["A2:C2", undefined, expect.stringMatching(/line 2: The cells A2:C2/)],
  ["B2:C2", undefined, 2],
])("the merged cells %s, with %j silenced", async (range, silence, expected) => {
  const rows = [
    ["a", "b", "c"],
    ["x", "y", "z"],
    ["", "v", ""],
  ].map((row) => `<x:row>${row.map(textCell).join("")}</x:row>`);
  const sheet = `<x:worksheet><x:sheetData>${rows.join("")}</x:sheetData><x:mergeCells><x:mergeCell ref="${range}"/></x:mergeCells></x:worksheet>`;
  const loaded = await load(workbookWith([], { "xl/s.xml": sheet }), { a: "text", b: "text" }, { silence });
  expect(loaded.error ?? loaded.rows.length).toEqual(expected);
});

test.each([
  [["Kunde", "Tag", "Betrag"], ["b", "2024-01-01", "2"], expect.stringMatching(/"T" may have rows/)],
  [["Region", "Rows", "Sum"], ["North", "1", "2"], 1],
])("a second sheet with the header %j is in doubt only if its rows are alike", async (header, row, expected) => {
  const book = sheetsWith({
    S: [
      ["name", "day", "n"],
      ["a", "2024-01-01", "1"],
    ],
    T: [header, row],
  });
  const { error, rows } = await load(book, { name: "text", day: "date", n: "integer" });
  expect(error ?? rows.length).toEqual(expected);
});

test("a sheet's row that begins like a comment is in doubt", async () => {
  const book = sheetsWith({
    S: [
      ["name", "n"],
      ["# by hand", ""],
      ["#1001", "2"],
    ],
  });
  expect((await load(book, { name: "text", n: "integer" }, { comment: "#" })).error).toMatch(/line 3: .*"comments"/s);
});

test("a duration of over a day in a clock's format is no date in 1900", async () => {
  const styles = '<styleSheet><cellXfs><xf numFmtId="0"/><xf numFmtId="20"/></cellXfs></styleSheet>';
  const book = workbookOf('<x:c s="1"><x:v>1.25</x:v></x:c>', { "xl/styles.xml": styles });
  expect((await load(book, { v: "text" })).rows).toEqual([["30:00:00"]]);
});

test.each([
  ["SUM($B$2:B3)", expect.stringMatching(/line 4: It sums up other rows/)],
  ["SUBTOTAL(109,Table1[n])", expect.stringMatching(/line 4: It sums up other rows/)],
  ["SUM(C2:C4)", 33],
])("a row whose figure in column B is %s, far from the end", async (formula, expected) => {
  const row = (name) => textCell(name) + textCell("1");
  const rows = [
    textCell("name") + textCell("n"),
    row("a"),
    row("b"),
    `${textCell("September")}<x:c><x:f>${formula}</x:f><x:v>2</x:v></x:c>`,
  ];
  const loaded = await load(workbookWith([...rows, ...Array(30).fill(row("c"))]), { name: "text", n: "integer" });
  expect(loaded.error ?? loaded.rows.length).toEqual(expected);
});

test("what stands beside a table makes no row, and a sheet with fewer columns is a summary", async () => {
  const S = [
    ["name", "town", "n"],
    ["a", "x", "1", "", "5"],
    ["b", "y", "2", "Total:", "5"],
    ["", "", "", "checked by Ann"],
  ];
  const book = sheetsWith({
    S,
    T: [
      ["town", "n"],
      ["x", "1"],
    ],
  });
  expect((await load(book, { name: "text", town: "text", n: "integer" })).rows).toEqual([
    ["a", "x", 1],
    ["b", "y", 2],
  ]);
});
