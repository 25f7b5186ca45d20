import { dirname, isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import type { PipelineOptions, PipelineSpec } from "./options.ts";

/** Describes a pipeline. It is validated when it is opened, before anything is written. */
export function pipeline<Name extends string>(options: PipelineOptions<Name>): PipelineSpec {
  return { dir: callerDir(), ...options };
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
