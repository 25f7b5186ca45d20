// A line that may be no row fails until it is silenced, and its nearest innocent case loads.
import { files } from "daybook";
import fc from "fast-check";
import { expect, test } from "vitest";
import { loadFile } from "../support/one-file.ts";
import { sandbox } from "../support/sandbox.ts";

const NAMED = { name: "text", amount: "integer" };
const TEXTS = { name: "text", town: "text" };

const WIDE = { ...TEXTS, n: "integer" };
const THREE = { a: "text", b: "text", c: "text" };
const SHOPS = "name,amount\na,100\nb,200\nc,400\n";
const FOOTER = { footer: "Total" };

// Each has the rule that it fails by, its line, and how many rows it gives once that rule is silenced.
test.each([
  ["a row above the header that lacks its number", "a,b,\nname,town,n\nc,d,1\n", WIDE, "titles", 1, 1],
  ["a statement's caption", "Name,Town\nDE12,Bonn\n\nname,town,n\nc,d,1\n", WIDE, "titles", 1, 1],
  ["the header of one column again", "name\nann\nname\nbob\n", { name: "text" }, "titles", 3, 3],
  ["rows from before the writer gained a column", "ann,5\nname,n,town\nc,1,x\n", WIDE, "titles", 1, 1],
  ["a sparse row of text above the header", "2,bob,\na,b,c\nx,y,z\n", THREE, "titles", 1, 1],
  ["a full row with an odd amount above the header", "A0,$4.00\nname,amount\na,1\n", NAMED, "titles", 1, 1],
  ["numbers above the header", "7,8,9\nname,amount\na,4\n", NAMED, "titles", 1, 1],
  ["an average below the footer", "name,amount\na,1\nTotal,1\nAverage,1\n", NAMED, "footer", 4, 1, FOOTER],
  ["sparse rows below the footer", "a,b,c\nx,p,q\nEND,,\ny,p,\n", THREE, "footer", 4, 1, { footer: "END" }],
  ["short rows below the footer", "name,n,town\na,1,x\nTotal,1,\nb,2\n", WIDE, "footer", 4, 1, FOOTER],
  ["a last row that begins like the footer", "name,amount\na,1\nTotal Wine,1\n", NAMED, "footer", 3, 1, FOOTER],
  ["a subtotal above the footer", "name,amount\nTotal,0\na,1\nTotal,1\n", NAMED, "totals", 2, 2, FOOTER],
  ["totals", `${SHOPS}Total,700\n`, NAMED, "totals", 5, 4],
  ["small totals under a longer label", "name,amount\na,12\nb,23\nc,7\nd,31\nTOTAL EUR,73\n", NAMED, "totals", 6, 5],
  [
    "totals by currency",
    "name,town,n\na,EUR,105\nb,USD,202\nc,EUR,50\nd,USD,70\nTotal,EUR,155\nTotal,USD,272\n",
    WIDE,
    "totals",
    6,
    6,
  ],
  ["two sums under any label", "a,b,c\nx,1,10.50\ny,2,20.25\nz,4,5.00\nNet,7,35.75\n", THREE, "totals", 5, 4],
  ["a sum below a gap", `${SHOPS}\nSummary,700\n`, NAMED, "totals", 6, 4],
  ["a footer that sums up rows which are missing", `${SHOPS}Total,3500\n`, NAMED, "footer", 5, 3, FOOTER],
  [
    "a second part's footer that sums up missing rows",
    `${SHOPS}Total,700\n${SHOPS}Total,3500\n`,
    NAMED,
    "footer",
    10,
    6,
    FOOTER,
  ],
  ["a first part with no footer", `name,amount\nz,50\n${SHOPS}Total,700\n`, NAMED, "footer", 3, 4, FOOTER],
  ["a day's totals in German", `${SHOPS}Tagessumme,700\n`, NAMED, "totals", 5, 4],
  ["totals of more rows than are there", `${SHOPS}Total,9700\n`, NAMED, "totals", 5, 4],
  ["totals that name their currencies", `${SHOPS}d,50\nTotal EUR,500\nTotal USD,250\n`, NAMED, "totals", 6, 6],
  ["a count of the rows beside their sum", `${SHOPS}3 rows,700\n`, NAMED, "footnotes", 5, 4],
  ["totals at the top", "name,amount\nTotal,300\na,100\nb,200\n", NAMED, "totals", 2, 3],
  ["totals above more figures", `${SHOPS}Total,700\nAverage,233\nMin,100\nMax,400\n`, NAMED, "totals", 5, 7],
  ["a subtotal above more rows", `${SHOPS}Subtotal,700\nd,1\ne,2\nf,3\ng,4\n`, NAMED, "totals", 5, 8],
  [
    "a spreadsheet's subtotals",
    `${SHOPS}North Total,700\nGrand Total,700\n`,
    NAMED,
    "totals",
    5,
    4,
    { footer: "Grand Total" },
  ],
  ["totals of all regions", `${SHOPS}All regions,700\n`, NAMED, "totals", 5, 4],
  ["totals of figures that were rounded", `${SHOPS}Total,701\n`, NAMED, "totals", 5, 4],
  ["totals with their label further on", "town,name,n\nx,a,100\nx,b,200\nx,Total,300\n", WIDE, "totals", 4, 3],
  ["totals with no label", "name,n,town\na,100,EUR\nb,200,EUR\n,300,EUR\n", WIDE, "totals", 4, 3],
  ["totals of amounts in brackets", "name,town\na,500\nb,(20)\nTotal,480\n", TEXTS, "totals", 4, 3],
  [
    "totals beside an average",
    "name,amount,avg\na,10,12.5\nb,20,14.1\nTotal,30,13.3\n",
    { ...NAMED, avg: "double" },
    "totals",
    4,
    3,
  ],
  ["a grand total of distinct things", `${SHOPS}Grand Total,650\n`, NAMED, "totals", 5, 4],
  ["a subtotal far from the end", `${SHOPS}Subtotal,700\n${"d,1\n".repeat(30)}`, NAMED, "totals", 5, 34],
  [
    "totals far above the footer",
    `${SHOPS}North total,700\n${"d,1\n".repeat(30)}End\n`,
    NAMED,
    "totals",
    5,
    34,
    { footer: "End" },
  ],
  ["the title of a second table", `${SHOPS}\nRefunds,\nname,amount\nd,5\n`, NAMED, "footnotes", 6, 5],
  [
    "stray quotes round a bad row",
    'name,town,n\na,"big,3\nb,c,N/A\nd,e\nf,g,1\nh,2",4\n',
    WIDE,
    "multiline-fields",
    2,
    1,
  ],
  [
    "totals of amounts with a currency",
    "name,town\na,CHF 100.50\nb,CHF 200.25\nTotal,CHF 300.75\n",
    TEXTS,
    "totals",
    4,
    3,
  ],
  ["totals that are no sums, and lack a town", "name,town,n\na,x,5\nb,y,6\nc,z,7\nTotal,,12\n", WIDE, "totals", 5, 4],
  ["totals of durations", "name,town\na,1:30\nb,0:45\nTotal,2:15\n", TEXTS, "totals", 4, 3],
  ["an average", `${SHOPS}Average,233\n`, NAMED, "totals", 5, 4],
  ["an order number under `comment`", `${SHOPS}# a remark, 5\n#1001,10\n`, NAMED, "comments", 6, 3, { comment: "#" }],
  ["totals under any label", "name,town,n\na,x,100\nb,y,200\nc,z,400\nYTD,,700\n", WIDE, "totals", 5, 4],
  ["totals of shares", "name,town\na,20%\nb,80%\nTotal,100%\n", TEXTS, "totals", 4, 3],
  ["a rule under the header", "name,town\n----,----\na,b\n", TEXTS, "footnotes", 2, 2],
  ["a separator in a row that ends empty", 'a,b,c\n"x,1",y,\nSmith, John,z,\np,q,r\n', THREE, "unnamed-column", 3, 3],
  ["an error cell under `comment`", "n,name,town\n1,a,b\n#N/A,c,d\n", WIDE, "comments", 3, 1, { comment: "#" }],
  ["stray quotes round a comma", 'n,name,town\n1,a,"big, red\n2,b,12"\n3,c,d\n', WIDE, "multiline-fields", 2, 2],
  ["a subtotal in capitals", `${SHOPS}SUB TOTAL,700\n${"d,1\n".repeat(30)}`, NAMED, "totals", 5, 34],
  [
    "groups' heads above a footer",
    `name,amount\nNorth,300\na,100\nb,200\nSouth,50\nc,50\nTotal,350\n`,
    NAMED,
    "totals",
    7,
    5,
    FOOTER,
  ],
  ["a source in the second column", "name,town\na,b\n,Source: ERP\n", TEXTS, "footnotes", 3, 2],
  ["a total with a colon that is no sum", `${SHOPS}Total:,45\n`, NAMED, "totals", 5, 4],
  [
    "a note in the second column, below a gap",
    "name,town\na,b\nc,d\n\n,Figures exclude VAT\n",
    TEXTS,
    "footnotes",
    5,
    3,
  ],
  ["stray quotes in one column", 'name\n"a@x.test\nb@x.test"\nc@x.test\n', { name: "text" }, "multiline-fields", 2, 2],
  ["a footer that counts more rows", `${SHOPS}Record count,900\n`, NAMED, "footer", 5, 3, { footer: "Record count" }],
  ["a note of two cells below a gap", "name,town\na,b\nc,d\n\nSource:,ONS\n", TEXTS, "footnotes", 5, 3],
  ["a placeholder", "name,town\nNo data available,\n", TEXTS, "footnotes", 2, 1],
  ["totals in rupees", "name,town\na,₹10.50\nb,₹20.25\nTotal,₹30.75\n", TEXTS, "totals", 4, 3],
  ["a margin named All", `${SHOPS}All,700\n`, NAMED, "totals", 5, 4],
  ["a source", `${SHOPS}Source: the till,\n`, NAMED, "footnotes", 5, 4],
  ["a count of the rows", `${SHOPS}\nRow count:,3\n`, NAMED, "footnotes", 6, 4],
  ["who made the file", `${SHOPS}Generated by SAP on 2026-09-01,\n`, NAMED, "footnotes", 5, 4],
  ["a client's count", "name\na\nb\n(2 rows)\n", { name: "text" }, "footnotes", 4, 3],
  ["stray quotes in a TSV file", 'name\ttown\na\t"b\nc\td"\n', TEXTS, "multiline-fields", 2, 1],
  ["stray quotes among texts", 'a,b,c\nann,"Big TV,x\nbob,TV 55",y\ncy,z,z\n', THREE, "multiline-fields", 2, 2],
  ["stray quotes round a trailing comma", 'a,b,c\nann,"Big,x\ndi,e,f,\nbob,55",y\n', THREE, "multiline-fields", 2, 1],
  ["a value past the last name", "name,amount,,\na,1,,\nb,2,CR,\n", NAMED, "unnamed-column", 3, 2],
  ["half an emoji", '{"name":"a\\ud83d","town":"b"}', TEXTS, "cut-characters", 1, 1],
])("%s fails until it is silenced", async (_, content, columns, rule, line, count, options) => {
  const load = (more) => loadFile(content, columns, { name: "f", ...options, ...more });
  expect((await load()).error).toMatch(new RegExp(`line ${line}: .*silence: \\["${rule}"\\]`, "s"));
  expect((await load({ silence: [rule] })).rows).toHaveLength(count);
});

test.each([
  ["a value that is nearly its one column's name", "name\nann\nName\n", { name: "text" }, 2],
  ["a shop named Total", `${SHOPS}Total,250\n`, NAMED, 4],
  ["one that comes first", "name,amount\nTotal,250\na,100\nb,200\n", NAMED, 3],
  ["one whose figure is that of the row above", "name,amount\na,1\nTotal Wine,1\n", NAMED, 2],
  ["one whose id is the sum of the others", "n,name,town\n1,a,x\n2,b,y\n3,Total,z\n", WIDE, 3],
  ["a shoe named All Star", "name,amount\nBoot,1\nSandal,1\nAll Star,2\n", NAMED, 3],
  ["a last row with no name", `${SHOPS},50\n`, NAMED, 4],
  ["a last row with only a name", `${SHOPS}d,\n`, NAMED, 4],
  ["a grade named Average", `${SHOPS}Average,9\n`, NAMED, 4],
  ["a shop named Total that has its town", "name,town,n\na,x,5\nb,y,6\nc,z,7\nTotal,w,12\n", WIDE, 4],
  ["a row that is commented out", `${SHOPS}# d,1\n#note, not a row\n`, NAMED, 3, { comment: "#" }],
  ["a JSON row that lacks some columns", '{"name":"a","town":"b"}\n{"town":null}\n', TEXTS, 2],
  ["rows that all end in a separator", "name,town\na,b,\nc,,\n", TEXTS, 2],
  ["a quotation over two lines", 'name,town\na,"""Quoted\nacross"" lines"\nTotal,b\n', TEXTS, 2],
  ["a rating named Average", "n,name,town\n1,Good,4\n2,Poor,2\n3,Average,3\n", WIDE, 3],
  ["a reply with no owner", "name,town\na,b\nRe: invoice,\n", TEXTS, 2],
  ["a last row with a gap and a large figure", "name,town,n\na,x,100\nb,y,200\nc,z,400\nd,,900\n", WIDE, 4],
  ["a shop named Total in the year of the row above", "name,town,n\nShell,2026,500\nTotal,2026,731\n", WIDE, 2],
  ["its price with no town", "name,n,town\na,17,x\nb,16,y\nc,18,z\nTotal,19,\n", WIDE, 4],
  ["a rating of Average with no comment", "a,b,c\nGood,x,p\nPoor,y,q\nGood,z,r\nAverage,w,\n", THREE, 4],
  ["a product that ends in Total", "name,n,town\na,1,5.00\nb,1,2.50\nColgate Total,2,3.99\n", WIDE, 3],
  ["a credit that is repeated", "a,b,c\n100.00,,x\n,50.25,x\n,50.25,x\n", THREE, 3],
  ["a cleaner for all purposes", "name,amount\na,100\nb,200\nAll Purpose Cleaner,300\n", NAMED, 3],
  ["a title with a colon and no year", `${SHOPS}Dune: Part Three,\n`, NAMED, 4],
  ["a letter of three lines", 'name,town\nHello,"Hi Ann,\nThanks,\nBob"\n', TEXTS, 1],
  ["a JSON number with an exponent", '{"name":"a","amount":1.5E+11}', { ...NAMED, amount: "bigint" }, 1],
  ["two lines of prose in one column", 'name\n"Dear Ann,\nall is well"\n', { name: "text" }, 1],
  ["a gift with no name among others", "name,amount\na,50\nb,50\n,100\nb,50\n", NAMED, 4],
  ["a payout of the charges above", "name,n,town\nt1,100,a\nt2,200,b\nt3,400,c\nt4,700,\n", WIDE, 4],
  ["a footer with a longer label", "name,amount\na,5\nb,6\nTotal units,11\n", NAMED, 2, FOOTER],
  ["a footer that counts the rows", `${SHOPS}Record count,3\n`, NAMED, 3, { footer: "Record count" }],
  ["two exports with their titles", "Account:,4711\nname,amount\na,1\nAccount:,4712\nname,amount\nb,2\n", NAMED, 2],
  [
    "joined exports whose rows begin as their titles do",
    "Store 1\nname,amount\nStore 1,5\nStore 2\nname,amount\nStore 2,6\nStore 2,7\nStore 3\nname,amount\nStore 3,8\n",
    NAMED,
    4,
  ],
  ["a row that begins as the title does", "Sales\nname,amount\nSales,1\nb,2\nSales,3\n", NAMED, 3],
  ["two sales at a shop named Total", `${SHOPS}Total,150\nTotal,250\n`, NAMED, 5],
  ["a band named Count", `${SHOPS}Count,9\n`, NAMED, 4],
  ["a quote inside an unquoted field", 'name,town\n5" disk,a\n3" disk,b\n', TEXTS, 2],
  ["an address of two lines", 'a,b,c\nann,"12 High St, Flat 2\nLeeds, UK",y\n', THREE, 1],
  ["balances above the header", "Opening:,5\nClosing:,6\nname,amount\na,1\n", NAMED, 1],
  ["a source below the footer", `${SHOPS}Total,700\nSource,the till\n`, NAMED, 3, FOOTER],
])("%s loads with no option", async (_, content, columns, count, options) => {
  const { rows, notes } = await loadFile(content, columns, { name: "f", ...options });
  expect([rows?.length, notes]).toEqual([count, []]);
});

test.each([
  [["%d/%m/%Y", "%m/%d/%Y"], /day first and month first/],
  ["%d %b", /has no year/],
  ["%Y-%M-%d", /the month once/],
  ["%Y-%m-%d %H:%m", /the month once/],
])("the formats %s are refused", async (formats, message) => {
  const t = files({ path: "{{ ds }}.csv", columns: { day: { type: "date", formats } } });
  await expect((await sandbox()).open({ t })).rejects.toThrow(message);
});

test.each(["name\r\nann\r\n\x1a", "name\nann\x1a"])("the Ctrl-Z that ends %j is no value", async (content) => {
  expect((await loadFile(content, { name: "text" })).rows).toEqual([["ann"]]);
});

test("a dotted date that is month first fails its file, even where bad rows are rejected", async () => {
  const { error } = await loadFile("day\n01.02.2024\n12.25.2024\n", { day: "date" }, { badRows: "reject" });
  expect(error).toContain("day first or month first");
});

test("a point beside another column's decimal commas groups a count, and is in doubt in a double", async () => {
  const loaded = (type) => loadFile("price;n\n12,50;52.520\n", { price: "decimal(9,2)", n: type });
  expect((await loaded("integer")).rows[0][1]).toBe(52520);
  expect((await loaded("double")).error).toContain("may be decimal or may group thousands");
});

test.each([
  [["%Y-%m-%dT%H:%M:%S+00:00"], "2026-09-01T12:30:00+00:00", "2026-09-01T12:30:00Z"],
  [["%b %d %H:%M:%S UTC %Y"], "Sep 01 12:30:00 UTC 2026", "2026-09-01T12:30:00Z"],
  [["%Y-%m-%d %H:%M-0230"], "2026-09-01 12:30-0230", "2026-09-01T15:00:00Z"],
  [["%Y-%m-%d %H:%M"], "2026-09-01 12:30", "2026-09-01T16:30:00Z"],
  [["%Y-%m-%d %H:%M GMT-5"], "2026-09-01 12:30 GMT-5", "2026-09-01T17:30:00Z"],
  [["%Y-%m-%d %H:%M (GMT+02:00)"], "2026-09-01 12:30 (GMT+02:00)", "2026-09-01T10:30:00Z"],
  [["epoch_ms", "epoch_s"], "1788300000", "2026-09-01T22:00:00Z"],
])("by %j in New York, %s is %s", async (formats, value, expected) => {
  const { rows } = await loadFile(
    `t\n${value}\n`,
    { t: { type: "timestamp", formats } },
    { timezone: "America/New_York" },
  );
  expect(new Date(rows[0][0]).getTime()).toBe(Date.parse(expected));
});

test("with its spaces kept, a quoted field does not keep its quotes", async () => {
  expect((await loadFile('name,town\n"a" ,b\n', TEXTS, { trim: false })).error).toMatch(/line 2: A space stands after/);
});

const one = (...choices) => fc.constantFrom(...choices);
const price = fc.integer({ min: 500, max: 9999 }).map((cents) => (cents / 100).toFixed(2));

// Each is made of words and figures that totals have too.
test.each([
  ["fuel", [one("Shell", "BP", "Total", "Esso"), one(2026), fc.integer({ min: 10, max: 70 })]],
  ["products", [one("All Purpose Flour", "Colgate Total", "Milk", "Dim Sum"), one(1, 2, 3), price]],
  ["ratings", [one("Good", "Poor", "Average"), one("ann", "bo"), one("ok", "ok", "")]],
  ["orders", [one("a", "b"), one(0, 0, 0, 0, 4.99, 2.5), one("x", "x", "x", "x", "")]],
])("of 100 drawn days of %s, at most two are in doubt", async (_, fields) => {
  const day = fc.array(fc.tuple(...fields), { minLength: 4, maxLength: 30, size: "max" });
  const box = await sandbox();
  const dayOf = (index) => new Date(Date.UTC(2024, 0, index + 1)).toISOString().slice(0, 10);
  for (const [index, rows] of fc.sample(day, { seed: 24, numRuns: 100, unbiased: true }).entries())
    box.write({ [`${dayOf(index)}.csv`]: `a,b,c\n${rows.join("\n")}\n` });
  const daybook = await box.open({ t: files({ path: "{{ ds }}.csv", columns: THREE }) }, { now: dayOf(100) });
  const { work } = await daybook.run();
  expect(work).toHaveLength(100);
  const errors = work.flatMap(({ error }) => error ?? []);
  expect(errors.length, errors.join("\n")).toBeLessThanOrEqual(2);
});
