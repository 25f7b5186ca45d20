import { posix } from "node:path";
import { refusal } from "../errors.ts";
import { isExtract, optionOf, type Pipeline, type Step, scopeOf } from "../pipeline/model.ts";
import type { FileFormat } from "../pipeline/options.ts";
import { redact } from "../pipeline/secrets.ts";
import { asGlob, asPath, escapeGlob } from "../pipeline/template/escape.ts";
import type { Scope } from "../pipeline/template/functions.ts";
import type { Template } from "../pipeline/template/template.ts";
import { formatInstant, type Interval, isOpening } from "../time/interval.ts";
import { literalPrefix } from "./stores/glob.ts";
import { isRemote } from "./stores/store.ts";

/** Where some files are, as an absolute glob. */
export interface Place {
  readonly glob: string;
  /** A location as the ledger and messages give it: relative to the pipeline's folder, with secrets hidden. */
  readonly show: (location: string) => string;
}

const ENDINGS: Record<string, FileFormat> = {
  csv: "csv",
  tsv: "tsv",
  tab: "tsv",
  json: "json",
  geojson: "json",
  jsonl: "jsonl",
  ndjson: "jsonl",
  parquet: "parquet",
  pq: "parquet",
};

export function formatOfName(name: string): FileFormat | undefined {
  const ending = /\.([a-z]+)(\.gz)?$/.exec(name.toLowerCase())?.[1] ?? "";
  return Object.hasOwn(ENDINGS, ending) ? ENDINGS[ending] : undefined;
}

function placeAt(dir: string, glob: string, secrets: ReadonlySet<string>): Place {
  if (/^\w+:\/\//.test(glob) && !isRemote(glob)) {
    throw refusal(
      "bad_path",
      `${redact(glob)} is neither a path nor an s3:// URL.`,
      "To fetch from the web, use an http() step.",
    );
  }
  const show = (location: string): string => {
    const inside = location.startsWith(`${dir}/`) ? location.slice(dir.length + 1) : undefined;
    const near = inside ?? (isRemote(location) || glob.startsWith("/") ? location : posix.relative(dir, location));
    return secrets.size === 0
      ? near
      : redact(
          redact(near, secrets),
          [...secrets].map((secret) => posix.relative(dir, posix.resolve(dir, secret))),
        );
  };
  return { glob: isRemote(glob) ? glob : posix.resolve(escapeGlob(dir), glob), show };
}

export function placeOf(pipeline: Pipeline, template: Template, scope: Scope, isGlob: boolean): Place {
  const rendered = template.render(scope);
  return placeAt(pipeline.dir, isGlob ? asGlob(rendered) : escapeGlob(asPath(rendered)), rendered.secrets);
}

/** The one location that a place with no wildcard names. */
export function locationOf(place: Place): string {
  return literalPrefix(place.glob);
}

/** A place as a message gives it. */
export function describePlace(place: Place): string {
  return place.show(place.glob.includes("\\") ? place.glob.replace(/\\(.)/gs, "$1") : place.glob);
}

/** The format in which an origin's rows are saved. */
export function extractFormat(step: Step): FileFormat {
  if (step.spec.kind === "source") return "jsonl";
  if (step.spec.kind === "database") return "parquet";
  const named =
    formatOfName(step.templates.path?.source ?? "") ?? formatOfName(step.templates.url?.source.split("?")[0] ?? "");
  return optionOf(step, "format") ?? named ?? "json";
}

/** Both bounds are in the name, so that a copy is never taken for that of a moved interval. */
function defaultExtract(pipeline: Pipeline, step: Step, interval: Interval): Place {
  const stamp = (ms: number): string => formatInstant(ms).replace(/[-:]/g, "");
  const name = `${isOpening(interval) ? "opening" : stamp(interval.startMs)}_${stamp(interval.endMs)}.${extractFormat(step)}`;
  return placeAt(pipeline.dir, `.daybook/extracts/${pipeline.name}/${step.name}/${name}`, new Set());
}

/** Where an interval's files are: a source's input or saved copy, or an export. Absent for an opening with no history. */
export function placeFor(
  pipeline: Pipeline,
  step: Step,
  interval: Interval,
  isTrial: boolean = false,
): Place | undefined {
  const { path, history } = step.templates;
  const scope = { ...scopeOf(pipeline, step, interval), isTrial };
  if (!isOpening(interval)) {
    if (path === undefined) return defaultExtract(pipeline, step, interval);
    return placeOf(pipeline, path, scope, !isExtract(step) && step.spec.kind !== "exportFile");
  }
  if (!isExtract(step)) return history && placeOf(pipeline, history, { ...scope, interval: undefined }, true);
  if (path === undefined) return defaultExtract(pipeline, step, interval);
  // `ds` has no value here, so the copy goes beside the first interval's.
  const first = placeOf(pipeline, path, { ...scope, interval: step.grid.at(0) }, false);
  return { ...first, glob: first.glob.replace(/[^/]*$/, "before-$&") };
}
