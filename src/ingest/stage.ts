import type { ErasingStep, FileReader, IntervalFiles, StagedFiles } from "./staged-files.ts";

/** Reads the files of some intervals, each of which has at least one, and gives `use` their typed rows. */
export async function stageFiles<T>(
  files: { reader(): Promise<FileReader> },
  step: ErasingStep,
  inputs: readonly IntervalFiles[],
  signal: AbortSignal | undefined,
  use: (staged: StagedFiles) => Promise<T>,
): Promise<T> {
  const { duck, dialect: _, ...limits } = await files.reader();
  return (await import("./typing/stage.ts")).withStagedFiles(duck, { ...step, ...limits }, inputs, signal, use);
}
