import { statSync } from "node:fs";
import { basename, relative, resolve } from "node:path";
import { groupBy } from "../../collections.ts";
import { refusal } from "../../errors.ts";
import { localStore } from "../../ingest/stores/local.ts";
import type { FoundFile } from "../../project/source.ts";
import { escapeGlob } from "../../project/template/escape.ts";
import { markCopies } from "../../sources/listing.ts";
import { plural } from "../../text.ts";
import { DAY_MS, formatInstant } from "../../time/interval.ts";
import { type Pattern, patternOf } from "./pattern.ts";
import { proposeReading } from "./reading.ts";

/** Files that stopped coming longer ago than this are taken for a finished set. */
const FINISHED_AFTER_MS = { monthly: 130 * DAY_MS, other: 40 * DAY_MS };

const MOST_FAULTS = 10;

/** A name from the path's own words: "exports/orders-{{ ds }}.csv" gives "orders". */
function nameFrom(path: string): string {
  const words = path
    .normalize("NFD")
    .replace(/\p{M}/gu, "")
    .replace(/\{\{.*?\}\}|\w+=|(\.\w+)+$/g, " ")
    .split("/")
    .map(
      (part) =>
        part
          .toLowerCase()
          .match(/[a-z][a-z0-9]*/g)
          ?.join("_") ?? "",
    );
  return (
    words.findLast((word) => word.length > 1 && !/^(files|data|in|input|landing|part)$/.test(word))?.slice(0, 40) ??
    "landed"
  );
}

/** A file with the bytes of another that would load beside it. */
async function copyAmong(files: readonly FoundFile[], { intervalOf }: Pattern): Promise<string | undefined> {
  for (const together of groupBy(files, ({ name }) => intervalOf(name)).values()) {
    const copy = (await markCopies(together.toSorted((a, b) => a.name.length - b.name.length))).find(
      ({ isCopy, size }) => isCopy && size > 0,
    );
    if (copy !== undefined) return copy.name;
  }
  return undefined;
}

/** A pipeline that loads the files which match `glob`, for a project in `dir`. */
export async function pipelineFor(
  glob: string,
  dir: string,
  nowMs: number,
): Promise<{ text: string; step: string; files: number; doubts: readonly string[] }> {
  const isFolder = statSync(glob, { throwIfNoEntry: false })?.isDirectory() === true;
  const sought = isFolder ? `${escapeGlob(resolve(glob))}/**/*` : resolve(escapeGlob(process.cwd()), glob);
  const found = await localStore.match(sought, new Map());
  if (found.length === 0)
    throw refusal("no_files", `No file matches ${glob}.`, "Put the glob in quotes, as in --from 'exports/*.csv'.");
  const files = found.map((stat) => ({ ...stat, name: relative(dir, stat.location) }));
  const pattern = patternOf(
    files.map(({ name }) => name),
    nowMs,
  );
  const { proposal, faults } = await proposeReading(files);
  const copy = await copyAmong(files, pattern);
  const doubts = [
    ...pattern.doubts,
    ...proposal.checks,
    ...(copy === undefined
      ? []
      : [
          `${copy} has the same bytes as another file, so \`copies: "once"\` loads only one. If each counts, set "all".`,
        ]),
    ...faults.slice(0, MOST_FAULTS).map((fault) => `${fault} Until then it fails its interval.`),
    ...(faults.length > MOST_FAULTS ? [`${plural(faults.length - MOST_FAULTS, "more file")} will fail too.`] : []),
  ];
  const options = {
    byArrival: pattern.byArrival,
    optionalOn: pattern.optionalOn?.length ? pattern.optionalOn : undefined,
    copies: copy && "once",
  };
  const step = nameFrom(pattern.path);
  const when = (ms: number): string =>
    JSON.stringify(pattern.isSubDaily ? formatInstant(ms) : formatInstant(ms).slice(0, 10));
  const isFinished =
    nowMs - pattern.lastMs > FINISHED_AFTER_MS[pattern.timetable === "monthly()" ? "monthly" : "other"];
  const lines = [
    `import { ${["files", "pipeline", pattern.timetable.replace(/\(.*/, "")].sort().join(", ")} } from "daybook";`,
    "",
    "export default pipeline({",
    `  name: ${JSON.stringify(
      basename(dir)
        .replace(/[^\w.-]+/g, "_")
        .replace(/^\W+/, "")
        .slice(0, 64) || step,
    )},`,
    `  // If the files are cut by local time, give the zone: { timezone: "Europe/Berlin" }.`,
    `  timetable: ${pattern.timetable},`,
    `  start: ${when(pattern.firstMs)},`,
    ...(isFinished
      ? [
          "  // The last file's. Remove this if more will come.",
          `  end: ${when(pattern.lastMs + (pattern.isSubDaily ? 1000 : 0))},`,
        ]
      : []),
    "  steps: {",
    `    ${step}: files({`,
    `      path: ${JSON.stringify(pattern.path)},`,
    ...Object.entries(options).flatMap(([option, value]) =>
      value ? `      ${option}: ${JSON.stringify(value).replaceAll(",", ", ")},` : [],
    ),
    ...proposal.lines.map((line) => `      ${line}`),
    "    }),",
    "  },",
    "});",
  ];
  return { text: `${lines.join("\n")}\n`, step, files: files.length, doubts };
}
