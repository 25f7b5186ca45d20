import { existsSync } from "node:fs";
import { posix } from "node:path";
import { present, refusal } from "../errors.ts";
import { shortHash } from "../hash.ts";
import type { InputFormat } from "../project/options.ts";
import { type FileReading, hasTable, type PipelineSettings, type Step, templateContext } from "../project/step.ts";
import { asGlob, asPath, escapeGlob } from "../project/template/escape.ts";
import type { TemplateContext } from "../project/template/functions.ts";
import type { Template } from "../project/template/template.ts";
import { redact } from "../secrets.ts";
import { ALL_TIME, DAY_MS, formatInstant, type Interval, isOpening } from "../time/interval.ts";
import { isRemote, storeOf } from "./stores/choose.ts";
import { literalPrefix } from "./stores/glob.ts";
import { withEncodedLogin, withoutPassword } from "./stores/sftp/address.ts";

/** Where some files are, as an absolute glob. */
export interface FilePattern {
  readonly glob: string;
  /** A location as the ledger and messages give it: relative to the pipeline's folder, with secrets hidden. */
  readonly show: (location: string) => string;
}

function patternAt(dir: string, glob: string, secrets: ReadonlySet<string> = new Set()): FilePattern {
  if (/^\w+:\/\//.test(glob) && !isRemote(glob)) {
    throw refusal(
      "bad_path",
      `${redact(glob)} is neither a path nor an s3:// or sftp:// URL.`,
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
  return { glob: isRemote(glob) ? withoutPassword(glob) : posix.resolve(escapeGlob(dir), glob), show };
}

/** The pattern of just one file or folder on this machine. */
export function patternOfPath(dir: string, path: string): FilePattern {
  return patternAt(dir, escapeGlob(posix.relative(dir, path)));
}

export function patternOf(
  pipeline: PipelineSettings,
  template: Template,
  context: TemplateContext,
  isGlob: boolean,
): FilePattern {
  const rendered = withEncodedLogin(template.render(context));
  return patternAt(pipeline.dir, isGlob ? asGlob(rendered) : escapeGlob(asPath(rendered)), rendered.secrets);
}

/** The one location that a pattern with no wildcard names. */
export function locationOf(pattern: FilePattern): string {
  return literalPrefix(pattern.glob);
}

/** A pattern as a message gives it. */
export function describePattern(pattern: FilePattern): string {
  return pattern.show(pattern.glob.includes("\\") ? pattern.glob.replace(/\\(.)/gs, "$1") : pattern.glob);
}

/** The format in which an origin's rows are saved. */
export function copyFormatOf(step: Step): InputFormat {
  return present(step.extracts, "the step's extracts").format;
}

/** How an origin's answer is read. */
export function answerReadingOf(step: Step): FileReading {
  return { ...present(step.reading, "the step's reading"), format: copyFormatOf(step) };
}

/** The folder of a step's extracts, unless its `saveAs` names another. */
export function copiesFolderOf(pipeline: string, step: string): string {
  return `.daybook/extracts/${pipeline}/${step}`;
}

/** A file or a record in that folder. One that is still under the step's earlier name is read where it lies. */
function keptFor({ pipeline, name: own, options: { was } }: Step, name: string): FilePattern {
  const pathIn = (step: string): string => `${copiesFolderOf(pipeline.name, step)}/${name}`;
  const isOld = was !== undefined && existsSync(posix.join(pipeline.dir, pathIn(was)));
  return patternAt(pipeline.dir, pathIn(isOld ? was : own));
}

/** Both bounds are in it, so that an extract is never taken for that of a moved interval. */
export function extractNameOf(step: Step, interval: Interval): string {
  const stamp = (ms: number): string => formatInstant(ms).replace(/[-:]/g, "");
  return `${isOpening(interval) ? "opening" : stamp(interval.startMs)}_${stamp(interval.endMs)}.${copyFormatOf(step)}`;
}

/** The folder of a record that is kept beside a step's extracts. */
export function recordFolderOf(step: Step, name: string): FilePattern {
  const { pipeline, templates } = step;
  if (templates.record === undefined) return keptFor(step, name);
  const { glob, show } = patternOf(
    pipeline,
    templates.record,
    { ...templateContext(step, ALL_TIME), interval: undefined },
    false,
  );
  return { glob: `${glob.replace(/\/$/, "")}/${name}`, show };
}

/** All the files of a source whose names hold no date, whichever intervals they belong to. */
export function undatedPatternOf(step: Step, isTrial: boolean = false): FilePattern {
  const context = { ...templateContext(step, ALL_TIME), interval: undefined, isTrial };
  return patternOf(step.pipeline, present(step.templates.path, "the step's path"), context, true);
}

/** Where an interval's files are: a source's input or extract, or an export. Absent for an opening with no history. */
export function patternFor(step: Step, interval: Interval, isTrial: boolean = false): FilePattern | undefined {
  const { pipeline } = step;
  if (step.source?.isUndated) return undatedPatternOf(step, isTrial);
  const { path, history } = step.templates;
  const context = { ...templateContext(step, interval), isTrial };
  if (!isOpening(interval)) {
    if (path === undefined) return keptFor(step, extractNameOf(step, interval));
    return patternOf(pipeline, path, context, step.origin === undefined && hasTable(step));
  }
  if (step.origin === undefined)
    return history && patternOf(pipeline, history, { ...context, interval: undefined }, true);
  if (path === undefined) return keptFor(step, extractNameOf(step, interval));
  // `ds` has no value here, so the copy goes beside the first interval's.
  const first = patternOf(pipeline, path, { ...context, interval: step.grid.at(0) }, false);
  return { ...first, glob: first.glob.replace(/[^/]*$/, "before-$&") };
}

/** Two intervals that differ in every part of their times. */
const FAR_APART = [Date.UTC(1999, 11, 31, 23, 58), Date.UTC(2101, 1, 3, 4, 5)].map((startMs) => ({
  startMs,
  endMs: startMs + DAY_MS,
}));

/** The parts of the path of the folder that holds every interval's files, from the patterns of some. */
function sharedFolderOf(patterns: readonly FilePattern[]): string[] {
  const [own = [], ...others] = patterns.map((pattern) => locationOf(pattern).split("/").slice(0, -1));
  const differs = own.findIndex((part, at) => others.some((other) => other[at] !== part));
  // A bucket's name may hold a date.
  return own.slice(0, differs < 0 ? undefined : Math.max(differs, isRemote(own.join("/")) ? 3 : 1));
}

function patternsAt(step: Step, intervals: readonly Interval[]): [FilePattern, ...FilePattern[]] {
  return intervals.map((each) => present(patternFor(step, each), "the step's path")) as [FilePattern];
}

/** That folder, if it is not there, as when a disk is not mounted. */
export async function absentFolderOf(step: Step, interval: Interval): Promise<string | undefined> {
  const patterns = patternsAt(step, [interval, ...FAR_APART]);
  const folder = sharedFolderOf(patterns).join("/");
  return (await (await storeOf(folder)).hasFolder(folder)) ? undefined : patterns[0].show(folder);
}

/** A glob of the files that a step writes to its own path, whatever their interval. Absent if it has none, or a secret is in it. */
export function placeWrittenBy(step: Step): string | undefined {
  if (step.templates.path === undefined || (step.output !== "file" && step.extracts === undefined)) return undefined;
  const [early = [], late = []] = FAR_APART.map((interval) =>
    describePattern(present(patternFor(step, interval, true), "the step's path")).split(/(\d+|\p{L}+)/u),
  );
  if (late.join("").includes("***")) return undefined;
  return late.map((part, at) => (part === early[at] ? escapeGlob(part) : "*")).join("");
}

/** A hidden file beside those that a step writes to its own path. Its name goes by theirs, and not by the step's. */
export function hiddenBeside(step: Step, ending: string): string {
  if (step.templates.record !== undefined) return locationOf(recordFolderOf(step, `.daybook.${ending}`));
  const patterns = patternsAt(step, [step.grid.at(0), ...FAR_APART]);
  const folder = sharedFolderOf(patterns);
  const [early = [], late = []] = patterns
    .slice(1)
    .map((pattern) => locationOf(pattern).split("/").slice(folder.length).join("/").split(/(\d+)/));
  // Two templates may give the same names, as one by each bound of the interval does.
  const shape = late.map((part, at) => (part === early[at] || at % 2 === 0 ? part : "#")).join("");
  return hiddenFor(folder.join("/"), shape, ending);
}

/** A hidden record of one step's own, wherever that saves its input. */
export function hiddenRecordOf(step: Step, ending: string): string {
  const { path, record } = step.templates;
  return (path ?? record) === undefined ? locationOf(keptFor(step, `.${ending}`)) : hiddenBeside(step, ending);
}

function hiddenFor(folder: string, shape: string, ending: string): string {
  return `${folder}/.daybook-${shortHash(shape).slice(0, 8)}.${ending}`;
}

/** Where the hidden files would be of the usual templates that give this location: those whose numbers vary from some point on. */
export function hiddenOver(location: string, ending: string): string[] {
  const parts = location.split("/");
  const depths = [1, 2, 3, 4].filter((depth) => parts.length - depth >= (isRemote(location) ? 3 : 2));
  return depths.flatMap((depth) => {
    const words = parts.slice(-depth).join("/").split(/(\d+)/);
    const shapeFrom = (first: number): string =>
      words.map((word, at) => (at % 2 === 1 && at >= first ? "#" : word)).join("");
    const shapes = new Set([...words.keys(), words.length].map(shapeFrom));
    return [...shapes].map((shape) => hiddenFor(parts.slice(0, -depth).join("/"), shape, ending));
  });
}
