import { expect, test } from "vitest";
import { longTest, sandbox } from "../support/sandbox.ts";

longTest("init writes a project that runs and audits at once, and never overwrites", async () => {
  const box = await sandbox();
  for (const command of ["init", "run", "audit"]) expect((await box.cli(command)).code).toBe(0);
  expect((await box.cli("query", "select revenue from revenue order by day", "--json")).json).toEqual([
    { revenue: 114.9 },
    { revenue: 7.5 },
    { revenue: 12 },
  ]);
  box.write({ "pipeline.ts": "mine" });
  expect([(await box.cli("init")).code, box.read("pipeline.ts")]).toEqual([2, "mine"]);
});

test.each([
  [
    ["x/sales_01.02.2024.csv", "x/sales_02.02.2024.csv", "x/sales_03.02.2024.csv"],
    "x/sales_{{ data_interval_start | strftime('%d.%m.%Y') }}.csv",
    "daily()",
  ],
  [
    ["x/2024/01/31/a1.csv", "x/2024/01/31/b2.csv", "x/2024/02/01/c3.csv"],
    "x/{{ data_interval_start | strftime('%Y/%m/%d') }}/*.csv",
    "daily()",
  ],
  [
    ["x/22MAR2021.csv", "x/23MAR2021.csv", "x/24MAR2021.csv"],
    "x/{{ data_interval_start | strftime('%d%b%Y') | upper }}.csv",
    "daily()",
  ],
  [
    ["x/r-2024-01.csv", "x/r-2024-02.csv", "x/r-2024-03.csv"],
    "x/r-{{ data_interval_start | strftime('%Y-%m') }}.csv",
    "monthly()",
  ],
  [
    ["x/r_20240101_031507.csv", "x/r_20240102_031433.csv", "x/r_20240103_040001.csv"],
    "x/r_{{ ds_nodash }}*.csv",
    "daily()",
  ],
  [
    ["x/r-20240131.csv", "x/r-20240229.csv", "x/r-20240331.csv"],
    "x/r-{{ macros.ds_format(macros.ds_add(data_interval_end | ds, -1), '%Y-%m-%d', '%Y%m%d') }}.csv",
    "monthly()",
  ],
])("init --from works out the pattern of %j", async (names, path, timetable) => {
  const box = await sandbox();
  box.write(
    Object.fromEntries(
      names.map((name, at) => [
        name,
        `${at === 0 ? "Order ID;Qty" : "order_id;Quantity;Qty"}\n${at};1${at === 0 ? "" : ";2"}\n`,
      ]),
    ),
  );
  await box.cli("init", "--from", "x/**/*.csv");
  expect(box.read("pipeline.ts")).toContain(`path: "${path}"`);
  expect(box.read("pipeline.ts")).toContain(`timetable: ${timetable}`);
  expect((await box.cli("run", "--json")).json).toMatchObject({ ok: true, audit: { steps: [{ loaded: 3 }] } });
});

longTest.each([
  ["a last row named Total Wine", ["shop,n\na,5\nb,6\nTotal Wine,7\n"], "sum(n)", 18],
  [
    "one beside a file with totals",
    ["shop,n\na,5\nb,6\nTotal,11\n", "shop,n\nc,1\nTotal Wine,7\nd,2\n"],
    "sum(n)",
    21,
    /`comment`/,
  ],
  ["a name that begins another", ["id,price\n1,2\n", "id,price_cents\n2,300\n"], "sum(price)", 2, /`optional`/],
  ["notes", ["shop,n\na,5\nb,6\n\nSource: the till\nFigures are rounded\n"], "count(*)", 2, /`footer`/],
  ["a row of units", ["shop,mass\n,kg\na,5\nb,6\n"], "sum(mass)", 11, /units/],
  ["a word for no value", ["shop,n\na,5\nb,n/a\nc,#DIV/0!\nd,6\n"], "sum(n)", 11, /`nulls`/],
  ["no-break spaces in numbers", ["shop;n\na;1\u00a0234,50\nb;2,50\n"], "sum(n)", 1237],
  ["three decimals", ["shop,n\na,1.125\nb,2.50\n"], "sum(n)", 3.625],
  ["Windows-1252", [Buffer.from("shop,n\ncaf\xe9,1\n", "latin1")], "min(shop)", "café", /`encoding`/],
  ["years for names, above a row of words", ["shop,2024,2025\na,1,2\nb,n/a,x\nc,3,4\n"], "count(*)", 3, /`nulls`/],
  ["versions", ["version,n\n1.10,1\n1.1,2\n"], "count(distinct version)", 2],
  ["codes", ["code,n\n1.10,1\n2.5,2\n"], "min(code)", "1.10"],
  ["a rule under the header", ["shop,n\n----,-\na,5\nb,6\n"], "count(*)", 2, /a rule/],
  ["codes like 1.1 and 1.10", ["item,n\n1.10,1\n1.1,2\n"], "count(*)", 2, /become one number/],
  ["a code far down", [`zip,n\n${"60601,1\n".repeat(2100)}02134,1\n`], "min(zip)", "02134"],
  ["totals under any label", ["shop,town,n\na,x,1.10\nb,y,2.20\nc,z,3.30\nYTD,,6.60\n"], "count(*)", 3, /`footer`/],
  ["a word in the first row", ["name,score\nAnn,pending\nBo,4\nCy,5\nDi,6\n"], "count(*)", 4, /may have no header/],
  ["addresses", ["id,host\n1,192.168.100.200\n"], "min(host)", "192.168.100.200"],
  ["lists of numbers", ['id,tags\n1,"1,2"\n2,"3,4"\n'], "count(*)", 2, /are lists/],
  ["years of two digits", ["id,born\n1,25/12/65\n"], "count(*)", 1, /1969 to 2068/],
  ["only Norway", ["country,n\nNO,1\n"], "min(country)", "NO"],
  ["commas in a text", ["id;text\n1;ok\n2;Hello, thanks, bye\n3;fine\n"], "count(*)", 3],
  ["a column with no name", [",n\nLeeds,1\nYork,2\n"], "sum(n)", 3, /no name/],
  ["nothing but text", ["Ann,Leeds\nBob,York\n"], "count(*)", 1, /`header: false`/],
])(
  "init --from files with %s loads what they hold, and has a check line for a guess",
  async (_, contents, select, value, check) => {
    const box = await sandbox();
    box.write(Object.fromEntries(contents.map((content, at) => [`x/2024-01-0${at + 1}.csv`, content])));
    const now = ["--now", `2024-01-0${contents.length + 1}`];
    const checks = (await box.cli("init", "--from", "x", ...now)).stdout.match(/^check: .*/gm) ?? [];
    expect(checks.filter((line) => /x\/|`(nulls|optional)`|one number|lists|1969/.test(line))).toEqual(
      check ? [expect.stringMatching(check)] : [],
    );
    expect((await box.cli("run", ...now)).code).toBe(0);
    expect((await box.cli("query", `select ${select} as v from landed`, "--json")).json).toEqual([{ v: value }]);
  },
);

longTest.each([
  ["no header", ["1,Ann,2024-01-01\n", "2,Bo,2024-01-02\n"], "column_2", ["Ann", "Bo"]],
  ["years for names", ["name,2023\nAnn,1\n", "name,2023\nBo,2\n"], "name", ["Ann", "Bo"]],
  ["totals", ["id,n\n1,5\nTotal,5\n", "id,n\n2,6\n\nTotal,6\nEnd\n"], "id", [1, 2]],
  ["a repeated name", ["id,n,n\n1,2,3\n", "id,n,n\n4,5,6\n"], "n_2", [3, 6]],
  ["codes like numbers", ["id,tel\n1,+4930123456\n", "id,tel\n2,4930123457\n"], "tel", ["+4930123456", "4930123457"]],
])("init --from a folder of files with %s loads their rows", async (_, [first, second], column, expected) => {
  const box = await sandbox();
  box.write({ "x/2024-01-01.csv": first, "x/2024-01-02.csv": second });
  await box.cli("init", "--from", "x");
  expect((await box.cli("run")).code).toBe(0);
  const { json } = await box.cli("query", `select ${column} as v from landed order by _interval_start`, "--json");
  expect(json.map(({ v }) => v)).toEqual(expected);
});

test.each([
  [["01-02-2024", "02-02-2024"], /both day first and month first/],
  [["2024-01-01", "2024-01-02", "2024-01-02 (1)"], /2024-01-02 \(1\).csv.* have one date/],
  [["orders_2024-01-01", "refunds_2024-01-01"], /orders_2024-01-01.csv.*refunds_2024-01-01.csv into one table/],
  [["2024-01-07", "2024-01-14", "2024-01-21"], /its week's first day/],
  [["01", "02", "03", "04", "05", "08"].map((day) => `2024-01-${day}`), /optionalOn: \["sat", "sun"\]/],
])("init --from says what it guessed about %j", async (names, message) => {
  const box = await sandbox();
  box.write(Object.fromEntries(names.map((name) => [`x/${name}.csv`, "id\n1\n"])));
  expect((await box.cli("init", "--from", "x/*.csv")).stdout).toMatch(message);
  expect((await box.cli("run")).code).toBe(0);
});

test("a monthly feed that is up to date gets no end, and a run says when it is next due", async () => {
  const box = await sandbox();
  box.write({ "x/2024-01.csv": "id\n1\n", "x/2024-02.csv": "id\n2\n" });
  const now = ["--now", "2024-03-28"];
  for (const args of [["init", "--from", "x/*.csv"], ["run"]]) await box.cli(...args, ...now);
  expect((await box.cli("run", ...now)).stdout).toMatch(/next falls due at 2024-04-01/);
});

test("a glob that the shell expanded is refused, with the fix", async () => {
  const box = await sandbox();
  box.write({ "a.csv": "", "b.csv": "" });
  expect(await box.cli("init", "--from", "a.csv", "b.csv")).toMatchObject({
    code: 2,
    stderr: expect.stringContaining("in quotes"),
  });
});

longTest.each([
  ["no dates", { "x/a.csv": "id\n1\n", "x/b.csv": "id\n2\n" }, /path: "x\/\*.csv",\s+byArrival: true/, 2],
  [
    "a copy",
    { "x/a.csv": "id\n1\n", "x/a (1).csv": "id\n1\n" },
    /copies: "once"[\s\S]*check: x\/a \(1\).csv has the same bytes/,
    1,
  ],
  [
    "a month's folder",
    { "x/2024/01/2024-01-03.csv": "id\n1\n" },
    /x\/\{\{ data_interval_start \| strftime\('%Y\/%m'\) \}\}\/\{\{ ds \}\}.csv/,
    1,
  ],
  ["a key far down", { "x/2024-01-03.jsonl": `${'{"a":1}\n'.repeat(2100)}{"a":1,"late":2}\n` }, /late: "bigint"/, 2101],
  [
    "keys that differ by case",
    { "x/2024-01-03.jsonl": '{"t":1,"T":2}\n{"T":3}\n' },
    /from: \["t"\][\s\S]*from: \["T"\]/,
    2,
  ],
  [
    "semicolons, decimal commas and no header",
    { "x/2024-01-03.csv": '15.01.2024;"Card 12,30 A";-12,30;EUR;;\n16.01.2024;"Rent";-500,00;EUR;;\n' },
    /header: false[\s\S]*column_3: "decimal\(18,2\)"[\s\S]*column_6/,
    2,
  ],
])("init --from files with %s proposes what fits", async (_, contents, proposal, loaded) => {
  const box = await sandbox();
  box.write(contents);
  expect((await box.cli("init", "--from", "x", "--now", "2024-01-04")).stdout).toMatch(proposal);
  expect((await box.cli("run", "--json", "--now", "2024-01-04")).json).toMatchObject({
    ok: true,
    audit: { steps: [{ loaded }] },
  });
});

test("init --from names the files that it cannot read, and goes by the others", async () => {
  const box = await sandbox();
  box.write({ "x/2024-01-01.csv": "\uFEFF", "x/2024-01-02.csv": "id\n1\n", "x/2024-01-03.csv": "PK\x03\x04" });
  const { code, stdout } = await box.cli("init", "--from", "x");
  expect([code, stdout.match(/^check: \S+/gm).sort()]).toEqual([
    0,
    ["check: x/2024-01-01.csv:", "check: x/2024-01-03.csv:"],
  ]);
  expect(box.read("pipeline.ts")).toContain('id: "bigint"');
});
