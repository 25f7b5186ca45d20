import type { PipelineSource } from "../../project/project.ts";
import type { VerifyReport } from "../../proof/verify/verify.ts";
import { open } from "../open.ts";
import type { OpenOptions, VerifyOptions } from "../options.ts";

/** Runs `daybook verify` and gives its report. */
export async function verify(source: PipelineSource, options: OpenOptions & VerifyOptions): Promise<VerifyReport> {
  const daybook = await open(source, options);
  return daybook.verify(options).finally(() => daybook.close());
}
