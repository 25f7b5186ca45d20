import type { FileFormat } from "../project/options.ts";

export interface FileOptions {
  readonly format: FileFormat;
  /** The zone that instants are printed in. */
  readonly zone: string;
  readonly isCompressed?: boolean;
  /** Only Daybook reads it, so a value that the format cannot hold may be wrapped in one that it can. */
  readonly isOwnFile?: boolean;
  readonly escapesFormulas?: boolean;
}
