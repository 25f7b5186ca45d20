// What the author wrote is SQL and what a var holds is a value, by whatever way each reaches the output.
import fc from "fast-check";
import { expect, test } from "vitest";
import { asBody, asBodyText, asSql, asText, asUrl } from "../../../src/project/template/escape.ts";
import { MacroLibrary } from "../../../src/project/template/library.ts";
import { Template } from "../../../src/project/template/template.ts";
import { typedLike } from "../../../src/project/vars.ts";
import { zoneNamed } from "../../../src/time/zone.ts";
import { duck } from "../../support/sandbox.ts";

const LIBRARY = `{% macro same(x) %}{{ x }}{% endmacro %}
{% macro pick(parts, key) %}{% set found = parts[key] %}{{ found }}{% endmacro %}
{% macro framed() %}{{ caller() }}{% endmacro %}`;
const library = new MacroLibrary(["m.sql"], () => LIBRARY);
const render = (source, vars = {}, more = {}) =>
  new Template(source, library).render({
    interval: { startMs: 0, endMs: 864e5 },
    zone: zoneNamed("UTC"),
    vars,
    library,
    ...more,
  });

/** Each is SQL that gives another text than its own, so that either mistake shows. */
const TEXTS = ["upper('a')", "'b' || 'c'", "(select 'd')", "repeat('e', 2)"];
const RESULTS = ["A", "bc", "d", "ee"];

/** An expression is its source, the statements that it needs first, and the text that its SQL must give. */
const leaf = fc.tuple(fc.boolean(), fc.nat(TEXTS.length - 1)).map(([isVar, at]) => ({
  source: isVar ? `var('v${at}')` : JSON.stringify(TEXTS[at]),
  before: "",
  gives: isVar ? TEXTS[at] : RESULTS[at],
}));

let names = 0;
const JOIN = "' || '";
/** Ways to get from `a`, beside an unrelated `b`, to `a` again, or to both joined. */
const WAYS = [
  (a, _, n) => [`{% set ${n} = ${a} %}`, n],
  (a, _, n) => [`{% set ${n} %}{{ ${a} }}{% endset %}`, n],
  (a, b, n) => [`{% set ${n} = {'a': ${a}, 'b': ${b} } %}`, `${n}.a`],
  (a, b, n) => [`{% set ${n} = {'a': ${a}, 'b': ${b} } %}`, `${n}[var('key')]`],
  (a, b) => ["", `[${b}, ${a}][1]`],
  (a, b) => ["", `([${a}, ${b}] | first)`],
  (a, b) => ["", `([${a}, ${b}] | reverse | list | last)`],
  (a, b) => ["", `(${a} if var('key') == 'a' else ${b})`],
  (a, b) => ["", `(var('empty') or ${a} or ${b})`],
  (a) => ["", `({}.absent | default(${a}))`],
  (a) => ["", `(${a} | trim)`],
  (a) => ["", `same(${a})`],
  (a, b) => ["", `pick({'a': ${a}, 'b': ${b} }, var('key'))`],
  (a, _, n) => [`{% macro ${n}(x) %}{{ x }}{% endmacro %}`, `${n}(x=${a})`],
  (a, _, n) => [`{% set ${n} %}{% call framed() %}{{ ${a} }}{% endcall %}{% endset %}`, n],
  (a, b, n) => [
    `{% set ${n} = namespace(s=${b}) %}{% for x in [${b}, ${a}] %}{% set ${n}.s = x %}{% endfor %}`,
    `${n}.s`,
  ],
  (a, b) => ["", `(${a} ~ ${JOIN} ~ ${b})`, "both"],
  (a, b) => ["", `(${a} + ${JOIN} + ${b})`, "both"],
  (a, b) => ["", `([${a}, ${b}] | join(${JOIN}))`, "both"],
  (a, b) => ["", `((${a} ~ ' || @') | replace('@', ${b}))`, "both"],
  (a, b, n) => [
    `{% set ${n} %}{% for x in [${a}, ${b}] %}{{ x }}{{ ${JOIN} if not loop.last }}{% endfor %}{% endset %}`,
    n,
    "both",
  ],
  (a, b, n) => [
    `{% set ${n} %}''{% for k, x in {'a': ${a}, 'b': ${b} } | items %} || {{ x }}{% endfor %}{% endset %}`,
    n,
    "both",
  ],
];

const { expression } = fc.letrec((tie) => ({
  expression: fc.oneof(
    { maxDepth: 3 },
    leaf,
    ...Array(3).fill(
      fc.tuple(fc.constantFrom(...WAYS), tie("expression"), tie("expression")).map(([way, a, b]) => {
        const [before, source, isBoth] = way(a.source, b.source, `n${names++}`);
        return { source, before: a.before + b.before + before, gives: a.gives + (isBoth ? b.gives : "") };
      }),
    ),
  ),
}));

test("in drawn templates the author's text is always SQL, and a var's never is", async () => {
  const vars = { key: "a", empty: "", ...Object.fromEntries(TEXTS.map((text, at) => [`v${at}`, text])) };
  const drawn = fc
    .sample(expression, { seed: 24, numRuns: 500 })
    .map(({ source, before, gives }) => ({ template: `${before}{{ ${source} }}`, gives }));
  const selects = drawn.map(({ template }, at) => `select ${at} as n, ${asSql(render(template, vars))} as text`);
  const rows = await duck(`${selects.join(" union all ")} order by n`);
  expect(rows.map(({ text }, at) => ({ template: drawn[at].template, gives: text }))).toEqual(drawn);
});

const VARS = {
  text: "a b",
  list: ["x y", "z"],
  digits: "4",
  below: -2,
  numbers: [1, 2],
  empty: "",
  name: "O'Brien",
  flag: "false",
  zip: "02134",
  mins: "2,10",
};

test.each([
  ["{% set name = 'c.name' %}{{ name }} > {{ var('below') }}", "c.name > (-2)"],
  ["{{ 'x -' ~ var('below') }}", "x -(-2)"],
  ["in ('{{ var('list') | join(\"', '\") }}')", "in ('x y', 'z')"],
  ["{{ var('list') | map('upper') | join(', ') }}", "'X Y', Z"],
  ["{{ var('list') | sort(reverse=true) | last }}", "'x y'"],
  ["{{ var('text')[1:] }} {{ var('text') | length }} {{ var('text') | title }}", "' b' 3 'A B'"],
  ["{{ var('text') | replace(' ', ' or 1 = 1 -- ') }}", "'a or 1 = 1 -- b'"],
  ["{{ var('numbers') }} {{ var('absent', 'no value') }}", "'[1, 2]' 'no value'"],
  ["{{ var('text') | safe }} {{ same(var('text')) | safe }}", "a b 'a b'"],
  ["{% filter upper %}not {{ var('text') }}{% endfilter %}", "NOT 'A B'"],
  ["{% set day = ds %}{{ day }} {{ day[:4] }} {{ macros.ds_add(day, 1) }}", "'1970-01-01' 1970 '1970-01-02'"],
  ["{{ var('digits') | float }} {{ 4 / 2 }} {{ 0.00001 }} {{ 1 / 100000 }}", "4.0 2.0 0.00001 0.00001"],
  [
    "{% for k, v in {2: 1.0, 10: 9007199254740993} | items %}{{ k + 1 }}={{ v }} {% endfor %}",
    "3=1.0 11=9007199254740993",
  ],
  [
    "{{ ds[:4] ~ '-01-01' }} {{ ds ~ 'T00:00:00Z' }} {{ var('digits') ~ ' - 1' }}",
    "'1970-01-01' '1970-01-01T00:00:00Z' 4 - 1",
  ],
  [
    "in ('{{ var('text') | replace(' ', \"','\") }}') '{{ var('name') | replace(\"'\", \"''\") }}'",
    "in ('a','b') 'O''Brien'",
  ],
  [
    "{{ var('digits', 1) * 7 }} {{ 'on' if var('flag', false) else 'off' }} {{ var('text', ['x']) | length }} {{ var('text', false) }}",
    "28 off 1 'a b'",
  ],
  ["{{ ('0' ~ var('digits'))[-2:] }} {{ var('list') | map('safe') | join(', ') }}", "04 x y, z"],
  [
    "{% set f = 'sum' %}{% for c in ['a', 'b'] %}{% if c == 'a' %}{% set f = 'max' %}{% else %}{% endif %}{{ f }} {% else %}{% endfor %}",
    "max sum",
  ],
  [
    "{{ var('absent', 100.0) }} {{ var('zip', 1) }} {{ var('empty', []) | length }} {{ var('mins', [1]) | max }}",
    "100.0 '02134' 0 10",
  ],
  ["{{ dict(gold=1, bronze=0) | join(' ') }}", "gold bronze"],
  ["{{ var('text') ~ var('text') }}", "'a ba b'"],
  [
    "{% macro w() %}{% if caller %}where {{ caller() }}{% endif %}{% endmacro %}{% call w() %}i > 2{% endcall %}",
    "where i > 2",
  ],
  ["{% macro f(x) %}2 * {{ x }}{% endmacro %}{% set d = {'k': f} %}{% if d.k %}{{ d['k'](3) }}{% endif %}", "2 * 3"],
  [
    "{% set m = {'z': 1, 'a': var('text'), 'm': [3]} %}{% for k, v in m | items %}{{ k }}={{ v }} {% endfor %}{{ m | join('+') }}",
    "z=1 a='a b' m=[3] z+a+m",
  ],
  ["{% for k in {'z': 1, 'a': 2} %}{{ k }}{{ loop['index'] }}{% endfor %}", "z1a2"],
  ["'{{ (var('text') ~ ' ' ~ var('empty')) | trim }}' {{ ('x ' ~ var('text') ~ 'b') | trim('xb ') }}", "'a b' a"],
  [
    "{{ ('not ' ~ var('text')) | title }} {{ (var('text') ~ ',c d') | split(',') | join(' + ') }}",
    "Not 'A B' 'a b' + c d",
  ],
  ["{{ (['a b'] + [var('text')]) | map('upper') | join(', ') }}", "A B, 'A B'"],
  ["{% set m = {var('digits') ~ 'x': 1, var('list')[1]: 5} %}{{ m.z | default(0) }} {{ m['4x'] }}", "5 1"],
  ["10 * {{ var('empty') }} - 1, t{{ var('empty') }}", "10 * '' - 1, t"],
  ["{{ 0 * 1000000 }} {{ var('absent', {'a': 'x y'}).a }}", "0 'x y'"],
  ["{% for g in [{'k': 1, 'v': 'a'}] | groupby('k') %}{{ g.grouper }}{{ g.list[0].v }}{% endfor %}", "1a"],
  ["10 * {{ var('absent', '.5') }} + {{ var('absent', '1e-3') }}", "10 * .5 + 1e-3"],
  ["{% if env_var('NOT_SET', 'false') == 'false' %}1{% endif %}", "1"],
  ["c in ({{ var('text') }})", "c in ('a b')"],
  ["{{ var('absent', '') or '2026-01-15' }}", "'2026-01-15'"],
  ["z = {{ var('absent', '02134') }}", "z = '02134'"],
  ["{% if var('absent', 'NO') %}1{% endif %}", "1"],
  [`'{{ var('absent', 'O’Brien') | replace("’", "'") }}'`, "'O''Brien'"],
  ["'{{ 2.0 }}', 5 / {{ 100.0 }}, '{{ ds }}'", "'2.0', 5 / 100.0, '1970-01-01'"],
  ["{{ var('absent', '5') == 5 }} {{ var('absent', 2) == '2' }} {{ var('absent', 2) != '3' }}", "true true true"],
  ["{{ var('absent', true) in ['true', 'yes'] }} {{ var('absent', 'true') == true }}", "true true"],
  ["{{ var('absent', '1') not in [1, 2] }} {{ var('absent', '01') == '1' }}", "false false"],
  ["{{ data_interval_start | strftime('%d') == 1 }} {{ {'2': 'two'}[var('absent', 2)] }}", "true two"],
  ["{{ var('numbers') | join('-') }}", "'1-2'"],
  ["select distinct {{ ds }}, {{ data_interval_start | strftime('%H%M') }}", "select distinct '1970-01-01', 0000"],
])("%s is the SQL %s", (source, sql) => expect(asSql(render(source, VARS)).trim()).toBe(sql));

test.each([
  ["{{ ('name = ' ~ var('text'))[2:] }}", /cannot keep a value/],
  ["{{ {'a': 1}.b }}", /undefined/],
  ["{{ 1 <= 5 <= 3 }}", /cannot be chained/],
  ["over (partition by {{ var('absent', 't.c') }})", /after BY/],
  ["{{ {'a': 1}.items() }}", /no method named items/],
  ["c not in ({{ var('list') }})", /list after IN/],
  ["c in ({{ var('absent', 'US,DE') }})", /list after IN/],
  ["group by t.g, {{ var('absent', 't.c') }}", /after BY/],
  ["{{ var('text') | join(', ') }}", /letter by letter/],
  ["{% for c in var('text') %}{% endfor %}", /letter by letter/],
  ["{% if env_var('NOT_SET', 'false') %}{% endif %}", /spells false/],
  ["{{ 1 if not var('absent', 'No') else 2 }}", /spells false/],
  ["{{ var('digits') * 2 }}", /repeats a text/],
  ["{{ [var('absent', '9'), var('absent', '10')] | max }}", /compares a text with a number/],
  ["c in ('{{ var('list') }}')", /list after IN/],
  ["{{ var('absent', 'false') | bool }}", /spells false/],
  ["{{ var('absent', '10') > var('absent', '9') }}", /compares a text with a number/],
  ["{{ var('absent', '10') + var('absent', '9') }}", /joins two texts/],
  ["{{ var('text') | map('upper') | join(';') }}", /letter by letter/],
  ["count(distinct {{ var('absent', 't.c') }})", /DISTINCT/],
  ["c in {{ var('list') }}", /list after IN/],
  ["{{ var('digits') > 100 }}", /compares a text with a number/],
  ["{{ var('text', 1) }}", /is a number, and "a b" is not/],
  ["{{ {var('text'): 1, 'a': 2} | first }}", /does not keep its order/],
  [`in ({{ var('absent', "'US','DE'") }})`, /quotes of its own/],
  ["{% set m = {'a': 1} %}{{ m.b or 0 }}", /undefined/],
  ["{% set m = {'a': 1, 'b': 2} %}{{ {'b': 1, 'a': 2} | first }}", /different orders/],
  ["{% if {'a': 1}.b %}{% endif %}", /undefined/],
  ["{{ {'a': 1}['b'] ~ 'x' }}", /undefined/],
  ["\n\n{{ 1 | nope }}", /unknown filter.*line 3/],
  ["{% set n = namespace(s='x') %}{% for i in range(40) %}{% set n.s = n.s ~ n.s %}{% endfor %}", /too much text/],
  ["{% set n = namespace(s=[1]) %}{% for i in range(40) %}{% set n.s = n.s + n.s %}{% endfor %}", /too much text/],
  [
    "{% set n = namespace(s='x') %}{% for i in range(40) %}{% set n.s %}{{ n.s }}{{ n.s }}{% endset %}{% endfor %}",
    /too much text/,
  ],
  ["{{ 'x' * 4000000000 }}", /too much text/],
  ["{{ ('x' * 100000) | replace('x', 'y' * 100000) }}", /too much text/],
  ["{{ range(9999) | join('y' * 100000) }}", /too much text/],
  ["{{ 'a\nb' | indent(4000000000) }}", /too much text/],
])("%j is refused, and leaves the engine usable", (source, message) => {
  expect(() => asSql(render(source, VARS))).toThrow(message);
  expect(asText(render("{{ ds | upper }}"))).toBe("1970-01-01");
});

test("what a tag prints as a URL's parameter is one value, and a whole query is not", () => {
  const source =
    "{% set q = 'a=' ~ var('text') ~ '&b=1' %}http://h/?{{ q }}&c={{ 'R&D #' ~ var('text') }}&d={{ ds ~ 'T00:00+02:00' }}{% set e = 'c#' %}&e={{ e }}";
  const { searchParams } = new URL(asUrl(render(source, VARS, { joinsValues: "after =" })));
  expect(Object.fromEntries(searchParams)).toEqual({
    a: "a b",
    b: "1",
    c: "R&D #a b",
    d: "1970-01-01T00:00+02:00",
    e: "c#",
  });
});

test("tojson in a body is JSON once, and a var that only looks like JSON is text", () => {
  const body = (source) => JSON.parse(asBody(render(source, { ...VARS, looks: '{"a":1}' })));
  expect(
    body(
      `{"l": {{ var('list') | tojson }}, "t": {{ var('text') | tojson }}, "v": {{ var('looks') }}, "in": "{{ var('list') | tojson }}" }`,
    ),
  ).toEqual({
    l: ["x y", "z"],
    t: "a b",
    v: '{"a":1}',
    in: '["x y","z"]',
  });
  expect(body(`[{{ var('numbers') }}, {{ var('list') }}, {{ var('absent', '02134') }}]`)).toEqual([
    [1, 2],
    ["x y", "z"],
    "02134",
  ]);
  expect(asBody(render("<a>{{ var('name') }} {{ ts }}</a>", VARS))).toBe(
    "<a>O&#39;Brien 1970-01-01T00:00:00+00:00</a>",
  );
  expect(body("{{ {'r': var('text')} | tojson }}")).toEqual({ r: "a b" });
});

test("in a request, the author's separators between values stay separators", () => {
  const body = asBody(render(`["{{ var('list') | join('","') }}"]`, VARS, { joinsValues: "always" }));
  const url = asUrl(render("http://h/?r={{ var('list') | join('&r=') }}", VARS, { joinsValues: "after =" }));
  expect([JSON.parse(body), new URL(url).searchParams.getAll("r")]).toEqual([VARS.list, VARS.list]);
});

test("a value in a body of plain text is not encoded, and cannot end a string", () => {
  expect(asBody(render("t >= '{{ ts }}' and n = '{{ var('text') }}'", VARS), "text/plain")).toBe(
    "t >= '1970-01-01T00:00:00+00:00' and n = 'a b'",
  );
  expect(() => asBody(render("n = '{{ var('name') }}'", VARS), "text/plain")).toThrow(/with a quote/);
});

test.each([
  [["a"], "US, DE", ["US", "DE"]],
  [["a"], '["US","D,E"]', ["US", "D,E"]],
  [[1], "[1, 2]", [1, 2]],
  [1, "02134", "02134"],
  [1, "9007199254740993", "9007199254740993"],
  [1, "0.50", 0.5],
])("in place of %j, --var %s is %j", (usual, given, typed) => expect(typedLike(usual, "v", given)).toEqual(typed));

test("a value cannot end a string of a query in a JSON body, and a time is not encoded twice", () => {
  const query = (value) => asBodyText(render(`{o(q: "{{ var('q') }}")}`, { q: value }));
  expect(query("O'Brien")).toBe(`{o(q: "O'Brien")}`);
  expect(() => query('x", all: "y')).toThrow(/with a quote/);
  expect(() => asUrl(render("http://h/?t={{ ts | replace('+', '%2B') }}"))).toThrow(/encoded twice/);
});
