export interface ErrorDetails {
  /** A stable name for the kind of fault, for programs to match on. */
  readonly code: string;
  readonly message: string;
  /** How to fix it. */
  readonly hint?: string | undefined;
}

const BRAND = Symbol.for("daybook.error");

/** A fault that Daybook can explain. `exitCode` is 2 when the call or the pipeline is wrong, else 1. */
export class DaybookError extends Error {
  static {
    // A pipeline's helper that Node imports by itself has its own copy of this class.
    Object.defineProperty(DaybookError.prototype, BRAND, { value: true });
    Object.defineProperty(DaybookError, Symbol.hasInstance, {
      value(this: { prototype: object }, given: object): boolean {
        return this === DaybookError
          ? BRAND in Object(given)
          : Object.prototype.isPrototypeOf.call(this.prototype, given);
      },
    });
  }

  override readonly name: string = "DaybookError";
  readonly code: string;
  readonly hint: string | undefined;
  readonly exitCode: 1 | 2;

  constructor(details: ErrorDetails, exitCode: 1 | 2 = 1) {
    super(details.message);
    this.code = details.code;
    this.hint = details.hint;
    this.exitCode = exitCode;
  }
}

/** The call or the pipeline is wrong. */
export function refusal(code: string, message: string, hint?: string): DaybookError {
  return new DaybookError({ code, message, hint }, 2);
}

/** Work failed for a reason that trying again at once cannot mend. */
export function failure(code: string, message: string, hint?: string): DaybookError {
  return new DaybookError({ code, message, hint }, 1);
}

export function messageOf(error: unknown): string {
  return error instanceof Error ? error.message : String(error);
}

/** The message and its hint as one text. */
export function explain(error: unknown): string {
  const hint = error instanceof DaybookError ? error.hint : undefined;
  return hint === undefined ? messageOf(error) : `${messageOf(error)} ${hint}`;
}

function placed(place: string, error: unknown): unknown {
  if (!(error instanceof DaybookError)) return error;
  return new DaybookError({ ...error, message: `${place}: ${error.message}` }, error.exitCode);
}

/** Runs `action`, and says where any fault of Daybook's own arose. */
export function within<T>(place: string, action: () => T): T {
  try {
    return action();
  } catch (error) {
    throw placed(place, error);
  }
}

export function withinAsync<T>(place: string, action: () => Promise<T>): Promise<T> {
  return action().catch((error: unknown) => Promise.reject(placed(place, error)));
}

/** The `code` of a system error, such as ENOENT, or of a DaybookError. */
export function codeOf(error: unknown): string | undefined {
  const code = (error as { code?: unknown } | null)?.code;
  return typeof code === "string" ? code : undefined;
}

/** For values that an invariant guarantees: their absence is a bug in Daybook. */
export function present<T>(value: T | null | undefined, what: string): T {
  if (value === undefined || value === null) throw new Error(`Internal error: ${what} is absent.`);
  return value;
}

/** A fault that may pass, so that another attempt is worth making. */
export class TransientError extends DaybookError {}

/** A fault that is no one interval's, such as a full disk, and so ends the command. */
export class FatalError extends DaybookError {}
