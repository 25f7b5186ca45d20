// Every line of a file is accounted for, and one that looks like data is never dropped.
import { files } from "daybook";
import fc from "fast-check";
import { expect, test } from "vitest";
import { loadFile } from "./support/one-file.ts";
import { IS_FULL_RUN, sandbox, values } from "./support/sandbox.ts";

const COLUMNS = { id: "integer", note: "text", amount: { type: "decimal(10,2)", optional: true } };

/** Each kind of line, as its fields. A row's id is its own place in the list. */
const LINES = {
  row: (at) => [at, "plain", "1.50"],
  "long row": (at) => [at, '"two\n# lines"', "2"],
  "bad row": (at) => [at, "bad", "many"],
  header: () => ["id", "note", "amount"],
  "shorter header": () => ["id", "note"],
  "turned header": () => ["amount", "note", "id"],
  title: () => ["Till log"],
  "padded title": () => ["Till log", "", ""],
  comment: () => ["# it's \"cleaned", "1", "2"],
  blank: () => [""],
  "padded blank": () => ["", "", ""],
  footer: () => ["Total", "", "99"],
};
const isRow = (kind) => kind.endsWith("row");
const some = (...kinds) => fc.array(fc.constantFrom(...kinds), { maxLength: 4 });

/** A file as a writer means it, and then any lines put in anywhere. */
const drawnFile = fc
  .record({
    above: some("title", "padded title", "comment", "blank", "padded blank"),
    body: fc.array(fc.constantFrom("row", "row", "long row", "bad row", "comment", "blank", "padded blank", "header"), {
      maxLength: 7,
    }),
    below: some("title", "comment", "blank"),
    strays: fc.array(fc.tuple(fc.nat(), fc.constantFrom(...Object.keys(LINES))), { maxLength: 2 }),
    separator: fc.constantFrom(",", ";", "\t"),
    lineEnd: fc.constantFrom("\n", "\r\n"),
  })
  .map((file) => (hasFooter) => {
    const kinds = [...file.above, "header", ...file.body, ...(hasFooter ? ["footer", ...file.below] : [])];
    for (const [at, kind] of file.strays) kinds.splice(at % (kinds.length + 1), 0, kind);
    return { ...file, kinds };
  });

test.each([
  [true, true],
  [true, false],
  [false, true],
  [false, false],
])(
  "rows, rejects and skipped lines add up to the file, or it fails by a line (footer: %s, comments: %s)",
  async (hasFooter, hasComments) => {
    const drawn = fc.sample(drawnFile, { seed: 14, numRuns: IS_FULL_RUN ? 100 : 25 }).map((make) => make(hasFooter));
    const box = await sandbox();
    const dayOf = (index) => new Date(Date.UTC(2024, 0, index + 1)).toISOString().slice(0, 10);
    for (const [index, file] of drawn.entries()) {
      file.kinds = file.kinds.filter((kind) => hasComments || kind !== "comment");
      const lines = file.kinds.map((kind, at) => LINES[kind](at).join(file.separator));
      file.lineOf = (at) => lines.slice(0, at).join("\n").split("\n").length + Math.min(at, 1);
      box.write({ [`${dayOf(index)}.csv`]: `${lines.join("\n")}\n`.replaceAll("\n", file.lineEnd) });
    }
    const options = { ...(hasFooter && { footer: "Total" }), ...(hasComments && { comment: "#" }) };
    const daybook = await box.open(
      { t: files({ path: "{{ ds }}.csv", columns: COLUMNS, badRows: "reject", ...options }) },
      { now: dayOf(drawn.length) },
    );
    const { work } = await daybook.run({ batch: 1 });
    const { attempts } = await daybook.logs({ limit: 1000 });
    const byDay = async (select) =>
      Object.fromEntries(
        await values(
          daybook,
          `select _interval_start::date::text, list(${select}) from ${select === "id" ? "t" : "t_rejects"} group by 1`,
        ),
      );
    const [loaded, rejected] = [await byDay("id"), await byDay("line")];

    let whole = 0;
    for (const [index, { kinds, strays, lineOf }] of drawn.entries()) {
      const day = dayOf(index);
      const { error } = work.find(({ start }) => start.startsWith(day));
      const about = `${day}: ${kinds.join(", ")}: ${error}`;
      if (error !== null) {
        expect([strays.length > 0, error], about).toEqual([
          true,
          expect.stringMatching(/\.csv, line \d+|begins with "Total"/),
        ]);
        continue;
      }
      whole++;
      const [ids, rejects] = [loaded[day] ?? [], rejected[day] ?? []];
      const places = [...kinds.keys()];
      expect(
        ids.toSorted((a, b) => a - b),
        about,
      ).toEqual(places.filter((at) => isRow(kinds[at]) && kinds[at] !== "bad row"));
      const bad = places.filter((at) => kinds[at] === "bad row").map(lineOf);
      expect(
        bad.filter((line) => !rejects.includes(line)),
        about,
      ).toEqual([]);
      const log = attempts.find(({ start, state }) => start.startsWith(day) && state === "done").output ?? "";
      const skipped = [...log.matchAll(/(\d+) (title|comment|repeated header|footer line)/g)].reduce(
        (total, [, count]) => total + Number(count),
        0,
      );
      expect(1 + ids.length + rejects.length + skipped, about).toBe(
        kinds.filter((kind) => !kind.endsWith("blank")).length,
      );
    }
    expect(whole).toBeGreaterThan(drawn.length / 3);
  },
);

const NAMED = { name: "text", amount: "integer" };
const TEXTS = { name: "text", town: "text" };

test.each([
  ["a second, fuller header", "id,note\n1,a\nid,note,amount\n2,b,3\n", COLUMNS, /line 3: This is a second header/],
  [
    "one that alone has every column",
    "Log\nid,note\n1,a\nid,note,amount\n2,b,3\n",
    { ...COLUMNS, amount: "integer" },
    /line 2: It could be a header with rows of its own/,
  ],
  ["one in another order, among text", "name,town\na,b\nTown,Name\nc,d\n", TEXTS, /line 3: This is a second header/],
  ["one far down", `name,amount\n${"a,1\n".repeat(300)}amount,name\n2,3\n`, NAMED, /line 302: This is a second header/],
  [
    "rows above the header",
    "north,1\nsouth,2\nname,amount\neast,3\n",
    NAMED,
    /line 1: It could be a row, and stands above the header on line 3/,
  ],
  [
    "a row below the footer",
    "id,note\n1,a\nTotal\n2,b\n",
    COLUMNS,
    /line 4: It could be a row, and stands below the footer on line 3/,
    { footer: "Total" },
  ],
])("%s fails, even with badRows", async (_, content, columns, message, options) => {
  expect((await loadFile(content, columns, { badRows: "reject", ...options })).error).toMatch(message);
});

const WIDE = { ...TEXTS, n: "integer" };
const THREE = { a: "text", b: "text", c: "text" };
const SHOPS = "name,amount\na,100\nb,200\nc,400\n";
const FOOTER = { footer: "Total" };

// Each has the rule that it fails by, its line, and how many rows it gives once that rule is silenced.
test.each([
  ["a row above the header that lacks its number", "a,b,\nname,town,n\nc,d,1\n", WIDE, "titles", 1, 1],
  ["a statement's caption", "Name,Town\nDE12,Bonn\n\nname,town,n\nc,d,1\n", WIDE, "titles", 1, 1],
  ["numbers above the header", "7,8,9\nname,amount\na,4\n", NAMED, "titles", 1, 1],
  ["an average below the footer", "name,amount\na,1\nTotal,1\nAverage,1\n", NAMED, "footer", 4, 1, FOOTER],
  ["sparse rows below the footer", "a,b,c\nx,p,q\nEND,,\ny,p,\n", THREE, "footer", 4, 1, { footer: "END" }],
  ["short rows below the footer", "name,n,town\na,1,x\nTotal,1,\nb,2\n", WIDE, "footer", 4, 1, FOOTER],
  ["a last row that begins like the footer", "name,amount\na,1\nTotal Wine,1\n", NAMED, "footer", 3, 1, FOOTER],
  ["a subtotal above the footer", "name,amount\nTotal,0\na,1\nTotal,1\n", NAMED, "totals", 2, 2, FOOTER],
  ["totals", `${SHOPS}Total,700\n`, NAMED, "totals", 5, 4],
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
  ["a Ctrl-Z", "name\na\n\x1a", { name: "text" }, "footnotes", 3, 2],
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
  [
    "a repeated header among text",
    "name,town\na,b\nname,town\nc,d\n",
    TEXTS,
    {},
    [
      ["a", "b"],
      ["c", "d"],
    ],
  ],
  [
    "values that are a column's name",
    "name,town\nname,b\na,town\n",
    TEXTS,
    {},
    [
      ["name", "b"],
      ["a", "town"],
    ],
  ],
  [
    "two files with footers, joined",
    "name,amount\na,1\nTotal,1\nLog\nname,amount\nb,2\nTotal,2\n",
    NAMED,
    { footer: "Total" },
    [
      ["a", 1],
      ["b", 2],
    ],
  ],
  [
    "a page whose last row begins like the footer",
    "name,amount\nTotalEnergies,2\nname,amount\nb,3\nTotal,5\n",
    NAMED,
    { footer: "Total" },
    [
      ["TotalEnergies", 2],
      ["b", 3],
    ],
  ],
  [
    "a row of nothing but some columns' names",
    "name,town,email,phone\nemail,phone,,\n",
    { ...TEXTS, email: "text", phone: "text" },
    {},
    [["email", "phone", null, null]],
  ],
  [
    "quotes as plain text",
    'name\ttown\n"a" b\t"c\nd\te"\n',
    TEXTS,
    { quote: false },
    [
      ['"a" b', '"c'],
      ["d", 'e"'],
    ],
  ],
  [
    "backslashes that escape nothing",
    'name,town\n"C:\\temp \\"x\\" \\\\",\\N\n',
    TEXTS,
    { escape: "\\", nulls: ["\\N"] },
    [['C:\\temp "x" \\', null]],
  ],
  [
    "a comment's mark inside a row",
    'name,town\na#b,#c\n"#d",e\n"",#f\n',
    TEXTS,
    { comment: "#" },
    [
      ["a#b", "#c"],
      ["#d", "e"],
      [null, "#f"],
    ],
  ],
  [
    "a named encoding",
    Buffer.from("name,amount\nT\xf8eb\xed\xe8,1\n", "latin1"),
    NAMED,
    { encoding: "windows-1250" },
    [["Třebíč", 1]],
  ],
  [
    "the file's name, with no header",
    "a,1\n",
    { file: { type: "text", from: "$file" }, ...NAMED },
    { header: false },
    [["2024-01-01/f", "a", 1]],
  ],
  [
    "keys that differ by case",
    '{"T":2}\n{"t":1,"T":3}\n',
    { trade: { type: "integer", from: "t" }, stamp: { type: "integer", from: "T" } },
    {},
    [
      [null, 2],
      [1, 3],
    ],
  ],
])("%s loads with no warning", async (_, content, columns, options, rows) => {
  expect(await loadFile(content, columns, { name: "f", ...options })).toMatchObject({ rows, notes: [] });
});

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

test("a dropped leading zero is told of once", async () => {
  const { notes, daybook } = await loadFile("zip,n\n60601,0\n02134,-0\n", { zip: "bigint", n: "integer" });
  expect(notes).toEqual([expect.stringMatching(/"zip".*02134.*text/)]);
  expect((await daybook.backfill({ from: "2024-01-01", to: "2024-01-01", force: true })).notes.slice(1)).toEqual([]);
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

test("Parquet's unmarked text is text", async () => {
  expect((await loadFile(() => "select encode('José') as name", { name: "text" }, { name: "f.parquet" })).rows).toEqual(
    [["José"]],
  );
});

test.each([
  ["Exported 10:05\r\nname,amount\r\na,1\r\nb,2\r\n", undefined, expect.stringMatching(/a.csv.*B.CSV|B.CSV.*a.csv/)],
  ["Exported 10:05\r\nname,amount\r\na,1\r\nb,2\r\n", "all", 4],
  ["name,amount\na,2\nb,1\n", undefined, 4],
])("beside a file with two rows, %j with copies: %s gives %j", async (second, copies, expected) => {
  const box = await sandbox();
  box.write({ "2024-01-01/a.csv": "name,amount\na,1\nb,2\n", "2024-01-01/B.CSV": second });
  const daybook = await box.open(
    { t: files({ path: "{{ ds }}/*.csv", columns: NAMED, copies }) },
    { end: "2024-01-01" },
  );
  const [{ error, rows }] = (await daybook.run()).work;
  expect(error ?? rows).toEqual(expected);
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

test("with `byArrival`, a report that comes again in other bytes fails in its later interval", async () => {
  const box = await sandbox();
  const columns = { ...NAMED, file: { type: "text", from: "$file" } };
  const errors = [];
  for (const [day, rows] of [
    [2, "a,1\nb,2"],
    [3, "a,1\nb,3"],
    [4, "a,1\nb,2"],
  ]) {
    box.write({ [`drop/${day}.csv`]: `Run on day ${day}\nname,amount\n${rows}\n` });
    const daybook = await box.open(
      { t: files({ path: "drop/*.csv", byArrival: true, columns }) },
      { now: `2024-01-0${day}` },
    );
    errors.push((await daybook.run()).work.flatMap(({ error }) => error ?? []));
    await daybook.close();
  }
  expect(errors).toEqual([[], [], [expect.stringMatching(/2.csv, drop.4.csv hold the same rows/)]]);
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
