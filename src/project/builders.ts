import { dirname, isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import type {
  DatabaseOptions,
  ExportOptions,
  FilesOptions,
  HttpOptions,
  ModelOptions,
  PipelineOptions,
  PipelineSpec,
  ShellOptions,
  SourceOptions,
  StepSpec,
  TableOptions,
  TaskOptions,
} from "./options.ts";

/** Describes a pipeline. It is validated when it is opened, before anything is written. */
export function pipeline<Name extends string>(options: PipelineOptions<Name>): PipelineSpec {
  return { dir: callerDir(), ...options };
}

/** Loads the interval's files (CSV, TSV, JSON, JSON Lines or Parquet) into a table. */
export function files<const Name extends string = never>(options: FilesOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "files", options };
}

/** Fetches the interval from an API, saves it as a file, and loads that. */
export function http<const Name extends string = never>(options: HttpOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "http", options };
}

/** Saves the interval's rows from a PostgreSQL database as a file, and loads that. */
export function database<const Name extends string = never>(options: DatabaseOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "database", options };
}

/** Saves the rows that a generator yields for the interval as a file, and loads that. */
export function source<const Name extends string = never>(options: SourceOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "source", options };
}

/** Writes one SELECT's result for the interval into a table. */
export function model<const Name extends string = never>(options: ModelOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "model", options };
}

/** A whole table, from SQL or a file, rebuilt once after its inputs change. */
export function table<const Name extends string = never>(options: TableOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "table", options };
}

/** Writes the interval's result as a CSV, JSON or Parquet file. */
export function exportFile<const Name extends string = never>(options: ExportOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "exportFile", options };
}

/** Runs a function for the interval, at least once. */
export function task<const Name extends string = never>(options: TaskOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "task", options };
}

/** Runs a command for the interval, at least once. */
export function shell<const Name extends string = never>(options: ShellOptions<Name>): StepSpec<NoInfer<Name>> {
  return { kind: "shell", options };
}

/** Lets an imported pipeline find its files from any working folder. */
function callerDir(): string | undefined {
  const { prepareStackTrace } = Error;
  const holder: { stack?: NodeJS.CallSite[] } = {};
  try {
    Error.prepareStackTrace = (_: Error, sites: NodeJS.CallSite[]): NodeJS.CallSite[] => sites;
    Error.captureStackTrace(holder, pipeline);
    const name = holder.stack?.[0]?.getFileName() ?? "";
    const file = name.startsWith("file:") ? fileURLToPath(name) : name;
    return isAbsolute(file) ? dirname(file) : undefined;
  } finally {
    Error.prepareStackTrace = prepareStackTrace;
  }
}
