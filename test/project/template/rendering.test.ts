import { execFileSync } from "node:child_process";
import fc from "fast-check";
import { expect, test } from "vitest";
import { asBody, asPath, asSql, asText, asUrl } from "../../../src/project/template/escape.ts";
import { essenceOf } from "../../../src/project/template/scan.ts";
import { asShell } from "../../../src/project/template/shell.ts";
import { Template } from "../../../src/project/template/template.ts";
import { OPENING_MS } from "../../../src/time/interval.ts";
import { zoneNamed } from "../../../src/time/zone.ts";
import { duck } from "../../support/sandbox.ts";

const tokyoMarch1 = { startMs: Date.parse("2024-02-29T15:00:00Z"), endMs: Date.parse("2024-03-01T15:00:00Z") };
const render = (source, vars = {}, interval = tokyoMarch1) =>
  new Template(source).render({ interval, zone: zoneNamed("Asia/Tokyo"), vars });
const hostile = fc
  .array(fc.constantFrom(..."'\"\\`$(){};&|#*?%/=+ \n-a".split(""), "--", "/*", "*/", "{{ ds }}"), { maxLength: 8 })
  .map((parts) => parts.join(""));

test.each([
  ["{{ ds }}", "2024-03-01"],
  ["{{ data_interval_start | utc | ds }}", "2024-02-29"],
  ["{{ data_interval_end | strftime('%-d %b %H:%M %z') }}", "2 Mar 00:00 +0900"],
  ["{{ ts }}", "2024-02-29T15:00:00+00:00"],
  ["{{ var('interval_start') }}", "2024-03-01 00:00:00"],
  ["{{ var('absent', 7) }} {{- ' x' }}", "7 x"],
])("%s gives %s in Tokyo", (source, text) => expect(asText(render(source))).toBe(text));

test.each([
  ["{{ dss }}", /"dss", which is not defined/],
  ["{{ nope | upper }}", /"nope", which is not defined/],
  ["{{ var('x') }}", /var "x" is not set/],
  ["{{ ds | strftime('%Q') }}", /no "%Q"/],
  ["{% for a in range(9999) %}{% for b in range(9999) %}{% endfor %}{% endfor %}", /too much text/],
])("%s is an error, and leaves the engine usable", (source, message) => {
  expect(() => render(source)).toThrow(message);
  expect(asText(render("{{ ds }}"))).toBe("2024-03-01");
});

test("the opening interval starts in year 1, and has no ds", () => {
  const opening = { ...tokyoMarch1, startMs: OPENING_MS };
  expect(asText(render("{{ data_interval_start }}", {}, opening))).toBe("0001-01-01 00:00:00+00:00");
  expect(() => render("{{ ds }}", {}, opening)).toThrow(
    expect.objectContaining({ hint: expect.stringContaining("earlier `start`") }),
  );
});

test("a value stays data wherever it lands in SQL", async () => {
  const texts = fc.sample(hostile, { seed: 1, numRuns: 200 }).map((text) => `<${text}`);
  const source = `select '{{ var("v") }}' as a, {{ var("v") }} as b, 1 -{{ var("n") }} as c /* {{ var("v") }} */ -- {{ var("v") }}\n`;
  const rows = await duck(texts.map((v) => `(${asSql(render(source, { v, n: -1 }))})`).join(" union all "));
  expect(rows).toEqual(texts.map((v) => ({ a: v, b: v, c: 2 })));
});

test("the author's own Jinja still writes SQL", () => {
  const source =
    "{% macro twice(c) %}2 * {{ c }}{% endmacro %}select {% for c in var('cols') %}{{ twice(c) }}{{ ', ' if not loop.last }}{% endfor %};";
  expect(asSql(render(source, { cols: ["a", "b"] }))).toBe("select 2 * a, 2 * b");
});

test("a value stays one word in a shell, one part of a URL, and one string of a JSON body", () => {
  const property = fc.property(hostile, (v) => {
    const { command, env } = asShell(
      render(`# it's\nprintf '%s|' {{ var('v') }} "{{ var('v') }}" '{{ var('v') }}' "$(printf %s. {{ var('v') }})"`, {
        v,
      }),
    );
    expect(execFileSync("sh", ["-c", command], { env, encoding: "utf8" })).toBe(`${v}|${v}|${v}|${v}.|`);
    const url = new URL(
      asUrl(render("{{ var('base') }}/x{{ var('v') }}?q={{ var('v') }}&at={{ ts }}", { base: "http://h/a", v })),
    );
    expect([url.pathname.split("/").map(decodeURIComponent), [...url.searchParams.values()]]).toEqual([
      ["", "a", `x${v}`],
      [v, "2024-02-29T15:00:00+00:00"],
    ]);
    expect(JSON.parse(asBody(render(`{"a": "{{ var('v') }}"}`, { v })))).toEqual({ a: v });
  });
  fc.assert(property, { seed: 2, numRuns: 60 });
});

test("only a value that opens a path may leave its folder", () => {
  expect(asPath(render("{{ var('v') }}/a.csv", { v: "../data" }))).toBe("../data/a.csv");
  expect(() => asPath(render("out/{{ var('v') }}/a.csv", { v: "../etc" }))).toThrow(/leave the folder/);
});

test("comments and spacing are no part of a definition, but strings are", () => {
  const plain = essenceOf("select 'a b' from {{ ref('x') }}", true);
  expect(essenceOf(`-- why\nselect  'a b' {# c #}\n from /* d */ {{ref("x")}};`, true)).toEqual(plain);
  expect(essenceOf("select 'a  b' from {{ ref('x') }}", true)).not.toEqual(plain);
});

const inShell = (source, vars) => {
  const { command, env } = asShell(render(source, vars));
  return execFileSync("sh", ["-c", command], { env: { ...env, PATH: process.env.PATH }, encoding: "utf8" });
};

test("a value is plain text in a here-document, and inside a case", () => {
  const source = `cat <<END\nit's {{ var('v') }} "{{ var('v') }}"\nEND\nprintf %s "$(case a in a) printf %s. '{{ var('v') }}';; esac){{ var('v') }}"`;
  const property = fc.property(hostile, (v) => {
    expect(inShell(source, { v })).toBe(`it's ${v} "${v}"\n${v}.${v}`);
  });
  fc.assert(property, { seed: 3, numRuns: 40 });
  expect(inShell(`P=out; echo "$P{{ ds_nodash }}" \\\${{ var('n') }} $(( {{ var('n') }} + 1 ))`, { n: "9" })).toBe(
    "out20240301 $9 10\n",
  );
});

test.each([
  ["cat <<'END'\n{{ var('v') }}\nEND", /here-document/],
  ["echo $(( {{ var('v') }} ))", /whole number/],
  ["echo \\{{ var('v') }}", /backslash/],
  [`echo "\${{ var('v') }}"`, /follow a \$/],
])("%j is refused as a command", (source, message) => expect(() => inShell(source, { v: "a b" })).toThrow(message));

test("what a tag joins to a value in a command is one word", () => {
  const context = { zone: zoneNamed("UTC"), vars: { v: "north" }, joinsValues: "always" };
  const { command, env } = asShell(new Template("printf '%s|' {{ var('v') ~ ' sales.csv' }}").render(context));
  expect(execFileSync("sh", ["-c", command], { env, encoding: "utf8" })).toBe("north sales.csv|");
});

test.each([
  ["select greatest(5, {{ var('v') }})", "1,000", "select greatest(5, '1,000')"],
  ["select {{ var('v') }}", "12E3", "select '12E3'"],
  ["select {{ var('v') }}", "2026_09", "select '2026_09'"],
  ["select 1 in ({{ var('v') }})", "100,200", "select 1 in (100,200)"],
  ["select * from t_{{ var('v') }}", "2026_09", "select * from t_2026_09"],
])("in %s, %s is not taken for another number", (source, v, sql) => expect(asSql(render(source, { v }))).toBe(sql));
