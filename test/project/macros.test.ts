import { model, shell, table } from "daybook";
import { expect, test } from "vitest";
import { pipelineFile } from "../support/projects.ts";
import { brief, daySource, days, sandbox, values } from "../support/sandbox.ts";

const HOSTILE = "x' || (select 1) || '";
const MACROS = {
  "macros/money.sql": `{% set hundred = '10 * 10' %}
{% macro cents(amount) %}({{ amount }}) * {{ hundred }}{% endmacro %}
{% macro total(columns) -%}
  {% for c in columns %}{{ cents(c) }}{{ ' + ' if not loop.last }}{% endfor %}
{%- endmacro %}`,
  "macros/text.sql": `{% macro same(value) %}{{ value }}{% endmacro %}
{% macro label(prefix='p') %}{% set both = prefix ~ var('v') %}'{{ both }}'{% endmacro %}
{% macro framed() %}({{ caller() }}){% endmacro %}
{% macro countdown(n) %}{{ n }}{% if n > 0 %} + {{ countdown(n - 1) }}{% endif %}{% endmacro %}
{% macro two() %}1 + 1{% endmacro %}
{% macro either(text, flag) %}{{ text if flag else 'null' }}{% endmacro %}
{% macro joined(parts) %}{% set n = namespace(s='0') %}{% for p in parts %}{% set n.s = n.s ~ p %}{% endfor %}{{ n.s }}{% endmacro %}
{% macro unused() %}{{ adapter.dispatch('x') }}{% endmacro %}`,
  "other/lib.sql": "{% import 'macros/money.sql' as m %}{% macro same(x) %}-{{ m.cents(x) }}{% endmacro %}",
  "other/sets.sql": "{% set one = '1' %}{% set sum = one ~ ' + 1' %}{% set v = var('v') %}{% set given = v %}",
  "other/branches.sql": `{% if true %}{% set a = 1 %}{% endif %}{% set b = 1 %}{% set b = 2 %}{% set c = 1 %}
{% macro hides() %}{% if false %}{% set c = 2 %}{% endif %}{{ c }}{% endmacro %}`,
  "other/part.sql": "{{ same(var('v')) }} -- a remark\n\n",
};

test.each([
  ["{{ total(['1 + 1', '3']) }}", 500],
  ["{{ cents('1 + 1') }} || {{ same(var('v')) }}", `200${HOSTILE}`],
  ["{{ same('1 + 1') }} || '{{ same(value=var('v')) }}'", `2${HOSTILE}`],
  ["{% for each in [var('v')] %}{{ same(each) }}{% endfor %}", HOSTILE],
  ["{{ label() }}", `p${HOSTILE}`],
  ["{{ same(same(var('v'))) }}", HOSTILE],
  ["{% call framed() %}{{ var('v') }}{% endcall %}", HOSTILE],
  ["{{ same(either('1 + 1', var('v'))) }}", 2],
  ["{% set s = two() | trim %}{{ s }} || {{ label() }}", `2p${HOSTILE}`],
  ["{{ two() if var('v') else 'null' }}", 2],
  ["{% for c in ['1 + 1'] %}{{ c }}{% endfor %} || {{ label() }}", `2p${HOSTILE}`],
  ["{{ joined([' + 1', ' + 2']) }}", 3],
  ["{{ joined([' || ', var('v')]) }}", `0${HOSTILE}`],
  ["{% macro own(x) %}{{ x }}{% endmacro %}{{ own(var('v')) }} || {{ same(1) }}", `${HOSTILE}1`],
  ["{% import 'other/sets.sql' as s %}{{ s.sum }} || {{ s.given }}", `2${HOSTILE}`],
  ["{{ countdown(3) }}", 6],
  ["{% import 'other/lib.sql' as lib %}{{ lib.same(2) }} + {{ same(1) }}", -199],
  ["{% import 'money' as m %}{{ m.cents(2) }}", 200],
  ["{% from 'other/lib.sql' import same as minus %}{{ minus(1) }}", -100],
  ["{% include 'other/part.sql' %}", HOSTILE],
  ["{% macro same(x) %}7{% endmacro %}{{ same(1) }}", 7],
  ["{% macro own() %}a{% endmacro %}'{{ own() ~ var('v') }}'", `a${HOSTILE}`],
])("%s", async (expression, value) => {
  const box = await sandbox();
  box.write(MACROS);
  const daybook = await box.open(
    { t: table({ sql: `select ${expression} as x` }) },
    { macros: "macros/*.sql", vars: { v: HOSTILE } },
  );
  expect([(await daybook.run()).work[0].error, await values(daybook, "from t")]).toEqual([null, [[value]]]);
});

test("a date stays a value inside a macro, and a command can use macros too", async () => {
  const box = await sandbox();
  box.write({ ...MACROS, ...days("v", { 1: [1], 2: [], 3: [] }) });
  const steps = {
    raw: daySource({ v: "integer" }),
    m: model({ sql: "select {{ same(ds) }} as day from {{ interval_rows('raw') }}" }),
    echo: shell({ command: "printf %s {{ same(var('v')) }} > out.txt" }),
  };
  const daybook = await box.open(steps, { macros: "macros/*.sql", vars: { v: "a; exit 1" } });
  await daybook.run();
  expect([await values(daybook, "select day from m"), box.read("out.txt")]).toEqual([[["2024-01-01"]], "a; exit 1"]);
});

test("an edit to a macro outdates only its users, and a redone day keeps the macro that built it", async () => {
  const box = await sandbox();
  const macros = (factor) => ({
    "m.sql": `{% macro rows() %}select v * ${factor} as v from {{ interval_rows('raw') }}{% endmacro %}{% macro one() %}1{% endmacro %}`,
  });
  box.write({ ...macros(10), ...days("v", { 1: [1], 2: [], 3: [] }) });
  const steps = {
    raw: daySource({ v: "integer" }),
    m: model({ sql: "{{ rows() }}" }),
    other: table({ sql: "select {{ one() }} as v" }),
  };
  await (await box.open(steps, { macros: "m.sql" })).run();
  box.write({ ...macros(100), ...days("v", { 1: [2] }) });
  const edited = await box.open(steps, { macros: "m.sql" });
  await edited.run();
  expect([await values(edited, "select v from m"), brief((await edited.plan()).work)]).toEqual([
    [[20]],
    ["m 01-01 outdated", "m 01-02 outdated", "m 01-03 outdated"],
  ]);
  await edited.run({ applyChanges: true });
  expect(await values(edited, "select v from m")).toEqual([[200]]);
});

test.each([
  ["{{ typo }}", 'macros/a.sql:4: The template uses "typo"'],
  ["{{ var('unset') }}", 'macros/a.sql:4: The var "unset" is not set'],
  ["{{ ref('nope') }}", 'macros/a.sql:4: ref() names "nope"'],
  ["{{ 1 + }}", "macros/a.sql:4: The template is wrong: syntax error"],
  ["{{ 1 | nope }}", "macros/a.sql:4: The template is wrong: unknown filter"],
  ["1 + + from", "macros/a.sql:4 It does not parse"],
  ["{% include 'gone.sql' %}", "macros/a.sql:4: gone.sql cannot be read"],
  ["{% macro open() %}", 'macros/a.sql:2: The macro "bad" has no {% endmacro %}'],
  ["{% endmacro %}{% macro ref() %}", 'macros/a.sql:4: "ref" is already defined by Daybook'],
])("an error in a macro names its file and line: %s", async (body, message) => {
  const box = await sandbox();
  box.write({
    "macros/a.sql": `\ufeff{# Saved on Windows. #}\r\n{% macro bad() %}\r\n  2,\r\n  ${body}\r\n{% endmacro %}`,
    "pipeline.ts": pipelineFile(
      't: table({ sql: "select\\n{{ bad() }}" })',
      'timetable: daily(), start: "2024-01-01", macros: "macros/*.sql"',
    ),
  });
  const { findings } = (await box.cli("check", "--json")).json;
  expect(findings.map(({ place, message: text }) => `${place} ${text}`)).toEqual([expect.stringContaining(message)]);
});

test.each([
  ["{{ (same('1 +') ~ var('v')) | reverse }}", "cannot keep a value"],
  ["{% import 'other/branches.sql' as m %}{{ m.a }}", '"a" is defined inside'],
  ["{% import 'other/branches.sql' as m %}{{ m.b }}", '"b" is defined twice'],
  ["{% import 'other/branches.sql' as m %}{{ m.hides() }}", '"c" is set both'],
  ["{% if true %}{% import 'money' as m %}{% endif %}1", "An import cannot stand inside"],
])("%s is refused, not guessed at", async (expression, message) => {
  const box = await sandbox();
  box.write(MACROS);
  const steps = { t: table({ sql: `select ${expression} as x` }) };
  await expect(box.open(steps, { macros: "macros/*.sql", vars: { v: " + 1" } })).rejects.toThrow(message);
});
