// Has LibreOffice write the workbooks in this folder: node test/ingest/workbooks/make.mjs
import { execFileSync } from "node:child_process";
import { mkdtempSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

const cell = (attributes, inner = "") => `<table:table-cell ${attributes}>${inner}</table:table-cell>`;
const text = (value) =>
  cell(
    'office:value-type="string"',
    value
      .split("\n")
      .map((line) => `<text:p>${line}</text:p>`)
      .join(""),
  );
const number = (value, style = "Default") =>
  cell(`table:style-name="${style}" office:value-type="float" office:value="${value}"`);
const date = (value, style = "day") =>
  cell(`table:style-name="${style}" office:value-type="date" office:date-value="${value}"`);
const time = (value, style) =>
  cell(`table:style-name="${style}" office:value-type="time" office:time-value="${value}"`);
const flag = (value) => cell(`table:style-name="flag" office:value-type="boolean" office:boolean-value="${value}"`);
const formula = (source) => cell(`table:formula="of:=${source}"`);
const empty = cell("");

const DAY =
  '<number:day number:style="long"/><number:text>.</number:text><number:month number:style="long"/><number:text>.</number:text><number:year number:style="long"/>';
const CLOCK = '<number:hours number:style="long"/><number:text>:</number:text><number:minutes number:style="long"/>';
const FORMATS = {
  day: ["date-style", DAY],
  moment: ["date-style", `${DAY}<number:text> </number:text>${CLOCK}`],
  clock: ["time-style", CLOCK],
  elapsed: ['time-style number:truncate-on-overflow="false"', CLOCK],
  flag: ["boolean-style", "<number:boolean/>"],
  code: ["number-style", '<number:number number:decimal-places="0" number:min-integer-digits="5"/>'],
  money: [
    "number-style",
    '<number:number number:decimal-places="2" number:min-integer-digits="1" number:grouping="true"/><number:text> USD</number:text>',
  ],
};

function documentOf(sheets, { hidden = [], from1904 = false } = {}) {
  const spaces = ["office", "table", "text", "style", "config"].map(
    (name) => `xmlns:${name}="urn:oasis:names:tc:opendocument:xmlns:${name}:1.0"`,
  );
  const styles = Object.entries(FORMATS).map(
    ([name, [tag, parts]]) =>
      `<number:${tag} style:name="N${name}">${parts}</number:${tag.split(" ")[0]}><style:style style:name="${name}" style:family="table-cell" style:data-style-name="N${name}"/>`,
  );
  const tables = Object.entries(sheets).map(
    ([name, rows]) =>
      `<table:table table:name="${name}"${hidden.includes(name) ? ' table:style-name="hidden"' : ""}>${rows.map((row) => `<table:table-row>${row.join("") || empty}</table:table-row>`).join("")}</table:table>`,
  );
  return `<?xml version="1.0" encoding="UTF-8"?>
<office:document ${spaces.join(" ")} xmlns:number="urn:oasis:names:tc:opendocument:xmlns:datastyle:1.0" xmlns:ooo="http://openoffice.org/2004/office" xmlns:of="urn:oasis:names:tc:opendocument:xmlns:of:1.2" office:version="1.3" office:mimetype="application/vnd.oasis.opendocument.spreadsheet">
<office:settings><config:config-item-set config:name="ooo:view-settings"><config:config-item-map-indexed config:name="Views"><config:config-item-map-entry><config:config-item config:name="ActiveTable" config:type="string">${Object.keys(sheets).find((name) => !hidden.includes(name))}</config:config-item></config:config-item-map-entry></config:config-item-map-indexed></config:config-item-set></office:settings>
<office:automatic-styles>${styles.join("")}<style:style style:name="hidden" style:family="table"><style:table-properties table:display="false"/></style:style></office:automatic-styles>
<office:body><office:spreadsheet>${from1904 ? '<table:calculation-settings><table:null-date table:date-value="1904-01-01"/></table:calculation-settings>' : ""}${tables.join("")}</office:spreadsheet></office:body></office:document>`;
}

const ORDERS = [
  [text("Orders, January")],
  [],
  ["Order ID", "Name", "Amount", "Day", "At", "Paid", "Zip"].map(text),
  [
    number(1),
    text("Zoë &amp; €\nLtd"),
    number(1234.5, "money"),
    date("2024-01-13"),
    date("2024-01-13T08:00:00", "moment"),
    flag(true),
    number(2134, "code"),
  ],
  [],
  [
    number(2),
    empty,
    formula("0.1+0.2"),
    text("01.02.2024"),
    date("2024-02-01T23:59:59", "moment"),
    flag(false),
    text("00501"),
  ],
  [text("Total"), empty, formula("SUM([.C4:.C6])")],
];
const ODD = [
  ["id", "rate", "opens", "took", "day"].map(text),
  [number(1), number(1.234), time("PT08H00M00S", "clock"), time("PT25H30M00S", "elapsed"), date("1900-01-15")],
  [number(2), formula("1/0"), empty, empty, empty, text("CR")],
  [number(3), text("2,5"), empty, empty, date("1900-03-01")],
];
const WORKBOOKS = {
  orders: documentOf({ Lists: [[text("id")], [number(9)]], Orders: ORDERS, Blank: [[]] }, { hidden: ["Lists"] }),
  "from-1904": documentOf({ Orders: ORDERS, "Odd cells": ODD }, { from1904: true }),
  odd: documentOf({ "Odd cells": ODD }),
};

const dir = mkdtempSync(join(tmpdir(), "daybook-workbooks-"));
for (const [name, document] of Object.entries(WORKBOOKS)) writeFileSync(join(dir, `${name}.fods`), document);
const sources = Object.keys(WORKBOOKS).map((name) => `${name}.fods`);
execFileSync(
  "soffice",
  [
    `-env:UserInstallation=file://${dir}/profile`,
    "--headless",
    "--convert-to",
    "xlsx",
    "--outdir",
    import.meta.dirname,
    ...sources,
  ],
  { cwd: dir },
);
rmSync(dir, { recursive: true });
