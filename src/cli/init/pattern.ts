import { groupBy } from "../../collections.ts";
import { escapeGlob } from "../../project/template/escape.ts";
import { listSome } from "../../text.ts";
import { DAY_MS, formatInstant } from "../../time/interval.ts";
import { beatOf } from "./beat.ts";

/** How files' paths tell their time. */
export interface Pattern {
  /** A template for `path`. */
  readonly path: string;
  /** TypeScript for the timetable, and the builder that it needs. */
  readonly timetable: string;
  readonly firstMs: number;
  readonly lastMs: number;
  readonly isSubDaily: boolean;
  /** Guesses that the user should check. */
  readonly doubts: readonly string[];
  readonly optionalOn?: readonly string[] | undefined;
  /** The same for paths that load together. */
  readonly intervalOf: (path: string) => number | undefined;
  /** The paths hold no date. */
  readonly byArrival?: true;
}

const YEAR = String.raw`(?<Y>(?:19|20)\d\d)`;
const GAP = "(?:[-_./]|/[a-z]+=)?";
const CLOCK = String.raw`(?:(?:[-_./T ]|/[a-z]+=)?(?<H>[01]\d|2[0-3])(?:[-_:.]?(?<M>[0-5]\d)(?:[-_:.]?(?<S>[0-5]\d))?)?)?`;
const [MONTH, DAY] = ["(?<m>0[1-9]|1[0-2])", String.raw`(?<d>0[1-9]|[12]\d|3[01])`];
const MONTHS = "January February March April May June July August September October November December".split(" ");
const anyCase = (names: readonly string[]): string =>
  names.flatMap((name) => [name, name.toUpperCase(), name.toLowerCase()]).join("|");
const MONTH_NAME = `(?:(?<b>${anyCase(MONTHS.map((name) => name.slice(0, 3)))})|(?<B>${anyCase(MONTHS)}))`;
const FORMS = [
  `${YEAR}${GAP}${MONTH}${GAP}${DAY}${CLOCK}`,
  `${YEAR}${GAP}${MONTH}${GAP}${DAY}`,
  `${MONTH}[-_.]?${DAY}[-_.]?${YEAR}${CLOCK}`,
  `${DAY}[-_.]?${MONTH}[-_.]?${YEAR}${CLOCK}`,
  `${DAY}[-_. ]?${MONTH_NAME}[-_. ]?${YEAR}`,
  `(?<![A-Za-z])${MONTH_NAME}[-_. ]?${DAY},?[-_. ]?${YEAR}`,
  `${YEAR}[-_./ ]?${MONTH_NAME}[-_./ ]?${DAY}`,
  `${YEAR}${GAP}${MONTH}(?![-_./]?\\d)`,
  `(?<![A-Za-z]|\\d[-_. ])${MONTH_NAME}[-_. ]?${YEAR}`,
].map((form) => new RegExp(String.raw`(?<!\d)${form}(?!\d)`, "dg"));

interface Dated {
  readonly ms: number;
  /** The path with each date in it as a template. */
  readonly template: string;
}

function expressionFor(format: string, filter: string = ""): string {
  return (
    { "%Y-%m-%d": "{{ ds }}", "%Y%m%d": "{{ ds_nodash }}" }[format] ??
    `{{ data_interval_start | strftime('${format}')${filter} }}`
  );
}

/** Reads a path by one form. Only the last date counts, and earlier ones that repeat it. */
function dated(path: string, form: RegExp): Dated | undefined {
  const matches = [...path.matchAll(form)];
  const { Y, d = "01", H = "00", M = "00", S = "00", ...month } = matches.at(-1)?.groups ?? {};
  const name = month.b ?? month.B;
  const number = MONTHS.findIndex((each) => each.toLowerCase().startsWith(name?.toLowerCase() ?? "")) + 1;
  const m = month.m ?? String(number).padStart(2, "0");
  const filter = name === undefined || /^[A-Z][a-z]/.test(name) ? "" : /[A-Z]/.test(name) ? " | upper" : " | lower";
  const ms = Date.parse(`${Y}-${m}-${d}T${H}:${M}:${S}Z`);
  if (Number.isNaN(ms) || new Date(ms).getUTCDate() !== Number(d)) return undefined;
  let template = path;
  for (const match of matches.filter(({ groups }) => groups?.Y === Y && groups?.m === month.m).reverse()) {
    let format = match[0];
    const spans = Object.entries(match.indices?.groups ?? {})
      .filter(([, span]) => span !== undefined)
      .sort(([, a], [, b]) => b[0] - a[0]);
    for (const [letter, [from, to]] of spans)
      format = `${format.slice(0, from - match.index)}%${letter}${format.slice(to - match.index)}`;
    template =
      template.slice(0, match.index) + expressionFor(format, filter) + template.slice(match.index + match[0].length);
  }
  return { ms, template };
}

/** Folders such as `2024/01/` or `year=2024/month=01/` above a dated name change with it. */
function withDatedFolders({ ms, template }: Dated): Dated {
  const [year, month] = formatInstant(ms).split("-");
  const folders = new RegExp(
    String.raw`(?<=^|/)([a-z]+[=_])?${year}(?:([-_]|/|/[a-z]+[=_]|)${month})?(?=/.*\{\{)`,
    "g",
  );
  const replace = (_: string, label: string = "", between?: string): string =>
    label + expressionFor(between === undefined ? "%Y" : `%Y${between}%m`);
  return { ms, template: template.replace(folders, replace) };
}

/** A glob for files that have no date in their paths. */
function undated(paths: readonly string[], nowMs: number): Pattern {
  const endings = new Set(paths.map((path) => /(\.[a-z]\w*)?(\.gz)?$/i.exec(path)?.[0] ?? ""));
  const names = `*${endings.size === 1 ? [...endings].join("") : ""}`;
  const folders = paths.map((path) => path.split("/").slice(0, -1));
  const [first = []] = folders;
  const differs = first.findIndex((part, at) => folders.some((other) => other[at] !== part));
  const shared = differs < 0 ? first : first.slice(0, differs);
  const isFlat = folders.every(({ length }) => length === shared.length);
  // The interval before today's, so that a file which lands today has one that is due.
  const firstMs = Math.floor(nowMs / DAY_MS - 1) * DAY_MS;
  return {
    path: [...shared.map(escapeGlob), ...(isFlat ? [] : ["**"]), names].join("/"),
    timetable: "daily()",
    firstMs,
    lastMs: nowMs,
    isSubDaily: false,
    byArrival: true,
    intervalOf: (): undefined => undefined,
    doubts: [
      `The paths have no date that is written one way in all, so each file goes by when it arrives. Check that \`path\` takes only data. For a date in another spelling, leave out \`byArrival\` and write it as in "{{ data_interval_start | strftime('%d%b%y') }}.csv".`,
    ],
  };
}

/** One template for them all, with `*` for whatever else differs between the paths. */
function unite(templates: readonly string[]): string | undefined {
  const split = templates.map((template) => template.split(/(\{\{.*?\}\}|\/)/));
  const [first = []] = split;
  if (
    split.some((parts) => parts.length !== first.length || parts.some((part, at) => at % 2 === 1 && part !== first[at]))
  )
    return undefined;
  const escaped = (text: string): string => text.replace(/[\\*?[\]]/g, "\\$&");
  const parts = first.map((part, at) => {
    const all = split.map((each) => each[at] ?? "");
    if (all.every((other) => other === part)) return at % 2 === 1 ? part : escaped(part);
    const ending = /(\.[a-z]\w*)+$/i.exec(part)?.[0] ?? "";
    return `*${all.every((other) => other.endsWith(ending)) ? ending : ""}`;
  });
  return parts.join("");
}

/** Works out the date in some files' paths, and from that their timetable. */
export function patternOf(paths: readonly string[], nowMs: number): Pattern {
  const readings = FORMS.flatMap((form) => {
    const all = paths.map((path) => dated(path, form)).map((each) => each && withDatedFolders(each));
    // "May" is the month's short name and its long one.
    const isLong = all.some((each) => each?.template.includes("%B"));
    const templates = all.map((each) => (isLong ? each?.template.replaceAll("%b", "%B") : each?.template) ?? "");
    const path = all.includes(undefined) ? undefined : unite(templates);
    const times = [...new Set(all.map((each) => each?.ms ?? 0))].sort((a, b) => a - b);
    // A time of day that is not on a regular beat says when a file was made, not what it covers.
    const isIrregular =
      path?.includes("%M") === true && times.some((ms) => (ms - (times[0] as number)) % 300_000 !== 0);
    return path === undefined || isIrregular
      ? []
      : [{ path, all, times, spanMs: (times.at(-1) as number) - (times[0] as number) }];
  });
  // Where day and month could be either way round, the right way makes the dates run on, and so span the least time.
  const [best] =
    readings[0]?.path.includes("%Y')") || readings[0]?.path.match(/%[dm].?%Y/)
      ? readings.toSorted((a, b) => a.spanMs - b.spanMs)
      : readings;
  if (best === undefined) return undated(paths, nowMs);
  const beat = beatOf(best.times, best.path);
  const doubts = [...beat.doubts];
  const [isMonthFirst, isDayFirst] = [/%m.?%d.?%Y/, /%d.?%m.?%Y/].map((order) =>
    readings.some(({ path }) => order.test(path)),
  );
  if (isMonthFirst && isDayFirst && /%[dm].?%Y/.test(best.path))
    doubts.push(
      "The names fit both day first and month first. If `path` has them the wrong way round, swap %d and %m, and fix `start`.",
    );
  const shared = [...groupBy([...paths.keys()], (at) => best.all[at]?.ms).values()].filter((group) => group.length > 1);
  if (shared[0] !== undefined && shared.length * 2 <= best.times.length)
    doubts.push(
      `${listSome(
        shared[0].map((at) => paths[at] as string),
        3,
      )} have one date, and all will be loaded. If one replaces another, remove the other first.`,
    );
  else if (shared[0] !== undefined && best.path.includes("*"))
    doubts.push(
      `The \`*\` in \`path\` loads ${listSome(
        shared[0].map((at) => paths[at] as string),
        3,
      )} into one table. If they hold different things, give each its own step.`,
    );
  const times = new Map(paths.map((path, at) => [path, best.all[at]?.ms]));
  return {
    ...beat,
    doubts,
    intervalOf: (path) => times.get(path),
    lastMs: best.times.at(-1) as number,
    isSubDaily: best.path.includes("%H"),
  };
}
